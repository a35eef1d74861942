//! Runs the program so that neither it nor its parent can tell that something stands between them.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use std::io;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use nix::sys::prctl;
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rankscope_format::records::{Closed, Exit, Outcome, Usage};

use super::{CannotStart, Program};

/// Those that users, batch systems and launchers send to a job.
const PASSED_ON: [Signal; 9] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXCPU,
    Signal::SIGABRT,
];

/// A write that fails must not end rankscope, so it ignores these. Rust's runtime also fills closed
/// standard descriptors before `main`, so what the program should inherit is noted earlier still.
const IGNORED: [Signal; 2] = [Signal::SIGPIPE, Signal::SIGXFSZ];
static WAS_IGNORED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITANCE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: no handler is installed, and asking about a descriptor changes nothing.
        unsafe {
            for (ignored, was) in IGNORED.into_iter().zip(&WAS_IGNORED) {
                was.store(signal::signal(ignored, SigHandler::SigIgn) == Ok(SigHandler::SigIgn), Relaxed);
            }
            (0..)
                .zip(&WAS_CLOSED)
                .for_each(|(number, closed)| closed.store(libc::fcntl(number, libc::F_GETFD) < 0, Relaxed));
        }
    }
    note
};

pub fn run(program: &Program, environment: Vec<(&str, OsString)>) -> anyhow::Result<Outcome> {
    let watched: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
    let mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?;
    // SAFETY: no handler is installed. A child whose signal is ignored cannot be waited for.
    let on_child = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;

    let mut command = Command::new(&program.command[0]);
    command.args(&program.command[1..]);
    if program.closed != Some(Closed::OtherArchitecture) {
        command.envs(environment);
    }
    // SAFETY: the closure makes only system calls, and installs no handler.
    unsafe {
        command.pre_exec(move || {
            // Killing rankscope outright must end the program, as the same signal would have.
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            signal::signal(Signal::SIGCHLD, on_child)?;
            for (ignored, was) in IGNORED.into_iter().zip(&WAS_IGNORED) {
                signal::signal(
                    ignored,
                    if was.load(Relaxed) { SigHandler::SigIgn } else { SigHandler::SigDfl },
                )?;
            }
            (0..)
                .zip(&WAS_CLOSED)
                .filter(|(_, closed)| closed.load(Relaxed))
                .for_each(|(number, _)| _ = libc::close(number));
            Ok(mask.thread_set_mask()?)
        })
    };
    let started = Instant::now();
    let pid = command.spawn().map_err(|cause| CannotStart { name: program.command[0].clone(), cause })?.id();
    let (exit, usage) = wait(Pid::from_raw(pid as i32), &signals)?;
    let outcome = Outcome { pid, elapsed: started.elapsed().as_nanos() as u64, exit, usage };

    // What was sent to the job has been dealt with. From here on, Ctrl-C is meant for rankscope.
    let pending = SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK)?;
    while pending.read_signal()?.is_some() {}
    mask.thread_set_mask()?;
    Ok(outcome)
}

fn wait(child: Pid, signals: &SignalFd) -> io::Result<(Exit, Usage)> {
    loop {
        let mut status = 0;
        // SAFETY: zeros are a valid `rusage`, and both places outlive the call.
        let (waited, usage) = unsafe {
            let mut usage = std::mem::zeroed();
            (libc::wait4(child.as_raw(), &mut status, libc::WNOHANG, &mut usage), usage)
        };
        match waited {
            0 => {}
            -1 => return Err(io::Error::last_os_error()),
            _ if libc::WIFSIGNALED(status) => {
                return Ok((Exit::Signal(libc::WTERMSIG(status)), Usage::from(&usage)));
            }
            _ => return Ok((Exit::Code(libc::WEXITSTATUS(status)), Usage::from(&usage))),
        }
        let Ok(Some(received)) = signals.read_signal() else { continue };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        // The terminal's keys signal the whole process group, so the program has those already.
        let from_keyboard =
            received.ssi_code == libc::SI_KERNEL && matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        if signal != Signal::SIGCHLD && !from_keyboard && received.ssi_pid != child.as_raw() as u32 {
            let _ = signal::kill(child, signal);
        }
    }
}

/// Ends as the program did: by the same signal, or with the same status.
pub fn exit_like(exit: Exit) -> ExitCode {
    match exit {
        Exit::Code(code) => ExitCode::from(code as u8),
        Exit::Signal(number) => {
            // A core of our own would overwrite the program's.
            let _ = prctl::set_dumpable(false);
            let _ = SigSet::all().thread_unblock();
            // SAFETY: no handler is installed.
            unsafe {
                libc::signal(number, libc::SIG_DFL);
                libc::raise(number);
            }
            ExitCode::from(128u8.wrapping_add(number as u8))
        }
    }
}
