//! Carries stacks from one thread's signal handler to the recorder.
//!
//! A record is its weight, its tick, a word with two counts, and frames. Only the frames that differ from
//! the stack before are stored: after `main f g`, the stack `main f h k` is "keep 2, add 2: h k".

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::stack::Word;

const CAPACITY: usize = 4096;

/// Valid when zeroed.
pub struct Ring {
    written: AtomicUsize,
    read: AtomicUsize,
    words: [AtomicU64; CAPACITY],
}

impl Ring {
    /// `added` runs outermost first. Returns false, storing nothing, if there is no room.
    pub fn push(&self, weight: u64, tick: u64, kept: usize, added: &[Word]) -> bool {
        let start = self.written.load(Relaxed);
        let end = start + 3 + added.len();
        if end - self.read.load(Acquire) > CAPACITY {
            return false;
        }
        let header = [weight, (kept as u64) << 32 | added.len() as u64, tick];
        for (at, word) in (start..).zip(header.into_iter().chain(added.iter().map(|word| word.0))) {
            self.words[at % CAPACITY].store(word, Relaxed);
        }
        self.written.store(end, Release);
        true
    }

    pub fn is_filling(&self) -> bool {
        self.written.load(Relaxed) - self.read.load(Relaxed) > CAPACITY / 3
    }

    /// `stack` holds the last stack of the previous drain.
    pub fn drain(&self, stack: &mut Vec<Word>, mut sample: impl FnMut(&[Word], u64, u64)) {
        let word = |at: usize| self.words[at % CAPACITY].load(Relaxed);
        let (mut at, end) = (self.read.load(Relaxed), self.written.load(Acquire));
        while at < end {
            let (weight, kept, added) =
                (word(at), (word(at + 1) >> 32) as usize, word(at + 1) as u32 as usize);
            stack.truncate(kept);
            stack.extend((at + 3..at + 3 + added).map(|at| Word(word(at))));
            sample(stack, weight, word(at + 2));
            at += 3 + added;
        }
        self.read.store(end, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_come_back_whole_across_the_wrap_and_a_full_ring_refuses() {
        // SAFETY: a zeroed ring is valid.
        let ring: Box<Ring> = unsafe { Box::new_zeroed().assume_init() };
        let mut stack = Vec::new();
        assert!(ring.push(0, 0, 0, &[Word(7), Word(8)]));
        ring.drain(&mut stack, |_, _, _| {});
        for round in 0..3 {
            let pushed = (0..).take_while(|&n| ring.push(round, 0, 1, &[Word(n)])).count();
            assert_eq!(pushed, CAPACITY / 4);
            let mut seen = 0;
            ring.drain(&mut stack, |stack, weight, _| {
                assert_eq!((stack, weight), (&[Word(7), Word(seen)][..], round));
                seen += 1;
            });
            assert_eq!(seen as usize, pushed);
        }
    }
}
