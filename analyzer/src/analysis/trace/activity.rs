//! What a lane was doing, at any resolution and in time that does not grow with the trace.

use std::sync::Arc;

use rankscope_format::hashing::scatter;
use rayon::slice::ParallelSliceMut;

use super::Analysed;
use crate::analysis::Scope;
use crate::model::StackId;
use crate::model::timeline::{Kind, Lane, Message, Timeline};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Untraced,
    Computing,
    /// In a call, whose site this is.
    Waiting(StackId),
    Calling(StackId),
}

/// A screen asks this ten thousand times, and each look at a long trace misses the cache. So the search
/// starts where an even spread would have the item, and widens from there.
pub(crate) fn first_ending_after<T>(items: &[T], end: impl Fn(&T) -> u64, moment: u64) -> usize {
    let Some((first, last)) = items.first().map(&end).zip(items.last().map(&end)) else { return 0 };
    let share = moment.saturating_sub(first) as f64 / last.saturating_sub(first).max(1) as f64;
    let guess = ((share * items.len() as f64) as usize).min(items.len() - 1);
    let mut low = guess;
    let mut high = guess;
    let mut reach = 4;
    while low > 0 && end(&items[low]) > moment {
        high = low;
        low = low.saturating_sub(reach);
        reach *= 8;
    }
    while high < items.len() && end(&items[high]) <= moment {
        low = high;
        high = items.len().min(high + reach);
        reach *= 8;
    }
    low + items[low..high].partition_point(|item| end(item) <= moment)
}

/// A job's trace, with its waits worked out.
pub struct Activities<'a> {
    pub timeline: &'a Timeline,
    analysed: Arc<Analysed>,
    /// The indices of the messages, in the order of the calls that send them and of those that receive them.
    by_send: Vec<u32>,
    by_receipt: Vec<u32>,
}

/// A message, as one of its ends sees it.
pub struct Envelope {
    pub is_sent: bool,
    pub other_rank: u32,
    pub bytes: u64,
    pub tag: i32,
}

fn sorted_by(timeline: &Timeline, call: fn(&Message) -> u32) -> Vec<u32> {
    let mut indices: Vec<u32> = (0..timeline.messages.len() as u32).collect();
    indices.par_sort_by_key(|&index| call(&timeline.messages[index as usize]));
    indices
}

impl<'a> Activities<'a> {
    /// `None` unless the scope is of one job, whose trace is held whole.
    pub fn of(scope: &Scope<'a>) -> Option<Activities<'a>> {
        let (number, job) =
            scope.only_job().ok().filter(|(_, job)| job.timeline.traced && job.timeline.windows.is_none())?;
        Some(Activities {
            timeline: &job.timeline,
            analysed: super::analysed(scope, number),
            by_send: sorted_by(&job.timeline, |message| message.send),
            by_receipt: sorted_by(&job.timeline, |message| message.received),
        })
    }

    /// Those that the call at one moment sends, and those whose receipt it completes.
    pub fn messages_at(&self, lane: &Lane, moment: u64) -> Vec<Envelope> {
        let timeline = self.timeline;
        let index = first_ending_after(&lane.calls, |call| call.end(), moment);
        if lane.calls.get(index).is_none_or(|call| call.begin() > moment) {
            return Vec::new();
        }
        let call = lane.first + index as u32;
        let mut found = Vec::new();
        for (is_sent, order) in [(true, &self.by_send), (false, &self.by_receipt)] {
            let message = |index: u32| timeline.messages[index as usize];
            let own_end = |index: u32| if is_sent { message(index).send } else { message(index).received };
            let first = order.partition_point(|&index| own_end(index) < call);
            for &index in order[first..].iter().take_while(|&&index| own_end(index) == call) {
                let Message { send, received, bytes, tag, .. } = message(index);
                let other_rank = timeline.lanes[timeline.lane_of(if is_sent { received } else { send })].rank;
                found.push(Envelope { is_sent, other_rank, bytes, tag });
            }
        }
        found
    }

    /// What the lane was doing at one moment.
    pub fn at(&self, lane: &Lane, moment: u64) -> Activity {
        let timeline = self.timeline;
        let index = first_ending_after(&lane.calls, |call| call.end(), moment);
        match lane.calls.get(index).filter(|call| call.begin() <= moment) {
            None if (lane.start..lane.end).contains(&moment)
                && (timeline.kinds.is_empty() || !lane.calls.is_empty()) =>
            {
                Activity::Computing
            }
            Some(&call) if timeline.kind(call) != Kind::Gap => {
                let id = lane.first + index as u32;
                match self
                    .analysed
                    .waits
                    .in_call(timeline.lane_of(id), id)
                    .is_some_and(|wait| moment < wait.until)
                {
                    true => Activity::Waiting(call.site()),
                    false => Activity::Calling(call.site()),
                }
            }
            _ => Activity::Untraced,
        }
    }
}

/// A moment in a stretch, chosen so as not to fall in step with the program. `draw` tells the stretches apart.
pub fn moment_in(begin: u64, length: u64, draw: u64) -> u64 {
    begin + ((u128::from(scatter(draw)) * u128::from(length)) >> 64) as u64
}

#[test]
fn the_search_agrees_with_a_binary_one() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..300 {
        let mut ends: Vec<u64> = (0..length).map(|_| random.u64(..30).pow(2)).collect();
        ends.sort();
        for moment in (0..900).step_by(7) {
            assert_eq!(
                first_ending_after(&ends, |&end| end, moment),
                ends.partition_point(|&end| end <= moment)
            );
        }
    }
}
