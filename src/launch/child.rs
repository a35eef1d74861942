//! Runs the program so that neither it nor its parent can tell that something stands between them.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rankscope_format::records::{Exit, Outcome, Usage};

use super::inheritance::Inheritance;
use super::signals::{Inbox, Relay, Witness};
use super::{CannotStart, Program, ending};

/// Once this has returned an outcome, no fault of rankscope's own changes how it exits.
pub fn run(program: &Program, environment: Vec<(&str, OsString)>) -> anyhow::Result<Outcome> {
    let inheritance = Inheritance::set_aside()?;
    let inbox = Inbox::open()?;
    let mut witness = Witness::start(program.command.len());

    let started = Instant::now();
    let mut spawned = spawn(program, &environment, inheritance, witness.as_ref());
    if witness.is_some() && spawned.as_ref().is_err_and(is_shortage) {
        // The witness may have taken the last process or descriptor, and the program comes first.
        witness = None;
        spawned = spawn(program, &environment, inheritance, None);
    }
    let pid = spawned.map_err(|cause| CannotStart { name: program.command[0].clone(), cause })?;

    let child = Pid::from_raw(pid as i32);
    let mut relay = Relay::new(child, inbox, witness);
    let (exit, usage) = wait(child, &mut relay)?;
    let elapsed = started.elapsed().as_nanos() as u64;
    relay.finish();
    ending::guard(exit, &inheritance.mask);
    Ok(Outcome { pid, elapsed, exit, usage })
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EMFILE | libc::ENOMEM))
}

fn spawn(
    program: &Program,
    environment: &[(&str, OsString)],
    inheritance: Inheritance,
    witness: Option<&Witness>,
) -> io::Result<u32> {
    let mut command = Command::new(&program.command[0]);
    command.args(&program.command[1..]);
    command.envs(environment.iter().cloned());
    let line = witness.map(Witness::line);
    let prepare = move || {
        // Killing rankscope outright must end the program, as the same signal would have.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if let Some(line) = &line {
            // What the group was sent before the program existed has not reached the program.
            line.discard_reports();
        }
        inheritance.hand_over()
    };
    // SAFETY: the closure makes only system calls, and installs no handler.
    unsafe { command.pre_exec(prepare) };
    Ok(command.spawn()?.id())
}

fn wait(child: Pid, relay: &mut Relay) -> io::Result<(Exit, Usage)> {
    const ANY_CHANGE: i32 = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
    let mut stopped_by = None;
    loop {
        let mut status = 0;
        // SAFETY: zeros are a valid `rusage`.
        let mut usage = unsafe { std::mem::zeroed() };
        // SAFETY: both places outlive the call.
        let waited = unsafe { libc::wait4(child.as_raw(), &mut status, ANY_CHANGE, &mut usage) };
        match waited {
            -1 => return Err(io::Error::last_os_error()),
            0 => relay.step(stopped_by),
            _ if libc::WIFSTOPPED(status) => stopped_by = Signal::try_from(libc::WSTOPSIG(status)).ok(),
            _ if libc::WIFCONTINUED(status) => stopped_by = None,
            _ if libc::WIFSIGNALED(status) => {
                return Ok((Exit::Signal(libc::WTERMSIG(status)), Usage::from(&usage)));
            }
            _ => return Ok((Exit::Code(libc::WEXITSTATUS(status)), Usage::from(&usage))),
        }
    }
}
