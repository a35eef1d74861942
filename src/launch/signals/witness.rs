//! rankscope's side of the witness: starting it, asking it and ending it.
//!
//! They talk over a socket, in messages of one `i32`. The witness reports the number of each signal
//! as it gets it. On a busy machine it may be late, so before rankscope acts on the lack of a report,
//! it asks the witness to catch up.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{self, Signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use super::{inbox, witness_process};

/// As a request: report all that is pending, and then say this. Any other request is a pid to watch,
/// and any other report is a signal's number.
pub const CATCH_UP: i32 = 0;
/// Under a limit on processes that is lower than this, the program may need every one.
const AMPLE_PROCESSES: u64 = 512;
/// A witness that takes longer to answer is given up on.
const PATIENCE: Duration = Duration::from_secs(5);

/// One end of the socket.
pub struct Line(pub UnixStream);

impl Line {
    pub fn send(&self, message: i32) -> io::Result<()> {
        (&self.0).write_all(&message.to_ne_bytes())
    }

    pub fn receive(&self) -> io::Result<i32> {
        let mut bytes = [0; size_of::<i32>()];
        (&self.0).read_exact(&mut bytes)?;
        Ok(i32::from_ne_bytes(bytes))
    }

    pub fn has_message(&self) -> bool {
        inbox::is_readable(self.0.as_fd())
    }

    fn catch_up(&self, mut on_report: impl FnMut(i32)) -> io::Result<()> {
        self.send(CATCH_UP)?;
        loop {
            match self.receive()? {
                CATCH_UP => return Ok(()),
                number => on_report(number),
            }
        }
    }

    /// Drops the reports of all signals so far. It runs between `fork` and `exec`, so it makes only
    /// system calls.
    pub fn discard_reports(&self) {
        let _ = self.catch_up(|_| {});
    }
}

pub struct Witness {
    pid: Pid,
    line: Arc<Line>,
}

impl Witness {
    /// Every signal must be blocked. The last `program_words` of our arguments are the program's.
    pub fn start(program_words: usize) -> Option<Witness> {
        let (most_processes, _) = getrlimit(Resource::RLIMIT_NPROC).ok()?;
        if most_processes < AMPLE_PROCESSES {
            return None;
        }
        let (ours, theirs) = UnixStream::pair().ok()?;
        ours.set_read_timeout(Some(PATIENCE)).ok()?;
        let rankscope = Pid::this();
        // SAFETY: the child never returns. It takes no lock but the allocator's, which `fork` resets.
        match unsafe { fork() }.ok()? {
            ForkResult::Child => witness_process::live(Line(theirs), rankscope, program_words),
            ForkResult::Parent { child } => Some(Witness { pid: child, line: Arc::new(Line(ours)) }),
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn line(&self) -> Arc<Line> {
        self.line.clone()
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.line.0.as_fd()
    }

    /// The signals that it has reported so far. An error means that it is gone.
    pub fn reports(&self) -> io::Result<Vec<i32>> {
        let mut numbers = Vec::new();
        while self.line.has_message() {
            numbers.push(self.line.receive()?);
        }
        Ok(numbers)
    }

    /// Those, and all others that it has been sent. This also ends a watch.
    pub fn all_reports(&self) -> io::Result<Vec<i32>> {
        // A SIGSTOP to the group stops it too, and the SIGCONT may have gone to rankscope alone.
        let change = waitid(Id::Pid(self.pid), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG);
        if let Ok(WaitStatus::Stopped(..)) = change {
            signal::kill(self.pid, Signal::SIGCONT)?;
        }
        let mut numbers = Vec::new();
        self.line.catch_up(|number| numbers.push(number))?;
        Ok(numbers)
    }

    /// Has it wake rankscope once the program is no longer stopped.
    pub fn watch(&self, program: Pid) -> io::Result<()> {
        self.line.send(program.as_raw())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = signal::kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}
