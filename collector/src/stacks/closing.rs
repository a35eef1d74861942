//! Keeps `dlclose` apart from a search of the stack, which follows old return addresses into libraries that no thread
//! is running in. The search gives way, and `dlclose` waits the few microseconds for one that has begun.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use crate::sys::clock::Nanoseconds;
use crate::sys::futex;

/// A search that takes longer than so many pauses was another thread's when this process was forked.
const MOST_PAUSES: u32 = 1000;
const PAUSE: Nanoseconds = Nanoseconds(200_000);

static CLOSINGS: AtomicU32 = AtomicU32::new(0);
static SEARCHES: AtomicU32 = AtomicU32::new(0);

/// Counts as one of those for as long as it lives.
pub struct Underway(&'static AtomicU32);

impl Underway {
    fn begin(count: &'static AtomicU32) -> Underway {
        count.fetch_add(1, SeqCst);
        Underway(count)
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

pub fn begin_closing() -> Underway {
    let closing = Underway::begin(&CLOSINGS);
    for _ in 0..MOST_PAUSES {
        match SEARCHES.load(SeqCst) {
            0 => return closing,
            searches => futex::wait(&SEARCHES, searches, PAUSE),
        }
    }
    SEARCHES.store(0, SeqCst);
    closing
}

/// `None` while a library is being closed.
pub(super) fn begin_search() -> Option<Underway> {
    let search = Underway::begin(&SEARCHES);
    (CLOSINGS.load(SeqCst) == 0).then_some(search)
}
