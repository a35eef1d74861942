//! The process's state, from loading to exit, and across `fork` and `exec`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rankscope_format::records::End;
use rankscope_format::settings::Settings;

use crate::clock::{self, Moment};
use crate::counters::Layout;
use crate::descriptors::{self, LimitLock};
use crate::recorder::Recorder;
use crate::sampler::signal;
use crate::status::Identity;
use crate::writer::Writer;
use crate::{KeepErrno, deaths, modules, next, problems, thread, timeline};

pub use crate::modules::{is_relocated_read_only, note_main, span_around};

pub struct Process {
    pub settings: Settings,
    pub(crate) routines: &'static [&'static str],
    pub(crate) identity: Identity,
    pub(crate) origin: Moment,
    pub(crate) layout: Layout,
    pub(crate) writer: Writer,
    pub(crate) files: crate::files::Files,
    pub timeline: timeline::Shared,
    pub(crate) limit_lock: LimitLock,
    recorder: Mutex<Recorder>,
    threads_started: AtomicU32,
    /// An `End`, packed so that a signal handler can set it.
    end: AtomicU64,
}

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

const OFF: u8 = 0;
const MEASURING: u8 = 1;
const PAUSED: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(OFF);

/// True while paused too.
#[inline(always)]
pub fn is_measuring() -> bool {
    STATE.load(Relaxed) != OFF
}

#[inline(always)]
pub fn is_paused() -> bool {
    STATE.load(Relaxed) == PAUSED
}

/// Returns whether that changed anything.
pub(crate) fn set_paused(paused: bool) -> bool {
    let (from, to) = if paused { (MEASURING, PAUSED) } else { (PAUSED, MEASURING) };
    STATE.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
}

pub(crate) fn stop_measuring() {
    timeline::set_tracing(false);
    STATE.store(OFF, Relaxed);
}

#[inline(always)]
pub fn current() -> Option<&'static Process> {
    // SAFETY: a process is complete before it is published, and never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// Like `current`, but `None` in a child of `vfork` or `clone`, which sees its parent's memory.
pub fn own() -> Option<&'static Process> {
    current().filter(|process| process.identity.pid == std::process::id())
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Starts measuring, if `rankscope run` asked for it. Only the first call does anything.
/// `routines` names the MPI routines by index.
pub fn start(routines: &'static [&'static str]) {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.load(Relaxed) || STARTED.swap(true, AcqRel) {
        return;
    }
    let _errno = KeepErrno::save();
    let Some(settings) = Settings::from_environment() else { return };
    std::panic::set_hook(Box::new(|panic| _ = FAULT.set(panic.to_string())));
    problems::contain(|| {
        // These must be found before a signal handler needs them.
        let _ = (next::SIGACTION.get(), next::SIGALTSTACK.get(), next::PTHREAD_SIGMASK.get());
        let origin = Moment::first();
        modules::add_program();
        if settings.sample_rate > 0 {
            signal::take();
        }
        // SAFETY: the handlers have the right signatures. Registered this early, `at_exit` runs
        // after the program's own handlers and destructors.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_forked_child));
            on_exit(at_exit, std::ptr::null_mut());
        }
        let paused = settings.paused;
        begin(settings, routines, origin, paused);
    });
}

fn begin(settings: Settings, routines: &'static [&'static str], origin: Moment, paused: bool) {
    let process = Box::new(Process {
        layout: Layout::new(&settings),
        identity: Identity::of_this_process(),
        writer: Writer::default(),
        files: crate::files::Files::new(),
        timeline: timeline::Shared::new(settings.trace.as_ref().is_none_or(|trace| !trace.marked)),
        limit_lock: LimitLock::default(),
        recorder: Mutex::default(),
        threads_started: AtomicU32::new(0),
        end: AtomicU64::new(0),
        settings,
        routines,
        origin,
    });
    timeline::set_tracing(process.settings.trace.is_some());
    CURRENT.store(Box::into_raw(process), Release);
    STATE.store(if paused { PAUSED } else { MEASURING }, Relaxed);
    thread::begin(signal::believed_blocked());
}

/// Does nothing that needs `malloc`, whose own handler may not have run yet.
unsafe extern "C" fn in_forked_child() {
    CURRENT.store(std::ptr::null_mut(), Release);
    stop_measuring();
    thread::forget();
    descriptors::close_inherited();
    problems::reset();
    crate::sampler::LEFT_OVER.store(0, Relaxed);
    deaths::take().for_each(drop);
}

/// Runs `fork`, or a function like it, and measures the child as a process of its own.
pub fn across_fork<T>(fork: impl FnOnce() -> T) -> T {
    let (parent, paused) = (own().filter(|_| is_measuring()), is_paused());
    let result = fork();
    if let (Some(parent), None) = (parent, current()) {
        let _errno = KeepErrno::save();
        problems::contain(|| begin(parent.settings.clone(), parent.routines, Moment::now(), paused));
    }
    result
}

/// Runs a call that the kernel refuses to a process with several threads, such as `unshare`.
pub fn without_writer<T>(call: impl FnOnce() -> T) -> T {
    let Some(process) = own() else { return call() };
    process.writer.stop_if(|| true);
    let result = call();
    let _errno = KeepErrno::save();
    process.writer.ensure_running(process);
    result
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    finish(End::Exit(status & 0xFF));
}

/// Writes a checkpoint that says how the process is ending, and waits for it.
/// May run in a signal handler, as `_exit` and `exec` may.
pub fn finish(end: End) {
    let Some(process) = own() else { return };
    let _errno = KeepErrno::save();
    // `MPI_Abort` ends in `exit`, and is the truer account.
    if !matches!(process.end(), Some(End::Abort(_))) {
        process.end.store(pack(end), Release);
    }
    problems::contain(|| {
        process.publish_counters();
        process.writer.flush(process);
    });
    if end == End::Exec {
        process.end.store(0, Release);
    } else {
        process.report_failure();
    }
}

fn pack(end: End) -> u64 {
    match end {
        End::Exit(code) => 1 << 32 | u64::from(code as u32),
        End::Abort(code) => 2 << 32 | u64::from(code as u32),
        End::Exec => 3 << 32,
    }
}

/// Why measuring stopped early.
pub(crate) static FAULT: OnceLock<String> = OnceLock::new();

impl Process {
    #[inline]
    pub(crate) fn is_exiting(&self) -> bool {
        self.end.load(Relaxed) >> 32 == 1
    }

    pub(crate) fn end(&self) -> Option<End> {
        let packed = self.end.load(Acquire);
        match packed >> 32 {
            1 => Some(End::Exit(packed as i32)),
            2 => Some(End::Abort(packed as i32)),
            3 => Some(End::Exec),
            _ => None,
        }
    }

    pub(crate) fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn next_thread_index(&self) -> u32 {
        self.threads_started.fetch_add(1, Relaxed)
    }

    /// Gives up rather than wait long for a lock that the interrupted thread may hold.
    fn publish_counters(&self) {
        let deadline = clock::read(libc::CLOCK_MONOTONIC) + 1_000_000_000;
        while !self.settings.groups.is_empty() && clock::read(libc::CLOCK_MONOTONIC) < deadline {
            if let Ok(recorder) = self.recorder.try_lock() {
                return recorder.threads().for_each(|thread| thread.counters.publish());
            }
            std::thread::yield_now();
        }
    }

    fn report_failure(&self) {
        static REPORTED: AtomicBool = AtomicBool::new(false);
        if let Some(fault) =
            FAULT.get().filter(|_| self.writer.reports.get() == Some(&true) && !REPORTED.swap(true, Relaxed))
        {
            let parts = ["rankscope: measuring stopped early, so the profile is incomplete: ", fault, "\n"];
            self.identity.write_to_stderr(parts);
        }
    }
}
