//! File descriptors that the program neither sees nor misses.
//!
//! A thread reads its own perf events, so they must be in the program's table. They are moved above
//! its soft limit where the hard limit has room, and otherwise into the top eighth below it. The
//! wrappers of `close` and `dup2` ask here whether a number is ours.

use std::ops::Range;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// Higher numbers would make the kernel's table, which every `fork` copies, too large.
const HIGHEST_BASE: u64 = 1 << 15;
const MOST: u64 = 1 << 15;

/// For each number, the token of the `Descriptor` that holds it, or 0.
static OWNERS: [AtomicU32; (HIGHEST_BASE + MOST) as usize] = [const { AtomicU32::new(0) }; _];
static NEXT_TOKEN: AtomicU32 = AtomicU32::new(1);
static LOWEST: AtomicI32 = AtomicI32::new(i32::MAX);
static END: AtomicI32 = AtomicI32::new(0);

pub(crate) struct Descriptor {
    number: i32,
    token: u32,
}

/// Keeps two threads from changing the limit at once. Each process has its own, as `fork` may copy it locked.
#[derive(Default)]
pub(crate) struct LimitLock(Mutex<()>);

impl Descriptor {
    /// Takes over `number`, and closes it whether or not there is room.
    pub fn adopt(number: i32, lock: &LimitLock) -> Option<Descriptor> {
        let moved = {
            let _alone = lock.0.lock().unwrap_or_else(PoisonError::into_inner);
            move_aside(number)
        };
        close(number);
        let number = moved?;
        let token = NEXT_TOKEN.fetch_add(1, Relaxed);
        OWNERS[number as usize].store(token, Relaxed);
        LOWEST.fetch_min(number, Relaxed);
        END.fetch_max(number + 1, Relaxed);
        Some(Descriptor { number, token })
    }

    /// `None` once the program has taken the number for a file of its own.
    #[inline]
    pub fn number(&self) -> Option<i32> {
        (OWNERS[self.number as usize].load(Relaxed) == self.token).then_some(self.number)
    }

    pub fn abandon(&self) {
        let _ = OWNERS[self.number as usize].compare_exchange(self.token, 0, Relaxed, Relaxed);
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if let Some(number) = self.number() {
            self.abandon();
            close(number);
        }
    }
}

fn move_aside(number: i32) -> Option<i32> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limits are valid structures, and `number` is ours.
    let (moved, end) = unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let (soft, hard) = (limit.rlim_cur, limit.rlim_max);
        if soft <= HIGHEST_BASE && hard - soft > soft / 8 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: hard.min(soft + MOST), ..limit });
            let moved = libc::fcntl(number, libc::F_DUPFD_CLOEXEC, soft as i32);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
            (moved, soft + MOST)
        } else {
            let share = (soft / 8).min(MOST);
            let base = (soft - share).min(HIGHEST_BASE);
            (libc::fcntl(number, libc::F_DUPFD_CLOEXEC, base as i32), base + share)
        }
    };
    if i64::from(moved) >= end as i64 {
        close(moved);
        return None;
    }
    (moved >= 0).then_some(moved)
}

pub(crate) fn close(number: i32) {
    // SAFETY: callers pass descriptors of their own. The raw call is no cancellation point.
    unsafe { libc::syscall(libc::SYS_close, number) };
}

/// May run in a signal handler.
#[inline]
pub fn is_ours(number: i32) -> bool {
    number >= LOWEST.load(Relaxed)
        && OWNERS.get(number as usize).is_some_and(|owner| owner.load(Relaxed) != 0)
}

/// All of our numbers lie in this range, which may be empty.
pub fn span() -> Range<i32> {
    LOWEST.load(Relaxed)..END.load(Relaxed)
}

/// The program is about to put a file of its own at `number`.
pub fn surrender(number: i32) {
    if is_ours(number) && crate::process::own().is_some() {
        OWNERS[number as usize].store(0, Relaxed);
    }
}

/// In a forked child, the descriptors count the parent's threads.
pub(crate) fn close_inherited() {
    for number in span().filter(|&number| is_ours(number)) {
        OWNERS[number as usize].store(0, Relaxed);
        close(number);
    }
}
