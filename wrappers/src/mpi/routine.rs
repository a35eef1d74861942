//! What a routine does and what its arguments mean, as `routines.txt` says.

use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// Counted and timed, and moves no bytes.
    Plain,
    /// Like `Plain`, but local.
    Query,
    Init,
    Finalize,
    SessionInit,
    SessionFinalize,
    Abort,
    Pcontrol,
    /// Answers false where there is no MPI.
    Inquiry,
    FreeType,
    FreeComm,
    MakeComm,
    NameComm,
    Probe,
    /// Takes functions of the program's.
    Register,

    Send,
    /// Its size comes from the status. File reads are receives too.
    Receive,
    SendReceive,
    /// A partitioned receive, whose size must equal the send's.
    ReceiveParts,
    Write,
    /// The end of a split collective read.
    EndRead,
    OpenFile,
    CloseFile,
    SeekFile,
    SyncFile,
    OneSided,
    Fetch,
    Swap,

    Start,
    Complete,
    Cancel,
    FreeRequest,

    Barrier,
    Broadcast,
    Reduce,
    AllReduce,
    ReduceScatter,
    Gather,
    Scatter,
    AllGather,
    AllToAll,
    NeighbourGather,
    NeighbourAll,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    SendBuffer,
    SendCount,
    SendCounts,
    SendType,
    SendTypes,
    ReceiveBuffer,
    ReceiveCount,
    ReceiveCounts,
    ReceiveType,
    ReceiveTypes,
    /// With this, the count is an `MPI_Count` in every form.
    Partitions,
    Destination,
    Source,
    Tag,
    ReceiveTag,
    Root,
    Comm,
    NewComm,
    Message,
    Operation,
    File,
    FilePointer,
    Session,
    /// The request that the routine makes.
    Request,
    /// The requests that it acts on: `Length` of them, or one.
    Requests,
    Length,
    Flag,
    Index,
    Indices,
    /// How many of `Indices` were filled.
    Completed,
    Status,
    Statuses,
    Code,
    Callback,
}

const ABSENT: u8 = u8::MAX;

#[derive(Clone, Copy)]
pub struct Routine {
    /// Its index in `ROUTINES` and `ROUTINE_NAMES`.
    pub id: u16,
    pub meaning: Meaning,
    pub persistent: bool,
    positions: [u8; Role::Callback as usize + 1],
    /// A bit for each argument that is a `Callback`.
    pub callbacks: u8,
}

impl Routine {
    const fn new(id: u16, meaning: Meaning, persistent: bool, mut roles: &[(u8, Role)]) -> Routine {
        let mut routine = Routine { id, meaning, persistent, positions: [ABSENT; _], callbacks: 0 };
        while let [(position, role), rest @ ..] = roles {
            routine.positions[*role as usize] = *position;
            if matches!(role, Role::Callback) {
                routine.callbacks |= 1 << *position;
            }
            roles = rest;
        }
        routine
    }

    #[inline(always)]
    pub fn position(&self, role: Role) -> Option<usize> {
        let position = self.positions[role as usize];
        (position != ABSENT).then_some(position.into())
    }
}

/// One exported name of a routine. The tables hold no pointers, which the dynamic linker would have to relocate in
/// every process.
pub struct Symbol {
    /// Where its name starts in `TEXT`.
    name: u32,
    pub routine: Routine,
    pub arity: u8,
    /// Its counts are `MPI_Count`s.
    pub large: bool,
}

fn text_at(start: u32) -> &'static CStr {
    CStr::from_bytes_until_nul(&TEXT[start as usize..]).unwrap_or_default()
}

impl Symbol {
    pub fn name(&self) -> &'static CStr {
        text_at(self.name)
    }
}

pub fn routine_name(id: u16) -> &'static str {
    text_at(ROUTINE_NAMES[usize::from(id)]).to_str().unwrap_or_default()
}

include!(concat!(env!("OUT_DIR"), "/tables.rs"));
