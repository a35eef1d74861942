//! One call of the program's, while it is being measured.

use rankscope_collector::probes::calls::{Calls, Traffic};
use rankscope_collector::probes::files::{File, Operation};
use rankscope_collector::stacks::sites::Caller;
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_collector::sys::clock::Ticks;
use rankscope_format::records::Sizing;
use rankscope_format::units::WorldRank;

use super::arguments::Arguments;
use super::caches::{self, Caches};
use super::library::Mpi;
use super::prepared::Prepared;
use super::requests::Awaited;
use super::routine::Meaning;
use super::volume::{Peer, Volume};

/// While one of these exists the thread is marked as inside MPI, so tallies cannot interrupt each other.
#[derive(Clone, Copy)]
pub struct Call {
    pub arguments: Arguments,
    pub target: usize,
    pub thread: &'static Calls,
    pub caller: Caller,
    /// An address in the frame of the outermost wrapper: Fortran's, if the call came that way.
    pub frame: usize,
    /// False while paused.
    pub counted: bool,
    pub is_traced: bool,
    pub prepared: Option<&'static Prepared>,
}

/// What a forwarded call returned, and how long it took.
#[derive(Clone, Copy)]
pub struct Returned {
    pub result: usize,
    pub time: Ticks,
}

impl Returned {
    #[inline(always)]
    pub fn succeeded(self) -> bool {
        self.result as i32 == 0
    }
}

/// Ends a call that an error handler of the program's has left by an exception.
struct Thrown(&'static Calls);

impl Drop for Thrown {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: see `Call`.
        unsafe { self.0.abandon() };
    }
}

impl Call {
    #[inline(always)]
    fn now(&self) -> Ticks {
        if self.prepared.is_some() { Ticks::cycles_now() } else { Ticks::now() }
    }

    #[inline(always)]
    pub fn forward(&self) -> Returned {
        let is_local = self.arguments.symbol.routine.meaning == Meaning::Query;
        let Call { thread, caller, .. } = *self;
        let Arguments { frame, symbol } = self.arguments;
        if !self.counted {
            // SAFETY: the target is the same routine.
            let result = unsafe { frame.forward(self.target, symbol.arity) };
            return Returned { result, time: Ticks::ZERO };
        }
        let began = self.now();
        thread.enter(caller, self.frame, is_local, began);
        let thrown = Thrown(thread);
        // SAFETY: as above.
        let result = unsafe { frame.forward(self.target, symbol.arity) };
        std::mem::forget(thrown);
        let ended = self.now();
        if self.is_traced {
            thread.timeline().note_call(began, ended);
        }
        Returned { result, time: thread.leave(caller, is_local, ended) }
    }

    /// Forwards and counts a call that moves no bytes.
    #[inline(always)]
    pub fn plain(&self) -> Returned {
        let returned = self.forward();
        self.tally_as_expected(Traffic::NONE, returned.time);
        returned
    }

    /// `action` must not forward the call, since a callback could then come here again.
    #[inline(always)]
    pub fn with_caches<T>(&self, action: impl FnOnce(&mut Caches) -> T) -> Option<T> {
        // SAFETY: see above.
        unsafe { caches::of_this_thread() }.map(action)
    }

    #[inline(always)]
    pub fn tally(&self, traffic: Traffic, time: Ticks) {
        if self.counted {
            // SAFETY: see `Call`.
            unsafe { self.thread.tally(self.caller, 1, traffic, time) };
        }
    }

    /// The same, for the traffic that its arguments foretold.
    #[inline(always)]
    pub fn tally_as_expected(&self, traffic: Traffic, time: Ticks) {
        match self.prepared {
            Some(prepared) => prepared.kind.add(1, traffic, time),
            None => self.tally(traffic, time),
        }
    }

    #[inline(always)]
    pub fn tally_message(&self, volume: &Volume) {
        let destination = match (volume.message.filter(|_| self.counted), self.prepared) {
            (None, _) => None,
            (Some(_), Some(prepared)) => prepared.destination,
            // SAFETY: see `Call`.
            (Some(Peer::World(rank)), None) => unsafe { self.thread.destination(WorldRank(rank)) },
            (Some(Peer::OtherJob), None) => return problems::note(Problem::PeerOutsideJob),
        };
        if let Some(destination) = destination {
            destination.add(volume.traffic.sent);
        }
    }
}

/// Gives received bytes to the call that posted the receive, even if measuring has since been paused.
///
/// # Safety
/// MPI must have filled the status, and the thread be marked as inside MPI.
#[inline(always)]
pub unsafe fn tally_received(thread: &Calls, mpi: &Mpi, awaited: &Awaited, status: usize) {
    // SAFETY: passed on to the caller.
    let received = unsafe { mpi.bytes_in(status) };
    if let Some(file) = awaited.file {
        tally_read(file, received, awaited.rebin.unwrap_or_default());
    }
    let traffic = |sizing| Traffic { sent: 0, received, sizing };
    // SAFETY: see `Call`.
    unsafe {
        match awaited.rebin {
            _ if received == 0 || !awaited.counted => {}
            Some(time) => thread.tally(awaited.poster, 1, traffic(Sizing::Completed), time),
            None => thread.tally(awaited.poster, 0, traffic(Sizing::Sent), Ticks::ZERO),
        }
    }
}

#[cold]
#[inline(never)]
fn tally_read(file: File, bytes: u64, time: Ticks) {
    contain(|| file.tally(Operation::Read(bytes), time));
}
