//! Holds each of rankscope's signals for a moment, to see whether the witness gets it too.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::inbox::Received;

/// How far apart rankscope and the witness may get a signal that is sent to each process in turn.
/// A signal for rankscope alone reaches the program this much later.
const GRACE: Duration = Duration::from_millis(50);
/// The kernel's own `SIGRTMIN`. Signals from here up are queued, and those below it merge.
const FIRST_REAL_TIME: i32 = 32;

pub struct Held {
    pub signal: Received,
    pub witnessed: bool,
    due: Instant,
}

/// A signal that the witness got.
struct Sighting {
    number: i32,
    expires: Instant,
}

/// Both lists are oldest first.
#[derive(Default)]
pub struct Ledger {
    held: VecDeque<Held>,
    sightings: VecDeque<Sighting>,
}

impl Ledger {
    pub fn hold(&mut self, signal: Received, now: Instant) {
        // The kernel lets these two kinds cancel each other while pending, so the witness may never
        // see the earlier one. Passing on a stop after its SIGCONT would stop the program for good.
        if signal.number == libc::SIGCONT {
            self.held.retain(|held| !held.signal.asks_to_stop());
        } else if signal.asks_to_stop() {
            self.held.retain(|held| held.signal.number != libc::SIGCONT);
        }
        let sighting = self.sightings.iter().position(|sighting| sighting.number == signal.number);
        if let Some(index) = sighting
            && signal.number >= FIRST_REAL_TIME
        {
            self.sightings.remove(index);
        }
        self.held.push_back(Held { signal, witnessed: sighting.is_some(), due: now + GRACE });
    }

    /// A real-time signal accounts for one of ours. Any other may be several that have merged, so it
    /// accounts for all of its number within the grace time.
    pub fn sight(&mut self, number: i32, now: Instant) {
        for held in &mut self.held {
            if held.signal.number == number && !held.witnessed {
                held.witnessed = true;
                if number >= FIRST_REAL_TIME {
                    return;
                }
            }
        }
        self.sightings.push_back(Sighting { number, expires: now + GRACE });
    }

    pub fn forget_old_sightings(&mut self, now: Instant) {
        self.sightings.retain(|sighting| sighting.expires > now);
    }

    pub fn has_due(&self, now: Instant) -> bool {
        self.held.front().is_some_and(|held| held.due <= now)
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn take_oldest(&mut self) -> Option<Held> {
        self.held.pop_front()
    }

    /// When a signal is next due, or a sighting next expires.
    pub fn next_deadline(&self) -> Option<Instant> {
        let due = self.held.front().map(|held| held.due);
        let expiry = self.sightings.front().map(|sighting| sighting.expires);
        due.into_iter().chain(expiry).min()
    }
}

#[cfg(test)]
mod tests {
    use super::super::inbox::Sender;
    use super::*;

    fn signal(number: i32) -> Received {
        Received { number, sender: Sender::Kernel, value: None }
    }

    fn unwitnessed(ledger: Ledger) -> Vec<i32> {
        ledger.held.iter().filter(|held| !held.witnessed).map(|held| held.signal.number).collect()
    }

    #[test]
    fn one_sighting_covers_standard_signals_before_and_after_it_until_it_expires() {
        let now = Instant::now();
        let mut ledger = Ledger::default();
        ledger.hold(signal(libc::SIGTERM), now);
        ledger.hold(signal(libc::SIGUSR1), now);
        ledger.sight(libc::SIGTERM, now);
        ledger.hold(signal(libc::SIGTERM), now);
        ledger.forget_old_sightings(now + GRACE);
        ledger.hold(signal(libc::SIGTERM), now + GRACE);
        assert_eq!(unwitnessed(ledger), [libc::SIGUSR1, libc::SIGTERM]);
    }

    #[test]
    fn real_time_signals_are_matched_by_count() {
        let now = Instant::now();
        let number = libc::SIGRTMIN();
        let mut ledger = Ledger::default();
        ledger.sight(number, now);
        for _ in 0..5 {
            ledger.hold(signal(number), now);
        }
        ledger.sight(number, now);
        assert_eq!(unwitnessed(ledger), [number; 3]);
    }

    #[test]
    fn a_stop_is_never_passed_on_after_the_continue_that_followed_it() {
        let now = Instant::now();
        let mut ledger = Ledger::default();
        ledger.hold(signal(libc::SIGTSTP), now);
        ledger.hold(signal(libc::SIGCONT), now);
        assert_eq!(unwitnessed(ledger), [libc::SIGCONT]);
    }
}
