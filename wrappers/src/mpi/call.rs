//! One call of the program's, while it is being measured.

use std::cell::Cell;

use rankscope_collector::probes::calls::{Calls, Entered, Traffic};
use rankscope_collector::probes::files::Operation;
use rankscope_collector::stacks::sites::Caller;
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_collector::sys::clock::Ticks;
use rankscope_format::records::Sizing;
use rankscope_format::units::WorldRank;

use super::arguments::Arguments;
use super::caches::Caches;
use super::library::Mpi;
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

zeroed_thread_local!(fn caches() -> Cell<*mut Caches>, "rankscope_mpi_caches");

/// Frees a thread's caches as it ends.
struct CachesOwner;

impl Drop for CachesOwner {
    fn drop(&mut self) {
        // SAFETY: `new_caches` made the box on this thread.
        drop(unsafe { Box::from_raw(caches().replace(std::ptr::null_mut())) });
    }
}

#[cold]
fn new_caches(thread: &Calls) {
    caches().set(Box::into_raw(Box::default()));
    thread.keep(Box::new(CachesOwner));
}

/// Ends a call that an error handler of the program's has left by an exception.
struct Thrown(Call, Entered);

impl Drop for Thrown {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn end(call: Call, entered: Entered) {
            contain(|| call.tally(Traffic::NONE, call.thread.leave(entered)));
        }
        end(self.0, self.1);
    }
}

impl Call {
    /// Contains a fault in `work`. The compiler may not inline that, so it gets a copy of the call, in which
    /// it can tell the routine as it can here.
    #[inline(always)]
    pub fn contain<const COPY: usize, T>(self, work: impl FnOnce(&Call) -> T) -> Option<T> {
        let Call {
            arguments: Arguments { frame, symbol },
            target,
            thread,
            caller,
            frame: outermost,
            counted,
        } = self;
        contain(
            #[inline(always)]
            move || {
                let arguments = Arguments { frame, symbol: super::SYMBOLS.get(COPY).unwrap_or(symbol) };
                work(&Call { arguments, target, thread, caller, frame: outermost, counted })
            },
        )
    }

    #[inline(always)]
    pub fn forward(&self) -> Returned {
        let is_local = self.arguments.symbol.routine.meaning == Meaning::Query;
        let entered = if self.counted { self.thread.enter(self.caller, self.frame, is_local) } else { None };
        let thrown = entered.map(|entered| Thrown(*self, entered));
        // SAFETY: the target is the same routine.
        let result = unsafe { self.arguments.frame.forward(self.target, self.arguments.symbol.arity) };
        std::mem::forget(thrown);
        Returned {
            result,
            time: if let Some(entered) = entered { self.thread.leave(entered) } else { Ticks::ZERO },
        }
    }

    /// Forwards and counts a call that moves no bytes.
    #[inline(always)]
    pub fn plain(&self) -> Returned {
        let returned = self.forward();
        contain(|| self.tally(Traffic::NONE, returned.time));
        returned
    }

    /// `action` must not forward the call, since a callback could then come here again.
    #[inline(always)]
    pub fn with_caches<T>(&self, action: impl FnOnce(&mut Caches) -> T) -> T {
        if caches().get().is_null() {
            new_caches(self.thread);
        }
        // SAFETY: the caches are this thread's, and nothing else is using them.
        action(unsafe { &mut *caches().get() })
    }

    #[inline(always)]
    pub fn tally(&self, traffic: Traffic, time: Ticks) {
        if self.counted {
            // SAFETY: see `Call`.
            unsafe { self.thread.tally(self.caller, 1, traffic, time) };
        }
    }

    #[inline(always)]
    pub fn tally_message(&self, volume: &Volume) {
        match volume.message.filter(|_| self.counted) {
            // SAFETY: see `Call`.
            Some(Peer::World(rank)) => unsafe {
                self.thread.tally_message(WorldRank(rank), volume.traffic.sent)
            },
            Some(Peer::OtherJob) => problems::note(Problem::PeerOutsideJob),
            None => {}
        }
    }

    /// Gives received bytes to the call that posted the receive, even if measuring has since been paused.
    ///
    /// # Safety
    /// MPI must have filled the status.
    #[inline(always)]
    pub unsafe fn tally_received(&self, mpi: &Mpi, awaited: Awaited, status: usize) {
        // SAFETY: passed on to the caller.
        let received =
            unsafe { if awaited.cancelling && mpi.was_cancelled(status) { 0 } else { mpi.bytes_in(status) } };
        let (calls, sizing) =
            if awaited.rebin.is_some() { (1, Sizing::Completed) } else { (0, Sizing::Sent) };
        if let Some(file) = awaited.file {
            file.tally(Operation::Read(received), awaited.rebin.unwrap_or_default());
        }
        if received > 0 && awaited.counted {
            // SAFETY: see `Call`.
            unsafe {
                self.thread.tally(
                    awaited.poster,
                    calls,
                    Traffic { sent: 0, received, sizing },
                    awaited.rebin.unwrap_or_default(),
                )
            };
        }
    }
}
