//! File descriptors that the program neither sees nor misses.
//!
//! They lie above the program's soft limit where its hard limit has room. Otherwise they lie in the top eighth
//! below it, and are given up when the program runs out. The wrappers of `close` and `dup2` ask here whether a
//! number is ours.

use std::ops::Range;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use super::aside::{self, Descriptors};
use super::file::{self, File};
use super::{limits, signals};

/// Higher numbers would make the kernel's table, which every `fork` copies, too large.
const HIGHEST_BASE: u64 = 1 << 15;
const MOST: u64 = 1 << 15;
/// The collector takes one part in this many of the numbers below the limit.
const SHARE: u64 = 8;

/// For each number, the token of the `Descriptor` that holds it, or 0.
static OWNERS: [AtomicU32; (HIGHEST_BASE + MOST) as usize] = [const { AtomicU32::new(0) }; _];
static LAST_TOKEN: AtomicU32 = AtomicU32::new(0);
static LOWEST: AtomicI32 = AtomicI32::new(i32::MAX);
static END: AtomicI32 = AtomicI32::new(0);

pub(crate) struct Descriptor {
    number: i32,
    token: u32,
}

impl Descriptor {
    /// Moves a file out of the program's way. `None` if there is no room.
    pub fn adopt(file: File) -> Option<Descriptor> {
        Descriptor::adopt_all(vec![file]).pop()?
    }

    /// The same for several, which costs less than one by one.
    pub fn adopt_all(files: Vec<File>) -> Vec<Option<Descriptor>> {
        let mut moved = vec![None; files.len()];
        let mut copy_into = |numbers: Range<u64>| {
            for (moved, file) in moved.iter_mut().zip(&files) {
                *moved = copy(file, &numbers);
            }
        };
        let limit = limits::get(libc::RLIMIT_NOFILE);
        let soft = limit.rlim_cur;
        let has_room_above = soft <= HIGHEST_BASE && limit.rlim_max - soft > soft / SHARE;
        let above = soft..limit.rlim_max.min(soft + MOST);
        if !has_room_above || with_limit_raised(limit, above.end, || copy_into(above.clone())).is_none() {
            let share = (soft / SHARE).min(MOST);
            let base = (soft - share).min(HIGHEST_BASE);
            copy_into(base..base + share);
        }
        moved.into_iter().map(|number| number.map(Descriptor::register)).collect()
    }

    fn register(number: i32) -> Descriptor {
        let token = LAST_TOKEN.fetch_add(1, Relaxed) + 1;
        OWNERS[number as usize].store(token, Relaxed);
        LOWEST.fetch_min(number, Relaxed);
        END.fetch_max(number + 1, Relaxed);
        Descriptor { number, token }
    }

    /// `None` once it is closed, or the program has taken the number for a file of its own.
    #[inline]
    pub fn number(&self) -> Option<i32> {
        (OWNERS[self.number as usize].load(Relaxed) == self.token).then_some(self.number)
    }

    /// Lets go of the number without closing it. Returns whether it was still ours.
    pub fn abandon(&self) -> bool {
        OWNERS[self.number as usize].compare_exchange(self.token, 0, Relaxed, Relaxed).is_ok()
    }

    pub fn close(&self) {
        if self.abandon() {
            file::close(self.number);
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.close();
    }
}

fn copy(file: &File, numbers: &Range<u64>) -> Option<i32> {
    // SAFETY: the descriptor is ours.
    let copy = unsafe { syscall!(SYS_fcntl, file.number(), libc::F_DUPFD_CLOEXEC, numbers.start) }.ok()?;
    if !numbers.contains(&(copy as u64)) {
        file::close(copy as i32);
        return None;
    }
    Some(copy as i32)
}

/// Another thread could see the raised limit, pass it to a child, or have its own change undone. So with
/// threads the work is left to a process that shares the descriptors but not the limits.
fn with_limit_raised(limit: libc::rlimit, soft: u64, mut work: impl FnMut()) -> Option<()> {
    let mut raise_and_work = || {
        limits::set(libc::RLIMIT_NOFILE, libc::rlimit { rlim_cur: soft, ..limit });
        work();
    };
    if limits::has_threads() {
        return aside::run(Descriptors::Shared, raise_and_work);
    }
    let _blocked = signals::block_all();
    raise_and_work();
    limits::set(libc::RLIMIT_NOFILE, limit);
    Some(())
}

#[inline]
pub fn is_ours(number: i32) -> bool {
    number >= LOWEST.load(Relaxed)
        && OWNERS.get(number as usize).is_some_and(|owner| owner.load(Relaxed) != 0)
}

/// In rising order.
pub fn ours() -> impl DoubleEndedIterator<Item = i32> {
    (LOWEST.load(Relaxed)..END.load(Relaxed)).filter(|&number| is_ours(number))
}

/// The program is about to put a file of its own at `number`, which is one of ours.
pub fn surrender(number: i32) {
    OWNERS[number as usize].store(0, Relaxed);
}

fn close(number: i32) {
    if OWNERS[number as usize].swap(0, Relaxed) != 0 {
        file::close(number);
    }
}

/// The program has run out of descriptors. Returns whether one of ours could make way for it.
pub fn make_room() -> bool {
    let soft = limits::get(libc::RLIMIT_NOFILE).rlim_cur;
    ours().rfind(|&number| (number as u64) < soft).map(close).is_some()
}

/// In a forked child, the descriptors are the parent's business.
pub(crate) fn close_inherited(except: Option<i32>) {
    for number in ours().filter(|&number| Some(number) != except) {
        close(number);
    }
}
