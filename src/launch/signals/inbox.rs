//! Signals as data. They are plain numbers here, as `nix` has no names for the real-time ones.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Sender {
    /// The terminal, a timer, or news of a child.
    Kernel,
    Process(Pid),
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Received {
    pub number: i32,
    pub sender: Sender,
    /// What `sigqueue` attached.
    pub value: Option<u64>,
}

impl Received {
    pub fn asks_to_stop(&self) -> bool {
        matches!(self.number, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU)
    }

    pub fn send_to(&self, process: Pid) {
        if let Some(value) = self.value {
            let value = libc::sigval { sival_ptr: value as *mut libc::c_void };
            // SAFETY: the value is copied, and never read as a pointer.
            unsafe { libc::sigqueue(process.as_raw(), self.number, value) };
        } else {
            // SAFETY: the call takes no pointers.
            unsafe { libc::kill(process.as_raw(), self.number) };
        }
    }
}

/// The signals of a process that has blocked them all.
pub struct Inbox(SignalFd);

impl Inbox {
    pub fn open() -> io::Result<Inbox> {
        Ok(Inbox(SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?))
    }

    /// The next signal, if one is pending.
    pub fn take(&self) -> Option<Received> {
        let info = self.0.read_signal().ok()??;
        // The codes for `kill`, `sigqueue` and `tgkill` are zero or less.
        let sender = match info.ssi_code {
            1.. => Sender::Kernel,
            _ => Sender::Process(Pid::from_raw(info.ssi_pid as i32)),
        };
        let value = if info.ssi_code == libc::SI_QUEUE { Some(info.ssi_ptr) } else { None };
        Some(Received { number: info.ssi_signo as i32, sender, value })
    }

    /// Sleeps until there is a signal, `other` has something to read, or the time is up.
    pub fn wait(&self, other: Option<BorrowedFd>, timeout: Option<Duration>) {
        let mut watched = [for_reading(Some(self.0.as_fd())), for_reading(other)];
        let milliseconds = timeout.map_or(FOREVER, |timeout| timeout.as_micros().div_ceil(1000) as i32);
        // SAFETY: the array outlives the call, and has that length.
        unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, milliseconds) };
    }
}

const FOREVER: i32 = -1;
const NO_DESCRIPTOR: i32 = -1;

fn for_reading(descriptor: Option<BorrowedFd>) -> libc::pollfd {
    let fd = descriptor.map_or(NO_DESCRIPTOR, |descriptor| descriptor.as_raw_fd());
    libc::pollfd { fd, events: libc::POLLIN, revents: 0 }
}

/// Whether a read would return at once, be it with data or with the end.
pub fn is_readable(descriptor: BorrowedFd) -> bool {
    // SAFETY: the one entry outlives the call.
    unsafe { libc::poll(&mut for_reading(Some(descriptor)), 1, 0) > 0 }
}
