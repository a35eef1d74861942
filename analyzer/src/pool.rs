//! The threads that share the work. Left to itself, rayon panics if it cannot start them all.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use rayon::{ThreadBuilder, ThreadPoolBuilder};

#[derive(Clone, Copy, PartialEq)]
pub enum Workers {
    Threads,
    /// Threads could not be started. No other thread than the caller may then analyse a profile.
    CallerAlone,
}

/// Sets rayon's pool up, unless that is done. Call it before the first profile is read.
pub fn start() -> Workers {
    static WORKERS: OnceLock<Workers> = OnceLock::new();
    *WORKERS.get_or_init(build)
}

/// rayon allows one attempt at its pool, so the threads are started first and then handed to it.
/// That attempt fails only if the pool is there already.
fn build() -> Workers {
    let started: io::Result<Vec<_>> = (0..wanted_threads()).map(|_| start_idle_thread()).collect();
    let Ok(idle) = started else {
        let _ = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
        return Workers::CallerAlone;
    };
    let hand_over = |worker: ThreadBuilder| {
        idle[worker.index()].send(worker).map_err(|_| io::ErrorKind::BrokenPipe.into())
    };
    let _ = ThreadPoolBuilder::new().num_threads(idle.len()).spawn_handler(hand_over).build_global();
    Workers::Threads
}

/// As many as rayon would choose.
fn wanted_threads() -> usize {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    asked.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get)
}

/// A thread that becomes the worker that it is sent, or ends if the sender is dropped.
fn start_idle_thread() -> io::Result<Sender<ThreadBuilder>> {
    let (sender, receiver) = mpsc::channel::<ThreadBuilder>();
    thread::Builder::new().spawn(move || {
        if let Ok(worker) = receiver.recv() {
            worker.run();
        }
    })?;
    Ok(sender)
}
