//! Decides where each of rankscope's signals goes, and stops rankscope along with the program.

use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::inbox::{Inbox, Received, Sender};
use super::ledger::Ledger;
use super::witness::Witness;

/// With no witness to wake it, rankscope only follows a stop that comes this soon after the request.
/// A later one is somebody else's doing, and they may well continue the program alone.
const PROMPT_STOP: Duration = Duration::from_secs(1);

pub struct Relay {
    program: Pid,
    parent: Pid,
    inbox: Inbox,
    witness: Option<Witness>,
    ledger: Ledger,
    /// When rankscope last got a stop signal, unless it has stopped or been continued since.
    asked_to_stop: Option<Instant>,
}

impl Relay {
    pub fn new(program: Pid, inbox: Inbox, witness: Option<Witness>) -> Relay {
        let ledger = Ledger::default();
        Relay { program, parent: Pid::parent(), inbox, witness, ledger, asked_to_stop: None }
    }

    /// Waits for something to happen, and deals with it. A change in the program's state is such a
    /// thing. `stopped_by` is the signal that holds the program stopped, if one does.
    pub fn step(&mut self, stopped_by: Option<Signal>) {
        if let Some(signal) = stopped_by
            && self.should_follow_stop()
        {
            self.follow_stop(signal);
            return;
        }
        let timeout = self.ledger.next_deadline().map(|at| at.saturating_duration_since(Instant::now()));
        self.inbox.wait(self.witness.as_ref().map(Witness::descriptor), timeout);

        // Taken before the inbox is read, so a sighting outlasts any delay in getting to its signal.
        let now = Instant::now();
        self.read_inbox();
        self.ledger.forget_old_sightings(now);
        self.hear(if self.ledger.has_due(now) { Witness::all_reports } else { Witness::reports });
        while self.ledger.has_due(now)
            && let Some(held) = self.ledger.take_oldest()
        {
            self.route(held.signal, held.witnessed);
        }
    }

    /// The program has ended, but the last signals that it sent to its parent must still get there.
    pub fn finish(mut self) {
        while let Some(signal) = self.inbox.take() {
            if self.is_from_program(signal) {
                self.ledger.hold(signal, Instant::now());
            }
        }
        if self.ledger.holds_any() {
            self.hear(Witness::all_reports);
        }
        while let Some(held) = self.ledger.take_oldest() {
            if self.is_for_parent(held.signal, held.witnessed) {
                self.send_to_parent(held.signal);
            }
        }
    }

    fn read_inbox(&mut self) {
        while let Some(signal) = self.inbox.take() {
            if self.is_own_business(signal) {
                continue;
            }
            if self.witness.is_some() {
                self.ledger.hold(signal, Instant::now());
            } else {
                self.route(signal, false);
            }
        }
    }

    fn is_own_business(&self, signal: Received) -> bool {
        match signal.sender {
            Sender::Kernel => signal.number == libc::SIGCHLD,
            Sender::Process(sender) => {
                sender == Pid::this() || self.witness.as_ref().is_some_and(|witness| witness.pid() == sender)
            }
        }
    }

    fn hear(&mut self, ask: fn(&Witness) -> io::Result<Vec<i32>>) {
        let Some(witness) = &self.witness else { return };
        let Ok(numbers) = ask(witness) else {
            self.witness = None;
            return;
        };
        for number in numbers {
            self.ledger.sight(number, Instant::now());
        }
    }

    fn route(&mut self, signal: Received, witnessed: bool) {
        if self.is_for_parent(signal, witnessed) {
            self.send_to_parent(signal);
            return;
        }
        if signal.asks_to_stop() {
            self.asked_to_stop = Some(Instant::now());
        } else if signal.number == libc::SIGCONT {
            self.asked_to_stop = None;
        }
        let went_to_group = witnessed || is_from_terminal(signal);
        let program_has_it = went_to_group && getpgid(Some(self.program)) == Ok(getpgrp());
        if !program_has_it && !self.is_from_program(signal) {
            signal.send_to(self.program);
        }
    }

    fn is_from_program(&self, signal: Received) -> bool {
        signal.sender == Sender::Process(self.program)
    }

    /// Without a witness, what the program sends is taken to be for the whole group.
    fn is_for_parent(&self, signal: Received, witnessed: bool) -> bool {
        self.is_from_program(signal) && self.witness.is_some() && !witnessed
    }

    fn send_to_parent(&self, signal: Received) {
        // A parent outside our pid namespace shows as 0, which to `kill` means the whole group.
        if Pid::parent() == self.parent && self.parent.as_raw() > 0 {
            signal.send_to(self.parent);
        }
    }

    fn should_follow_stop(&self) -> bool {
        let Some(asked) = self.asked_to_stop else { return false };
        // A signal that is still held may be the one that continues or ends the program.
        !self.ledger.holds_any() && (self.witness.is_some() || asked.elapsed() < PROMPT_STOP)
    }

    /// Stops as the program did, so that a shell sees its job stop. Returns once continued.
    fn follow_stop(&mut self, stopped_by: Signal) {
        self.asked_to_stop = None;
        if let Some(witness) = &self.witness {
            let _ = witness.watch(self.program);
        }
        // SAFETY: no handler is installed. It fails for SIGSTOP, which needs no such help.
        let _ = unsafe { signal::signal(stopped_by, SigHandler::SigDfl) };
        let _ = signal::raise(stopped_by);
        let only_that = SigSet::from(stopped_by);
        let _ = only_that.thread_unblock();
        let _ = only_that.thread_block();
        self.hear(Witness::all_reports);
    }
}

/// The terminal sends these to a whole process group, which is known even without a witness.
fn is_from_terminal(signal: Received) -> bool {
    let is_key_or_resize = matches!(signal.number, libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH);
    signal.sender == Sender::Kernel && (is_key_or_resize || signal.asks_to_stop())
}
