//! Carries stacks from one thread's signal handler to the recorder.
//!
//! Only the frames that differ from the stack before are stored: after `main f g`, the stack `main f h k` is
//! "keep 2, add 2: h k". A sample is five words (its weight, moment and tag, and those two counts) and the added frames.

use std::cell::RefCell;

use crate::stacks::word::Word;
use crate::store::ring::Ring;
use crate::sys::clock::Ticks;

const CAPACITY: usize = 4096;
const HEADER: usize = 5;

pub struct Entry<'a> {
    /// Outermost first.
    pub stack: &'a [Word],
    pub weight: u64,
    pub moment: Ticks,
    /// It means what the ring's owner wants.
    pub tag: u8,
}

pub struct StackRing {
    words: Ring<u64, CAPACITY>,
    /// The handler's.
    last_pushed: RefCell<Vec<Word>>,
    /// The recorder's.
    last_drained: RefCell<Vec<Word>>,
}

impl StackRing {
    pub fn new() -> Option<StackRing> {
        Some(StackRing {
            words: Ring::new()?,
            last_pushed: RefCell::default(),
            last_drained: RefCell::default(),
        })
    }

    /// `stack` runs outermost first. Returns false, storing nothing, if there is no room.
    pub fn push(&self, stack: &[Word], weight: u64, moment: Ticks, tag: u8) -> bool {
        let mut last = self.last_pushed.borrow_mut();
        let kept = stack.iter().zip(&*last).take_while(|(new, old)| new == old).count();
        let added = &stack[kept..];
        if self.words.room() < HEADER + added.len() {
            return false;
        }
        let header: [u64; HEADER] = [weight, moment.0, tag.into(), kept as u64, added.len() as u64];
        for word in header.into_iter().chain(added.iter().map(|frame| frame.0)) {
            // SAFETY: there is room for all of them.
            unsafe { self.words.push(word) };
        }
        self.words.publish();
        last.truncate(kept);
        last.extend_from_slice(added);
        true
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.words.needs_checkpoint(CAPACITY / 3)
    }

    pub fn drain(&self, mut each: impl FnMut(Entry)) {
        let mut stack = self.last_drained.borrow_mut();
        let waiting = self.words.waiting();
        // SAFETY: the places are waiting.
        let mut words = waiting.clone().map(|place| unsafe { self.words.get(place) });
        while let [Some(weight), Some(moment), Some(tag), Some(kept), Some(added)] =
            [(); HEADER].map(|()| words.next())
        {
            stack.truncate(kept as usize);
            stack.extend(words.by_ref().take(added as usize).map(Word));
            each(Entry { stack: &stack, weight, moment: Ticks(moment), tag: tag as u8 });
        }
        self.words.release(waiting.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_come_back_whole_across_the_wrap_and_a_full_ring_refuses() {
        let ring = StackRing::new().unwrap();
        assert!(ring.push(&[Word(7), Word(u64::MAX)], 0, Ticks(0), 0));
        ring.drain(|_| {});
        for round in 0..3 {
            let pushed = (0..).take_while(|&n| ring.push(&[Word(7), Word(n)], round, Ticks(n), 3)).count();
            assert_eq!(pushed, CAPACITY / (HEADER + 1));
            let mut seen = 0;
            ring.drain(|Entry { stack, weight, moment, tag }| {
                assert_eq!((stack, weight, moment, tag), (&[Word(7), Word(seen)][..], round, Ticks(seen), 3));
                seen += 1;
            });
            assert_eq!(seen as usize, pushed);
        }
    }
}
