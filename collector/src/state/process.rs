//! Who this process is, and how it is ending.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use once_cell::race::OnceBox;
use rankscope_format::machine::{self, Stat};
pub use rankscope_format::records::End;
use rankscope_format::settings::Settings;

use crate::sys::clock::{self, Moment, Nanoseconds};
use crate::sys::{file, syscall};

/// Gives the name of an MPI routine from its index.
pub type RoutineNames = fn(u16) -> &'static str;

/// One program in one process. A forked child gets its own.
pub struct Process {
    pub settings: &'static Settings,
    pub(crate) routine_name: RoutineNames,
    pub(crate) pid: u32,
    /// As it started. An orphan gets another.
    pub(crate) parent: u32,
    /// It has not called `exec` since.
    pub(crate) was_forked: bool,
    /// When the collector started.
    pub(crate) origin: Moment,
    /// On the boot clock, the latest that the process can have started, given the CPU time it has used.
    started_by: Nanoseconds,
    birth: OnceBox<Birth>,
    end: AtomicU64,
}

pub(crate) struct Birth {
    /// As the kernel counts it, or 0 where there is no `/proc`.
    pub kernel_ticks: u64,
    /// On the monotonic clock.
    pub moment: Nanoseconds,
}

/// 0 is the main thread, and the others follow in start order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ThreadIndex(pub u32);

impl ThreadIndex {
    pub const MAIN: ThreadIndex = ThreadIndex(0);
}

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

/// `None` unless `rankscope run` asked for measuring.
#[inline(always)]
pub fn current() -> Option<&'static Process> {
    // SAFETY: a process is complete before it is published, and never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// Like `current`, but `None` in a child of `vfork` or `clone`, which sees its parent's memory.
pub fn own() -> Option<&'static Process> {
    current().filter(|process| process.pid == syscall::process_id())
}

pub(crate) fn begin(settings: &'static Settings, routine_name: RoutineNames) -> &'static Process {
    let process = Box::leak(Box::new(Process {
        settings,
        routine_name,
        pid: syscall::process_id(),
        // SAFETY: the call has no arguments.
        parent: unsafe { syscall!(SYS_getppid) }.unwrap_or(0) as u32,
        was_forked: current().is_some(),
        origin: Moment::now(),
        started_by: clock::read(libc::CLOCK_BOOTTIME).since(clock::thread_cpu_time()),
        birth: OnceBox::new(),
        end: AtomicU64::new(pack(None)),
    }));
    CURRENT.store(process, Release);
    process
}

impl Process {
    pub(crate) fn age(&self) -> Nanoseconds {
        clock::monotonic().since(self.birth().moment)
    }

    /// The older it is, the less it writes.
    pub(crate) fn seniority(&self) -> Nanoseconds {
        clock::monotonic().since(self.origin.monotonic) + Nanoseconds(self.settings.head_start)
    }

    /// The kernel knows the start only to a tick of 10 ms, and the CPU time used places it within that.
    pub(crate) fn birth(&self) -> &Birth {
        self.birth.get_or_init(|| {
            // SAFETY: the call has no preconditions.
            let tick = Nanoseconds::SECOND.0 / unsafe { libc::getauxval(libc::AT_CLKTCK) };
            let kernel_ticks = machine::stat_field(file::read_start, "self", Stat::Birth);
            let tick_ended = kernel_ticks.map(|ticks| Nanoseconds((ticks + 1) * tick));
            let started = tick_ended.map_or(self.started_by, |latest| latest.min(self.started_by));
            let age = clock::read(libc::CLOCK_BOOTTIME).since(started);
            Box::new(Birth { kernel_ticks: kernel_ticks.unwrap_or(0), moment: clock::monotonic().since(age) })
        })
    }

    #[inline]
    pub(crate) fn end(&self) -> Option<End> {
        unpack(self.end.load(Acquire))
    }

    /// `MPI_Abort` ends in `exit` or a signal, and is the truer account, so it stays.
    pub(crate) fn set_end(&self, end: Option<End>) {
        if !matches!(self.end(), Some(End::Abort(_))) {
            self.end.store(pack(end), Release);
        }
    }
}

/// An end in one word, its kind above its number, so that a signal handler can set it.
fn pack(end: Option<End>) -> u64 {
    let (kind, number) = match end {
        None => (0, 0),
        Some(End::Exit(code)) => (1, code),
        Some(End::Abort(code)) => (2, code),
        Some(End::Exec) => (3, 0),
        Some(End::Signal(signal)) => (4, signal),
        Some(End::Unmeasured) => (5, 0),
    };
    kind << 32 | u64::from(number as u32)
}

#[inline]
fn unpack(word: u64) -> Option<End> {
    let number = word as i32;
    match word >> 32 {
        1 => Some(End::Exit(number)),
        2 => Some(End::Abort(number)),
        3 => Some(End::Exec),
        4 => Some(End::Signal(number)),
        5 => Some(End::Unmeasured),
        _ => None,
    }
}
