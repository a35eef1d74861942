//! How many bytes a call moves, worked out from its arguments before it is made.
//! Arguments that MPI ignores are never read: they may be null or garbage.

use rankscope_collector::probes::calls::Traffic;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_format::records::Sizing;

use super::arguments::Arguments;
use super::caches::{Caches, Types};
use super::communicator::Communicator;
use super::library::Mpi;
use super::lifetime;
use super::routine::{Meaning, Role};

#[derive(Clone, Copy, PartialEq)]
pub struct Volume {
    pub traffic: Traffic,
    pub message: Option<Peer>,
    /// More bytes are received, which the status will tell.
    pub from_status: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    World(u32),
    OtherJob,
}

impl Volume {
    pub const NONE: Volume = Volume::of(Traffic::NONE);

    pub const fn of(traffic: Traffic) -> Volume {
        Volume { traffic, message: None, from_status: false }
    }
}

/// The roles of one direction's arguments.
#[derive(Clone, Copy)]
struct Side {
    buffer: Role,
    count: Role,
    counts: Role,
    datatype: Role,
    datatypes: Role,
}

const SEND: Side = Side {
    buffer: Role::SendBuffer,
    count: Role::SendCount,
    counts: Role::SendCounts,
    datatype: Role::SendType,
    datatypes: Role::SendTypes,
};

const RECEIVE: Side = Side {
    buffer: Role::ReceiveBuffer,
    count: Role::ReceiveCount,
    counts: Role::ReceiveCounts,
    datatype: Role::ReceiveType,
    datatypes: Role::ReceiveTypes,
};

struct Sizer<'a> {
    mpi: &'a Mpi,
    arguments: Arguments,
    types: &'a mut Types,
}

impl Sizer<'_> {
    #[inline(always)]
    fn elements(&mut self, count: u64, datatype: Option<usize>) -> u64 {
        datatype
            .filter(|_| count > 0)
            .map_or(0, |datatype| count.saturating_mul(self.types.size(self.mpi, datatype)))
    }

    /// The bytes of a side that has one count and one type.
    #[inline(always)]
    fn single(&mut self, side: Side) -> u64 {
        self.elements(
            self.arguments.count(side.count).unwrap_or(0),
            self.arguments.handle(self.mpi, side.datatype),
        )
    }

    /// The bytes of these blocks, in the plain, v and w forms alike.
    fn blocks(&mut self, side: Side, blocks: impl Iterator<Item = usize>) -> u64 {
        let arguments = self.arguments;
        if arguments.has(side.count) {
            return self.single(side).saturating_mul(blocks.count() as u64);
        }
        // SAFETY: callers name only blocks that MPI itself reads.
        let sizes = blocks.map(|block| unsafe {
            let count = arguments.count_at(side.counts, block).unwrap_or(0);
            let datatype = arguments
                .handle(self.mpi, side.datatype)
                .or_else(|| arguments.handle_at(self.mpi, side.datatypes, block));
            self.elements(count, datatype)
        });
        sizes.fold(0, u64::saturating_add)
    }

    fn in_place(&self, side: Side) -> bool {
        self.arguments.word(side.buffer) == Some(self.mpi.abi.in_place)
    }

    /// This rank's one block on `side`. In place, it is its block among those of the `other` side.
    fn own_block(&mut self, side: Side, other: Side, comm: &Communicator) -> u64 {
        if self.in_place(side) {
            self.blocks(other, std::iter::once(comm.rank as usize))
        } else {
            self.single(side)
        }
    }

    fn is_null(&self, rank: Role) -> bool {
        self.arguments.int(rank) == Some(self.mpi.abi.proc_null)
    }
}

#[inline(always)]
pub fn of(mpi: &Mpi, arguments: Arguments, caches: &mut Caches) -> Volume {
    let mut sizer = Sizer { mpi, arguments, types: &mut caches.types };
    let comm = arguments.handle(mpi, Role::Comm).unwrap_or(0);
    match arguments.symbol.routine.meaning {
        meaning @ (Meaning::Send | Meaning::SendReceive) => {
            let receives = meaning == Meaning::SendReceive && !sizer.is_null(Role::Source);
            let from_status = receives && (mpi.fills_isendrecv_status || !arguments.has(Role::Request));
            let received = if receives && !from_status { assumed_receive(&mut sizer) } else { 0 };
            let Some(destination) =
                arguments.int(Role::Destination).filter(|&rank| rank != mpi.abi.proc_null)
            else {
                return Volume { from_status, ..Volume::of(Traffic::exchanged(0, received)) };
            };
            let world_rank = if comm == mpi.comm_world && lifetime::has_world() {
                Some(destination as u32)
            } else {
                caches.communicators.get(mpi, comm).and_then(|comm| comm.world_rank(mpi, destination))
            };
            let message = Some(world_rank.map_or(Peer::OtherJob, Peer::World));
            Volume { traffic: Traffic::exchanged(sizer.single(SEND), received), message, from_status }
        }
        Meaning::Receive => {
            // SAFETY: the argument points to one handle.
            let message = unsafe { arguments.handle_at(mpi, Role::Message, 0) };
            let nobody = sizer.is_null(Role::Source) || message == Some(mpi.message_no_proc);
            Volume { from_status: !nobody, ..Volume::of(Traffic::received(0)) }
        }
        Meaning::Plain | Meaning::Barrier => Volume::NONE,
        Meaning::ReceiveParts | Meaning::Write | Meaning::OneSided | Meaning::Fetch | Meaning::Swap => {
            Volume::of(direct(&mut sizer))
        }
        _ => {
            let (sent, received) =
                caches.communicators.get(mpi, comm).map_or((0, 0), |comm| collective(&mut sizer, comm));
            Volume::of(Traffic::exchanged(sent, received))
        }
    }
}

/// The size of the buffer, where no status will tell the size of the message.
#[cold]
fn assumed_receive(sizer: &mut Sizer) -> u64 {
    problems::note(Problem::ReceiveAssumed);
    sizer.single(if sizer.arguments.has(Role::ReceiveCount) { RECEIVE } else { SEND })
}

/// Calls whose arguments give their sizes outright.
#[inline(never)]
fn direct(sizer: &mut Sizer) -> Traffic {
    let mpi = sizer.mpi;
    let arguments = sizer.arguments;
    let sends = arguments.handle(mpi, Role::Operation) != Some(mpi.no_op);
    let datatype = arguments.handle(mpi, Role::SendType);
    let (sent, received) = match arguments.symbol.routine.meaning {
        _ if sizer.is_null(Role::Destination) || sizer.is_null(Role::Source) => (0, 0),
        Meaning::Fetch => (sizer.elements(sends.into(), datatype), sizer.elements(1, datatype)),
        Meaning::Swap => (sizer.elements(2, datatype), sizer.elements(1, datatype)),
        _ => (if sends { sizer.single(SEND) } else { 0 }, sizer.single(RECEIVE)),
    };
    Traffic { sent, received, sizing: if datatype.is_some() { Sizing::Sent } else { Sizing::Received } }
}

/// Bytes sent and received.
#[inline(never)]
fn collective(sizer: &mut Sizer, comm: &mut Communicator) -> (u64, u64) {
    let abi = &sizer.mpi.abi;
    let everyone = 0..comm.peers;
    // In an inter-communicator the root has no block of its own, and the rest of its group sit out.
    let (is_root, has_block) = match sizer.arguments.int(Role::Root) {
        Some(root) if comm.is_inter => (root == abi.root, root != abi.root && root != abi.proc_null),
        root => (root == Some(comm.rank), true),
    };
    match sizer.arguments.symbol.routine.meaning {
        _ if !is_root && !has_block => (0, 0),
        Meaning::Broadcast if is_root => (sizer.single(SEND), 0),
        Meaning::Broadcast => (0, sizer.single(SEND)),
        Meaning::Reduce => {
            let block = sizer.single(SEND);
            (if has_block { block } else { 0 }, if is_root { block } else { 0 })
        }
        Meaning::AllReduce => (sizer.single(SEND), sizer.single(SEND)),
        Meaning::ReduceScatter => {
            (sizer.blocks(RECEIVE, 0..comm.size), sizer.blocks(RECEIVE, std::iter::once(comm.rank as usize)))
        }
        meaning @ (Meaning::Gather | Meaning::Scatter) => {
            let (one, many) = if meaning == Meaning::Gather { (SEND, RECEIVE) } else { (RECEIVE, SEND) };
            let own = match (has_block, is_root) {
                (false, _) => 0,
                (true, true) => sizer.own_block(one, many, comm),
                (true, false) => sizer.single(one),
            };
            let all = if is_root { sizer.blocks(many, everyone) } else { 0 };
            if meaning == Meaning::Gather { (own, all) } else { (all, own) }
        }
        Meaning::AllGather => (sizer.own_block(SEND, RECEIVE, comm), sizer.blocks(RECEIVE, everyone)),
        Meaning::AllToAll => {
            let received = sizer.blocks(RECEIVE, everyone.clone());
            (if sizer.in_place(SEND) { received } else { sizer.blocks(SEND, everyone) }, received)
        }
        meaning => {
            fn present(blocks: &[bool]) -> impl Iterator<Item = usize> {
                (0..blocks.len()).filter(|&block| blocks[block])
            }
            let neighbours = comm.neighbours(sizer.mpi);
            // Like `Allgather`, the gathering forms send their one block once.
            let most = if meaning == Meaning::NeighbourGather { 1 } else { usize::MAX };
            (
                sizer.blocks(SEND, present(&neighbours.destinations).take(most)),
                sizer.blocks(RECEIVE, present(&neighbours.sources)),
            )
        }
    }
}
