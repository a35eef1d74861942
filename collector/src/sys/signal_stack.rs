//! A thread's alternate stack, on which the collector's handlers run even if the thread's own is nearly full.
//!
//! The program may set an alternate stack of its own. The kernel then puts a signal's frame there, and the handler
//! moves over to ours. Ours never shows in the program's `sigaltstack`.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::stack_t;

use super::checked::PAGE;
use super::escape::Stack;
use super::limits;
use super::mapping::Mapping;

/// A signal's frame and a sample need a third of this.
const SMALL: usize = 96 << 10;
/// Handlers of the program's that ask for an alternate stack, on a thread that has set none, run here too.
const ROOMY: usize = 256 << 10;
/// Under a limit on address space, all these stacks take at most one part in this many of it.
const SHARE_OF_LIMIT: u64 = 128;

static IN_USE: AtomicU64 = AtomicU64::new(0);

/// Zeros stand for none.
#[derive(Clone, Copy, Default, PartialEq)]
struct Area {
    start: usize,
    size: usize,
}

zeroed_thread_local!(fn ours() -> Cell<Area>, "rankscope_signal_stack");

impl Area {
    fn addresses(self) -> Range<usize> {
        self.start..self.start + self.size
    }

    fn describe(self) -> stack_t {
        let flags = if self.size == 0 { libc::SS_DISABLE } else { 0 };
        stack_t { ss_sp: self.start as _, ss_size: self.size, ss_flags: flags }
    }

    /// The one that the kernel uses.
    fn current() -> Area {
        let mut current = Area::default().describe();
        // SAFETY: `current` is a valid place for the result.
        let _ = unsafe { syscall!(SYS_sigaltstack, 0, &raw mut current) };
        let is_set = current.ss_flags & libc::SS_DISABLE == 0;
        if is_set { Area { start: current.ss_sp as usize, size: current.ss_size } } else { Area::default() }
    }

    /// Fails while a handler runs on the current one.
    fn make_current(self) -> bool {
        let stack = self.describe();
        // SAFETY: the area is empty, or a mapping that `release` frees only once it is out of use.
        unsafe { syscall!(SYS_sigaltstack, &raw const stack, 0) }.is_ok()
    }
}

/// Gives the calling thread its stack, if there is room. The thread of a forked child keeps the one it has.
pub(crate) fn provide() {
    if is_provided() {
        return;
    }
    let limit = limits::finite(libc::RLIMIT_AS).or_else(|| limits::finite(libc::RLIMIT_DATA));
    let size = if limit.is_some() { SMALL } else { ROOMY };
    let is_first = IN_USE.load(Relaxed) == 0;
    if !is_first && limit.is_some_and(|limit| IN_USE.load(Relaxed) + size as u64 > limit / SHARE_OF_LIMIT) {
        return;
    }
    let Some(mapping) = Mapping::anonymous(size) else { return };
    mapping.guard_start();
    IN_USE.fetch_add(size as u64, Relaxed);
    ours().set(Area { start: mapping.leak(), size });
    restore();
}

pub(crate) fn is_provided() -> bool {
    ours().get().size > 0
}

/// The calling thread is ending.
pub(crate) fn release() {
    let area = ours().get();
    if !is_provided() || Area::current() == area && !Area::default().make_current() {
        return;
    }
    ours().take();
    IN_USE.fetch_sub(area.size as u64, Relaxed);
    // SAFETY: `provide` leaked the mapping, and the kernel no longer uses it.
    drop(unsafe { Mapping::from_parts(area.start, area.size) });
}

fn restore() {
    if Area::current().size == 0 {
        ours().get().make_current();
    }
}

/// Follows a successful `sigaltstack` of the program's: hides our stack from its answer, and puts
/// ours back if the program has just removed its own.
pub fn hide(answer: Option<&mut stack_t>) {
    if !is_provided() {
        return;
    }
    if let Some(answer) = answer.filter(|answer| answer.ss_sp as usize == ours().get().start) {
        *answer = Area::default().describe();
    }
    restore();
}

/// Where a handler that is running now should do its work.
pub(crate) fn for_work() -> Stack {
    let here = 0u8;
    let addresses = ours().get().addresses();
    if addresses.is_empty() || addresses.contains(&(&raw const here as usize)) {
        Stack::Current
    } else {
        Stack::EndingAt(addresses.end)
    }
}

/// Maps the pages that a signal uses on its way into the handler.
pub(crate) fn touch() {
    const USED: usize = 16 << 10;
    for address in ours().get().addresses().rev().take(USED).step_by(PAGE as usize) {
        // SAFETY: the byte is in this thread's stack, and keeps its value.
        unsafe { (address as *mut u8).write_volatile((address as *const u8).read_volatile()) };
    }
}
