//! What a lane was doing, at any resolution and in time that does not grow with the trace.

use crate::profile::StackId;
use crate::profile::timeline::{Kind, Lane, Timeline};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Untraced,
    Computing,
    /// In a call, whose site this is.
    Waiting(StackId),
    Calling(StackId),
}

/// Does now the work that the first call of `at` would.
pub fn prepare(timeline: &Timeline) {
    timeline.analysed();
}

/// What the lane was doing at one moment.
pub fn at(timeline: &Timeline, lane: &Lane, moment: u64) -> Activity {
    let index = lane.calls.partition_point(|call| call.end() <= moment);
    match lane.calls.get(index).filter(|call| call.begin() <= moment) {
        None if (lane.start..lane.end).contains(&moment)
            && (timeline.kinds.is_empty() || !lane.calls.is_empty()) =>
        {
            Activity::Computing
        }
        Some(&call) if timeline.kind(call) != Kind::Gap => {
            let waits = &timeline.analysed().waits;
            let wait = waits.binary_search_by_key(&(lane.first + index as u32), |wait| wait.call).ok();
            match wait.is_some_and(|wait| moment < timeline.call(waits[wait].awaited).begin()) {
                true => Activity::Waiting(call.site()),
                false => Activity::Calling(call.site()),
            }
        }
        _ => Activity::Untraced,
    }
}

/// A moment in a stretch, chosen so as not to fall in step with the program. `draw` tells the stretches apart.
pub fn moment_in(begin: u64, length: u64, draw: u64) -> u64 {
    begin + ((u128::from(draw.wrapping_mul(0x9E37_79B9_7F4A_7C15)) * u128::from(length)) >> 64) as u64
}
