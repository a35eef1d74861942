//! A square part of the matrix, with several ranks to a cell.

use super::all_pairs;
use crate::analysis::Scope;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Bytes,
    Messages,
    /// The average over a cell's bytes.
    Hops,
}

pub struct Heat {
    /// Cells on each side.
    pub side: usize,
    /// Ranks on each side of a cell.
    pub step: u32,
    /// Row by row, a row for each group of senders. `None` where nothing was sent.
    pub cells: Vec<Option<f64>>,
    pub greatest: f64,
}

impl Heat {
    /// A cell's rank among `levels` equal steps up to the greatest, from 1; 0 if nothing was sent.
    pub fn level(&self, row: usize, column: usize, levels: usize) -> usize {
        self.cells[row * self.side + column]
            .map_or(0, |value| ((value / self.greatest * levels as f64).ceil() as usize).clamp(1, levels))
    }
}

struct Sent {
    source: u32,
    destination: u32,
    bytes: f64,
    messages: Option<u64>,
    hops: Option<u32>,
}

/// The pairs of one job side by side, by sender, so that a heat map of many ranks takes only a moment.
pub struct Pairs(Vec<Sent>);

impl Pairs {
    pub fn of(scope: &Scope) -> Pairs {
        let sent = all_pairs(scope).map(|pair| Sent {
            source: pair.source.number,
            destination: pair.destination,
            bytes: pair.bytes as f64,
            messages: pair.messages,
            hops: pair.hops,
        });
        Pairs(sent.collect())
    }

    /// `span` ranks from the first sender and receiver in `corner`, in at most `most` cells a side.
    pub fn heat(&self, corner: (u32, u32), span: u32, most: usize, measure: Measure) -> Heat {
        let step = span.div_ceil(most.max(1) as u32).max(1);
        let side = span.div_ceil(step) as usize;
        let cell = |rank: u32, first: u32| {
            rank.checked_sub(first).filter(|&offset| offset < span).map(|offset| (offset / step) as usize)
        };
        let mut sums: Vec<Option<(f64, f64)>> = vec![None; side * side];
        let from_corner = &self.0[self.0.partition_point(|pair| pair.source < corner.0)..];
        for (row, pair) in from_corner.iter().map_while(|pair| Some((cell(pair.source, corner.0)?, pair))) {
            let value = match measure {
                Measure::Bytes => Some(pair.bytes),
                Measure::Messages => pair.messages.map(|messages| messages as f64),
                Measure::Hops => {
                    pair.hops.filter(|_| pair.bytes > 0.0).map(|hops| f64::from(hops) * pair.bytes)
                }
            };
            if let Some((column, value)) = cell(pair.destination, corner.1).zip(value) {
                let sum = sums[row * side + column].get_or_insert_default();
                *sum = (sum.0 + value, sum.1 + pair.bytes);
            }
        }
        let cells: Vec<_> = sums
            .into_iter()
            .map(|sum| sum.map(|(value, bytes)| if measure == Measure::Hops { value / bytes } else { value }))
            .collect();
        Heat { side, step, greatest: cells.iter().flatten().copied().fold(0.0, f64::max), cells }
    }
}
