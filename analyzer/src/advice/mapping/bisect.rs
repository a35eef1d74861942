//! Splits a graph in two: coarsened by joining the ends of heavy edges, split while it is small, and
//! refined at each level on the way back by Fiduccia and Mattheyses' moves.

use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

use crate::analysis::traffic::graph::Graph;

/// Coarsening stops at this many vertices.
const SMALL: usize = 24;

/// A split costs the weight of the edges that it cuts, plus the pulls of its high side.
pub struct Problem {
    pub graph: Graph,
    pub pulls: Vec<f64>,
    pub sizes: Vec<u32>,
    /// The total size that the high side may have.
    pub allowed: RangeInclusive<u32>,
}

/// For each vertex, whether it is on the high side.
type Sides = Vec<bool>;

/// How far the sizes are from being allowed, then the cost.
type Score = (u32, f64);

impl Problem {
    /// Also returns each vertex's coarse one.
    fn coarsened(&self, random: &mut fastrand::Rng) -> (Problem, Vec<u32>) {
        const NONE: u32 = u32::MAX;
        let largest = (self.sizes.iter().sum::<u32>() / 12).max(2);
        let (mut order, mut coarse, mut members): (Vec<u32>, _, _) =
            (self.graph.vertices().collect(), vec![NONE; self.graph.size()], Vec::new());
        for near in order.chunks_mut(64) {
            random.shuffle(near);
        }
        for vertex in order {
            if coarse[vertex as usize] == NONE {
                let size = |other: u32| self.sizes[other as usize];
                let free =
                    self.graph.edges(vertex).iter().filter(|edge| {
                        coarse[edge.0 as usize] == NONE && size(edge.0) + size(vertex) <= largest
                    });
                let mate = free
                    .map(|&(other, weight)| (other, weight * weight / f64::from(size(other))))
                    .max_by(|a, b| a.1.total_cmp(&b.1))
                    .map(|edge| edge.0);
                for member in std::iter::once(vertex).chain(mate) {
                    coarse[member as usize] = members.len() as u32;
                }
                members.push((vertex, mate));
            }
        }
        let mut problem = Problem {
            graph: Graph::default(),
            pulls: Vec::new(),
            sizes: Vec::new(),
            allowed: self.allowed.clone(),
        };
        let mut weights = vec![0.0; members.len()];
        let mut touched = Vec::new();
        for (own, &(first, mate)) in (0..).zip(&members) {
            let both = || std::iter::once(first).chain(mate);
            for &(other, weight) in both()
                .flat_map(|member| self.graph.edges(member))
                .filter(|edge| coarse[edge.0 as usize] != own)
            {
                let other = coarse[other as usize];
                touched.extend((weights[other as usize] == 0.0).then_some(other));
                weights[other as usize] += weight;
            }
            problem
                .graph
                .push(touched.drain(..).map(|other| (other, std::mem::take(&mut weights[other as usize]))));
            problem.pulls.push(both().map(|member| self.pulls[member as usize]).sum());
            problem.sizes.push(both().map(|member| self.sizes[member as usize]).sum());
        }
        (problem, coarse)
    }
}

struct Refiner<'a> {
    problem: &'a Problem,
    sides: &'a mut Sides,
    /// What moving each vertex would save.
    gains: Vec<f64>,
    high: u32,
    cost: f64,
    /// A coarse split may miss its sizes by this much.
    slack: u32,
}

/// Orders floating-point numbers as integers.
fn key(gain: f64) -> i64 {
    let bits = gain.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl<'a> Refiner<'a> {
    fn new(problem: &'a Problem, sides: &'a mut Sides) -> Refiner<'a> {
        let mut high = 0;
        let mut cost = 0.0;
        let gains = problem.graph.vertices().map(|vertex| {
            let side = sides[vertex as usize];
            let pull = problem.pulls[vertex as usize];
            let mut cut = 0.0;
            let mut kept = 0.0;
            for &(other, weight) in problem.graph.edges(vertex).iter() {
                *(if sides[other as usize] == side { &mut kept } else { &mut cut }) += weight;
            }
            if side {
                high += problem.sizes[vertex as usize];
                cost += cut + pull;
            }
            cut - kept + if side { pull } else { -pull }
        });
        let gains = gains.collect();
        Refiner {
            problem,
            sides,
            gains,
            high,
            cost,
            slack: problem.sizes.iter().max().map_or(0, |largest| largest - 1),
        }
    }

    fn excess(&self, high: u32) -> u32 {
        let allowed = &self.problem.allowed;
        (allowed.start().saturating_sub(high) + high.saturating_sub(*allowed.end()))
            .saturating_sub(self.slack)
    }

    fn score(&self) -> Score {
        (self.excess(self.high), self.cost)
    }

    fn high_after(&self, vertex: u32) -> u32 {
        let size = self.problem.sizes[vertex as usize];
        if self.sides[vertex as usize] { self.high - size } else { self.high + size }
    }

    fn flip(&mut self, vertex: u32) {
        let at = vertex as usize;
        self.high = self.high_after(vertex);
        self.cost -= self.gains[at];
        self.sides[at] = !self.sides[at];
        self.gains[at] = -self.gains[at];
        for &(other, weight) in self.problem.graph.edges(vertex) {
            self.gains[other as usize] +=
                if self.sides[other as usize] == self.sides[at] { -2.0 * weight } else { 2.0 * weight };
        }
    }

    /// Moves each vertex at most once, the best first, and keeps the moves up to the best score.
    /// Returns whether that is better than before.
    fn pass(&mut self) -> bool {
        let graph = &self.problem.graph;
        let patience = (graph.size() / 4).clamp(4, 100);
        // The sizes may stray by this much on the way.
        let stray = 1 + self.slack + (graph.size() as u32 / 50).min(8);
        let entries = |high: bool| {
            graph
                .vertices()
                .filter(|&vertex| self.sides[vertex as usize] == high)
                .map(|vertex| (key(self.gains[vertex as usize]), 0, vertex))
                .collect()
        };
        let mut queues: [BinaryHeap<(i64, u32, u32)>; 2] = [false, true].map(entries);
        let mut moved = vec![false; graph.size()];
        let mut moves = Vec::new();
        let mut best = self.score();
        let mut kept = 0;
        while moves.len() < kept + patience {
            for queue in &mut queues {
                while queue.peek().is_some_and(|&(gain, _, vertex)| {
                    moved[vertex as usize] || gain != key(self.gains[vertex as usize])
                }) {
                    queue.pop();
                }
            }
            let limit = stray.max(self.excess(self.high).saturating_sub(1));
            let tops = queues
                .iter()
                .filter_map(BinaryHeap::peek)
                .filter(|top| self.excess(self.high_after(top.2)) <= limit);
            let Some(&(_, _, vertex)) = tops.max() else { break };
            self.flip(vertex);
            moved[vertex as usize] = true;
            moves.push(vertex);
            // Among equal gains the latest goes first, which keeps the moves together.
            for other in graph.neighbours(vertex).filter(|&other| !moved[other as usize]) {
                queues[usize::from(self.sides[other as usize])].push((
                    key(self.gains[other as usize]),
                    moves.len() as u32,
                    other,
                ));
            }
            if self.score() < (best.0, best.1 - 1e-9 * best.1.abs()) {
                best = self.score();
                kept = moves.len();
            }
        }
        for &vertex in moves[kept..].iter() {
            self.flip(vertex);
        }
        kept > 0
    }
}

fn refine(problem: &Problem, sides: &mut Sides) -> Score {
    const PASSES: usize = 4;
    let mut refiner = Refiner::new(problem, sides);
    for _ in 0..PASSES {
        if !refiner.pass() {
            break;
        }
    }
    refiner.score()
}

fn best_of(tries: impl Iterator<Item = (Score, Sides)>) -> (Score, Sides) {
    tries.reduce(|best, next| if next.0 < best.0 { next } else { best }).expect("there is a try")
}

/// `tries` coarsenings are tried from the first level that is small enough for that to be cheap.
fn multilevel(
    problem: &Problem,
    tries: usize,
    small_enough: usize,
    random: &mut fastrand::Rng,
) -> (Score, Sides) {
    let size = problem.graph.size();
    if tries > 1 && size <= small_enough && size > SMALL {
        return best_of((0..tries).map(|_| multilevel(problem, 1, 0, random)));
    }
    let coarser = (size > SMALL)
        .then(|| problem.coarsened(random))
        .filter(|(coarser, _)| coarser.graph.size() < size * 9 / 10);
    let Some((coarser, coarse)) = coarser else {
        // One side grows from a seed, as the refinement evens out the sizes.
        let grown = (0..(size / 4).clamp(2, 4)).map(|attempt| {
            let seed = random.usize(..size);
            let high = attempt % 2 == 0;
            let mut sides = (0..size).map(|vertex| (vertex == seed) == high).collect();
            (refine(problem, &mut sides), sides)
        });
        return best_of(grown);
    };
    let (_, rough) = multilevel(&coarser, tries, small_enough, random);
    let mut sides = coarse.iter().map(|&vertex| rough[vertex as usize]).collect();
    (refine(problem, &mut sides), sides)
}

pub fn bisect(problem: &Problem, random: &mut fastrand::Rng) -> Sides {
    const TRIES: usize = 3;
    multilevel(problem, TRIES, problem.graph.size() / 4, random).1
}

/// Improves a split after the pulls have changed, which may mean turning it round.
pub fn reconsider(problem: &Problem, sides: &mut Sides) {
    let mut turned = sides.iter().map(|side| !side).collect();
    if Refiner::new(problem, &mut turned).score() < Refiner::new(problem, sides).score() {
        *sides = turned;
    }
    refine(problem, sides);
}
