//! Slows down the ranks that would wait anyway, and says what energy that saves.

use itertools::Itertools;

use super::player::Replay;
use super::{Fit, Machine, Replayer};

/// A run that is longer by no more than this share counts as no longer.
const TOLERANCE: f64 = 0.01;
const HALVINGS: usize = 6;
/// The voltage falls in a straight line with the frequency, to this share of the highest at none.
const LEAST_VOLTAGE: f64 = 0.5;

pub struct Processor {
    /// In hertz. The trace is taken to be from the highest.
    pub frequencies: Vec<f64>,
    /// The share of a burst's time that follows the frequency. The rest waits for memory.
    pub beta: f64,
    /// The share of the power at the highest frequency that does not fall with it.
    pub static_share: f64,
}

impl Processor {
    fn highest(&self) -> f64 {
        self.frequencies.iter().copied().fold(0.0, f64::max)
    }

    fn slowdown(&self, frequency: f64) -> f64 {
        self.beta * (self.highest() / frequency - 1.0) + 1.0
    }

    /// As a share of that at the highest frequency. A rank that waits in MPI spins, and so takes as much.
    fn power(&self, frequency: f64) -> f64 {
        let relative = frequency / self.highest();
        let voltage = LEAST_VOLTAGE + (1.0 - LEAST_VOLTAGE) * relative;
        self.static_share + (1.0 - self.static_share) * relative * voltage * voltage
    }

    fn lowest_within(&self, slowdown: f64) -> f64 {
        let slow_enough =
            self.frequencies.iter().copied().filter(|&frequency| self.slowdown(frequency) <= slowdown);
        slow_enough.fold(self.highest(), f64::min)
    }
}

pub struct Plan {
    pub fit: Fit,
    /// By rank.
    pub frequencies: Vec<f64>,
    /// With all ranks at the highest frequency, and with these.
    pub before: u64,
    pub predicted: u64,
    /// A share of the processors' energy before.
    pub energy_saved: f64,
}

/// Each rank may slow down until it computes for as long as the busiest. Where the imbalance moves, that lengthens the
/// run, and they then get only a part of that room.
pub fn plan(replayer: &Replayer, machine: Machine, processor: &Processor) -> Plan {
    let main = replayer.timeline.lanes.iter().filter(|lane| lane.is_main);
    let useful = main.map(|lane| lane.useful().max(1) as f64).collect_vec();
    let busiest = useful.iter().copied().fold(0.0, f64::max);
    let play = |frequencies: Vec<f64>| {
        let slowdowns = frequencies.iter().map(|&frequency| processor.slowdown(frequency)).collect_vec();
        let mut replay = Replay::new(replayer.timeline, machine, &replayer.costs);
        replay.slowdowns = &slowdowns;
        (replay.play(&replayer.steps), frequencies)
    };
    let with_room = |part: f64| {
        let room = |useful: &f64| 1.0 + part * (busiest * (1.0 + TOLERANCE) / useful - 1.0);
        play(useful.iter().map(|useful| processor.lowest_within(room(useful))).collect())
    };
    let mut best = play(vec![processor.highest(); useful.len()]);
    let before = best.0;
    let (mut fits, mut too_much) = (0.0, 2.0);
    for _ in 0..HALVINGS {
        let part = (fits + too_much) / 2.0;
        let tried = with_room(part);
        if tried.0 as f64 > before as f64 * (1.0 + TOLERANCE) {
            too_much = part;
            continue;
        }
        (best, fits) = (tried, part);
        if part == 1.0 {
            break;
        }
    }
    let (predicted, frequencies) = best;
    let power =
        frequencies.iter().map(|&frequency| processor.power(frequency)).sum::<f64>() / useful.len() as f64;
    Plan {
        fit: replayer.fit,
        frequencies,
        before,
        predicted,
        energy_saved: 1.0 - power * predicted as f64 / before.max(1) as f64,
    }
}
