//! Lays a stencil out in the machine's own dimensions.
//!
//! The machine has a dimension for each of its sizes, and one more inside a node. Each axis of the
//! stencil is factored over those, and snakes through its factors, so that a step along the axis
//! changes one digit by one. A ring of 64 becomes 16 × 4: along a row of 16, up one, and back. Every
//! factoring that fits is tried.

use itertools::Itertools;

use super::machine::{Machine, Placement};
use crate::analysis::traffic::graph::Graph;
use crate::analysis::traffic::stencil::{Axis, join_pairs, stencil};
use crate::network::strides;

/// The search ends after it has looked at this many steps along axes.
const EFFORT: u64 = 20_000_000;

/// An axis's factors, fastest first, each with what one step of it adds to a place.
type Digits = Vec<(u32, u32)>;

fn offset(mut coordinate: u32, digits: &Digits) -> u32 {
    let offsets = digits.iter().map(|&(size, stride)| {
        let digit = coordinate % size;
        coordinate /= size;
        stride * if coordinate % 2 == 1 { size - 1 - digit } else { digit }
    });
    offsets.sum()
}

struct Search<'a> {
    machine: &'a Machine<'a>,
    axes: &'a [Axis],
    /// By dimension of the machine: its size, the stride of its next factor, and the product of its factors so far.
    room: Vec<(u32, u32, u32)>,
    chosen: Vec<Digits>,
    best: Option<(f64, Vec<Digits>)>,
    effort: u64,
}

impl Search<'_> {
    /// Factors what is `left` of the latest axis over the dimensions from `dimension` on.
    fn factor(&mut self, mut digits: Digits, left: u32, dimension: usize, cost: f64) {
        if self.effort > EFFORT || self.best.as_ref().is_some_and(|best| cost >= best.0) {
            return;
        }
        self.effort += 1;
        if left == 1 {
            digits.sort_by_key(|&(size, stride)| (self.machine.hops(0, stride), std::cmp::Reverse(size)));
            return self.next_axis(digits, cost);
        }
        let Some(&(size, stride, used)) = self.room.get(dimension) else { return };
        for factor in (1..=left.min(size / used)).rev().filter(|&factor| left.is_multiple_of(factor)) {
            self.room[dimension] = (size, stride * factor, used * factor);
            let digit = (factor > 1).then_some((factor, stride));
            self.factor(digits.iter().copied().chain(digit).collect(), left / factor, dimension + 1, cost);
        }
        self.room[dimension] = (size, stride, used);
    }

    fn next_axis(&mut self, digits: Digits, cost: f64) {
        let axis = &self.axes[self.chosen.len()];
        self.effort += u64::from(axis.size);
        let places =
            (0..axis.size).chain(axis.periodic.then_some(0)).map(|coordinate| offset(coordinate, &digits));
        let hops: f64 = places.tuple_windows().map(|(a, b)| f64::from(self.machine.hops(a, b))).sum();
        let cost = cost + hops * axis.weight / f64::from(axis.size);
        self.chosen.push(digits);
        match self.axes.get(self.chosen.len()) {
            Some(next) => self.factor(Vec::new(), next.size, 0, cost),
            None if self.best.as_ref().is_none_or(|best| cost < best.0) => {
                self.best = Some((cost, self.chosen.clone()))
            }
            None => {}
        }
        self.chosen.pop();
    }
}

/// `None` if the graph is no stencil, or no factoring fits.
pub fn fold(graph: &Graph, machine: &Machine) -> Option<Placement> {
    let axes = join_pairs(stencil(graph)?, 0);
    // The heaviest axis chooses first, and so gets the shortest strides.
    let axes = axes.into_iter().sorted_by(|a, b| b.weight.total_cmp(&a.weight)).collect_vec();
    let inside = (*machine.capacities.iter().min()?, 0, 1);
    let room = std::iter::once(inside)
        .chain(machine.sizes.iter().zip(strides(&machine.sizes)).map(|(&size, stride)| (size, stride, 1)));
    let mut search =
        Search { machine, axes: &axes, room: room.collect(), chosen: Vec::new(), best: None, effort: 0 };
    search.factor(Vec::new(), axes[0].size, 0, 0.0);
    let (_, chosen) = search.best?;
    let place =
        |rank| axes.iter().zip(&chosen).map(|(axis, digits)| offset(axis.coordinates[rank], digits)).sum();
    Some((0..graph.size()).map(place).collect())
}
