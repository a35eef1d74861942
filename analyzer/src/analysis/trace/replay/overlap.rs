//! Each message goes in equal chunks, which are made over the burst before it and used over the burst after it.
//!
//! The receiver then computes while the later chunks travel. It is as if it began its burst at one moment, which is
//! set either by the first chunk or by the last, and that moment stands for the message's arrival.
//!
//! Take 4 chunks that travel for 2 s each, bursts of 4 s on both sides, and a send at 4 s. The chunks are ready at
//! 1, 2, 3 and 4 s, and arrive at 3, 5, 7 and 9. The last is needed 3 s into the burst, which so begins at 6 and not at 12.

use rankscope_format::events::SHORTEST_BURST;

use super::machine::Machine;
use crate::model::timeline::{Call, Kind, Timeline};

const CHUNKS: f64 = 16.0;

/// By message, the nanoseconds of the sender's burst before it and of the receiver's after it.
pub struct Overlap(Vec<[f32; 2]>);

/// For each call, the nearest burst on the side that `calls` come from. Each comes with the computation on that side of it.
/// No data is carried past a collective.
fn nearest_bursts(
    timeline: &Timeline,
    calls: impl Iterator<Item = (Call, u64)>,
) -> impl Iterator<Item = f32> {
    calls.scan(0, |burst, (call, beside)| {
        let nearest = if beside >= SHORTEST_BURST { beside } else { *burst };
        *burst = if matches!(timeline.kind(call), Kind::Transfer(_) | Kind::Local | Kind::Other) {
            nearest
        } else {
            0
        };
        Some(nearest as f32)
    })
}

impl Overlap {
    pub fn of(timeline: &Timeline) -> Overlap {
        let mut before = Vec::new();
        let mut after = Vec::new();
        for lane in &timeline.lanes {
            let calls = || lane.calls.iter().copied().enumerate();
            before.extend(nearest_bursts(
                timeline,
                calls().map(|(place, call)| (call, lane.gap_before(place))),
            ));
            after.extend(nearest_bursts(
                timeline,
                calls().rev().map(|(place, call)| (call, lane.gap_before(place + 1))),
            ));
            after[lane.first as usize..].reverse();
        }
        Overlap(
            timeline
                .messages
                .iter()
                .map(|message| [before[message.send as usize], after[message.received as usize]])
                .collect(),
        )
    }

    /// `sent` is the end of the sender's burst.
    pub fn arrival(&self, message: u32, sent: u64, bytes: u64, machine: &Machine) -> u64 {
        let [before, after] = self.0[message as usize].map(|burst| f64::from(burst) / machine.speed);
        let all_but_one = (CHUNKS - 1.0) / CHUNKS;
        let chunk = bytes as f64 / CHUNKS * 1e9 / machine.bandwidth;
        let first_ready = sent as f64 - all_but_one * before;
        let last_left = (sent as f64 + chunk).max(first_ready + CHUNKS * chunk);
        (machine.latency + (first_ready + chunk).max(last_left - all_but_one * after) + 0.5) as u64
    }
}
