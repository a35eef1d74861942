//! Ends rankscope as the program ended, whatever goes wrong in reading the profile afterwards.
//!
//! A script or a batch system acts on the status, and a summary that ran out of memory must not turn
//! a day's good run into a failed one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, IsTerminal};
use std::panic::PanicHookInfo;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use rankscope_analyzer::base::text;
use rankscope_format::records::Exit;

/// `SIGPROF` is from `warn_before_cpu_limit`.
const FAULTS: [Signal; 7] = [
    Signal::SIGABRT,
    Signal::SIGBUS,
    Signal::SIGFPE,
    Signal::SIGILL,
    Signal::SIGSEGV,
    Signal::SIGXCPU,
    Signal::SIGPROF,
];
/// With the program gone, these are meant for rankscope. Any other signal was meant for the program,
/// such as a batch system's warning, and stays blocked.
const INTERRUPTIONS: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGTSTP,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
];
/// The kernel checks CPU time at each tick, and in one tick many threads may use this much.
const CPU_MARGIN: Duration = Duration::from_millis(500);

static PROGRAM_EXIT: OnceLock<Exit> = OnceLock::new();

/// From now on, a fault ends rankscope with one message and with `exit`. Every signal must be blocked.
pub fn guard(exit: Exit, inherited_mask: &SigSet) {
    let _ = PROGRAM_EXIT.set(exit);
    std::panic::set_hook(Box::new(on_panic));
    // The fault may be a full stack, and Rust's runtime gives each thread a second one.
    let action = SigAction::new(SigHandler::Handler(on_fault), SaFlags::SA_ONSTACK, SigSet::all());
    for fault in FAULTS {
        // SAFETY: the handler makes only system calls.
        let _ = unsafe { signal::sigaction(fault, &action) };
    }
    warn_before_cpu_limit();
    let interruptions = INTERRUPTIONS.into_iter().filter(|&signal| !inherited_mask.contains(signal));
    let _ = interruptions.chain(FAULTS).collect::<SigSet>().thread_unblock();
}

/// `ulimit -t` sets the hard limit too, and there the kernel sends SIGKILL with no SIGXCPU before it.
fn warn_before_cpu_limit() {
    let Ok((_, hard_limit)) = getrlimit(Resource::RLIMIT_CPU) else { return };
    if hard_limit == RLIM_INFINITY {
        return;
    }
    // What rankscope has used so far is well within the margin.
    let left = Duration::from_secs(hard_limit).saturating_sub(CPU_MARGIN);
    let timer = libc::itimerval {
        it_value: libc::timeval { tv_sec: left.as_secs() as _, tv_usec: left.subsec_micros().into() },
        it_interval: libc::timeval { tv_sec: 0, tv_usec: 0 },
    };
    // SAFETY: the timer outlives the call, and the old one is not asked for.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) };
}

fn on_panic(panic: &PanicHookInfo) {
    let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let what = panic.payload_as_str().and_then(|text| text.lines().next()).unwrap_or("a panic");
    give_up(&text::plain(&format!("an internal error{place}: {what}")));
}

/// Runs in a signal handler.
extern "C" fn on_fault(number: i32) {
    give_up(match number {
        libc::SIGXCPU | libc::SIGPROF => "the limit on CPU time is reached",
        libc::SIGBUS => "a file was cut short while it was being read",
        _ => Signal::try_from(number).map_or("a fault", Signal::as_str),
    });
}

/// Returns only if the program has not ended. It may run in a signal handler or in the allocator, so
/// it takes no lock and allocates nothing.
fn give_up(cause: &str) {
    static GIVING_UP: AtomicBool = AtomicBool::new(false);
    let Some(&exit) = PROGRAM_EXIT.get() else { return };
    let _ = SigSet::all().thread_block();
    // Of several threads that fail at once, the first speaks and ends the process.
    while GIVING_UP.swap(true, Relaxed) {
        nix::unistd::pause();
    }
    let erase_progress = if io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    let advice = "); the exit status is the program's own\n";
    let pieces = [erase_progress, "rankscope: there is no summary (", cause, advice]
        .map(|piece| libc::iovec { iov_base: piece.as_ptr().cast_mut().cast(), iov_len: piece.len() });
    // SAFETY: the pieces outlive the call, which only reads them.
    unsafe { libc::writev(libc::STDERR_FILENO, pieces.as_ptr(), pieces.len() as i32) };
    let status = die_or_status(exit);
    // SAFETY: this ends the process without running anything more.
    unsafe { libc::_exit(status.into()) }
}

/// Ends as the program did: by the same signal, or with the same status.
pub fn exit_like(exit: Exit) -> ExitCode {
    ExitCode::from(die_or_status(exit))
}

/// May run in a signal handler.
fn die_or_status(exit: Exit) -> u8 {
    const SHELL_SIGNAL_BASE: u8 = 128;
    match exit {
        Exit::Code(code) => code as u8,
        Exit::Signal(number) => {
            // A core of our own would overwrite the program's.
            let _ = prctl::set_dumpable(false);
            let mut only_that = *SigSet::empty().as_ref();
            // SAFETY: no handler is installed, and the set outlives the calls.
            unsafe {
                libc::signal(number, libc::SIG_DFL);
                libc::sigaddset(&mut only_that, number);
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &only_that, std::ptr::null_mut());
                libc::raise(number);
            }
            SHELL_SIGNAL_BASE.wrapping_add(number as u8)
        }
    }
}

/// The system's allocator. Rust has no stable hook for a failed allocation, and prints lines of its
/// own before it aborts, so the failure is caught here.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        give_up("out of memory");
    }
    block
}

// SAFETY: every call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
