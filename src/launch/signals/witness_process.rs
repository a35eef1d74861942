//! The witness itself: a fork of rankscope that has every signal blocked, and reports those it gets.

use std::ffi::{CStr, c_char};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Duration;
use std::{env, fs, io};

use nix::sys::prctl;
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use super::inbox::{Inbox, Sender};
use super::witness::{CATCH_UP, Line};

/// What `ps` shows. It must not hold "rankscope".
const NAME: &CStr = c"(witness)";
/// How often it looks at a stopped program. Only a parent is told when a process goes on.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

unsafe extern "C" {
    /// The C library's pointer to the first argument, which the others follow in memory.
    static program_invocation_name: *mut c_char;
}

pub fn live(line: Line, rankscope: Pid, program_words: usize) -> ! {
    let _ = prepare(&line, program_words).and_then(|()| serve(&line, rankscope));
    // SAFETY: this ends the process without running rankscope's destructors a second time.
    unsafe { libc::_exit(0) }
}

fn prepare(line: &Line, program_words: usize) -> io::Result<()> {
    // If rankscope has died already, the closed socket ends the witness.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    close_all_but(line.0.as_raw_fd())?;
    // A signal that is aimed at rankscope by name must miss the witness, or it is never passed on.
    prctl::set_name(NAME)?;
    blank_own_arguments(program_words);
    // This hides /proc/PID/exe, which `pidof` and `killall` also go by.
    Ok(prctl::set_dumpable(false)?)
}

/// So that it holds no pipe of the program's open, and no lock of rankscope's.
fn close_all_but(kept: RawFd) -> io::Result<()> {
    let close_range = |first: RawFd, last: RawFd| {
        // SAFETY: the owners of these descriptors are never used or dropped in this process.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) == 0 }
    };
    if close_range(0, kept - 1) && close_range(kept + 1, RawFd::MAX) {
        return Ok(());
    }
    // Linux before 5.9 lacks that call.
    let mut open: Vec<RawFd> = Vec::new();
    for entry in fs::read_dir("/proc/self/fd")? {
        open.extend(entry?.file_name().to_string_lossy().parse::<RawFd>());
    }
    for descriptor in open {
        if descriptor != kept {
            // SAFETY: as above.
            unsafe { libc::close(descriptor) };
        }
    }
    Ok(())
}

/// Turns `rankscope run -o p -- ./app 5` into `(witness)             ./app 5`. The program's words
/// stay, since `pkill -f app` hits both rankscope and the program, and so must hit the witness.
fn blank_own_arguments(program_words: usize) {
    let own_words = env::args_os().len().saturating_sub(program_words);
    let length: usize = env::args_os().take(own_words).map(|word| word.len() + 1).sum();
    // SAFETY: the kernel puts the arguments one after another in writable memory, each with its NUL.
    // This process has one thread, and does not read them again.
    let bytes = unsafe { std::slice::from_raw_parts_mut(program_invocation_name.cast::<u8>(), length) };
    bytes.fill(0);
    if let Some(start) = bytes.get_mut(..NAME.count_bytes()) {
        start.copy_from_slice(NAME.to_bytes());
    }
}

fn serve(line: &Line, rankscope: Pid) -> io::Result<()> {
    let inbox = Inbox::open()?;
    let mut watched = None;
    loop {
        inbox.wait(Some(line.0.as_fd()), watched.and(Some(WATCH_INTERVAL)));
        // The request is read first, so that the answer covers every signal from before it.
        let request = if line.has_message() { Some(line.receive()?) } else { None };
        while let Some(signal) = inbox.take() {
            if signal.sender != Sender::Process(rankscope) {
                line.send(signal.number)?;
            }
        }
        match request {
            Some(CATCH_UP) => {
                watched = None;
                line.send(CATCH_UP)?;
            }
            Some(pid) => watched = Some(Pid::from_raw(pid)),
            None if watched.is_some_and(has_gone_on) => signal::kill(rankscope, Signal::SIGCONT)?,
            None => {}
        }
    }
}

/// Whether it is known to be no longer stopped.
fn has_gone_on(process: Pid) -> bool {
    let Ok(status) = fs::read(format!("/proc/{process}/stat")) else { return false };
    // It reads "PID (NAME) STATE …", and the name may hold anything.
    let status = String::from_utf8_lossy(&status);
    status.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['T', 't']))
}
