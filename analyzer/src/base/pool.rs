//! The threads that share the work. Left to itself, rayon panics if it cannot start them all.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use rayon::prelude::*;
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
    // Demangling a deep template needs more than the usual stack.
    const STACK_BYTES: usize = 8 << 20;
    thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        if let Ok(worker) = receiver.recv() {
            worker.run();
        }
    })?;
    Ok(sender)
}

/// Does `work` for each item, on several threads, and keeps the order.
///
/// It is for work that may wait for another item's. One of rayon's threads takes up more work while it waits for its
/// own, and could then come to wait for itself.
pub fn map_apart<T: Sync, R: Send + Sync>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<OnceLock<R>> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let take_items = || {
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { return };
            results[index].get_or_init(|| work(item));
        }
    };
    let helpers =
        if start() == Workers::Threads { wanted_threads().min(items.len()).saturating_sub(1) } else { 0 };
    thread::scope(|scope| {
        for _ in 0..helpers {
            let _ = thread::Builder::new().spawn_scoped(scope, take_items);
        }
        take_items();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Writes so many numbered pieces in their order. One batch of them is filled on all cores while the caller writes the
/// batch before. `fill` is given a piece that has been written already, so that it can use that memory again.
pub fn fill_and_write<Piece: Default + Send, E>(
    pieces: usize,
    batch_size: usize,
    fill: impl Fn(usize, &mut Piece) + Sync,
    mut write: impl FnMut(usize, &Piece) -> Result<(), E>,
) -> Result<(), E> {
    let [mut ready, mut next] =
        [(); 2].map(|()| (0..batch_size).map(|_| Piece::default()).collect::<Vec<_>>());
    let mut unwritten = 0..0;
    while unwritten.start < pieces {
        let unfilled = unwritten.end..pieces.min(unwritten.end + batch_size);
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                next.par_iter_mut().zip(unfilled.clone()).for_each(|(piece, number)| fill(number, piece))
            });
            unwritten.zip(&ready).try_for_each(|(number, piece)| write(number, piece))
        })?;
        std::mem::swap(&mut ready, &mut next);
        unwritten = unfilled;
    }
    Ok(())
}

#[test]
fn every_piece_is_written_once_and_in_order_whatever_the_batches() {
    for (pieces, batch_size) in [(0, 3), (1, 3), (6, 3), (7, 3), (5, 1)] {
        let mut written = Vec::new();
        let write = |number, piece: &usize| {
            written.push((number, *piece));
            Ok::<_, ()>(())
        };
        fill_and_write(pieces, batch_size, |number, piece| *piece = 10 * number, write).unwrap();
        assert!(written.into_iter().eq((0..pieces).map(|number| (number, 10 * number))));
    }
}
