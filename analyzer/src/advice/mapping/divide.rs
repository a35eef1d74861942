//! Halves the machine and the job together, level by level, until each part is one node.
//! A rank is drawn to the half that lies nearer to its neighbours in other parts.

use std::collections::BinaryHeap;

use itertools::Itertools;

use super::bisect::{self, Problem};
use super::machine::{Machine, Placement};
use crate::analysis::traffic::graph::Graph;

/// A part of the machine.
struct Domain {
    places: Vec<u32>,
    capacity: u32,
    /// The least and the greatest of each coordinate.
    bounds: Vec<(u32, u32)>,
}

struct Divider<'a> {
    graph: &'a Graph,
    machine: &'a Machine<'a>,
    /// Taking a torus for a mesh breaks the ties between its two ways round.
    wraps: bool,
    domains: Vec<Domain>,
    /// By rank: its domain, and its number in the problem being built.
    homes: Vec<usize>,
    numbers: Vec<u32>,
    random: fastrand::Rng,
}

impl Domain {
    fn new(machine: &Machine, places: Vec<u32>) -> Domain {
        let bound = |axis| {
            places
                .iter()
                .map(|&place| machine.coordinates(place)[axis])
                .minmax()
                .into_option()
                .unwrap_or_default()
        };
        Domain {
            capacity: places.iter().map(|&place| machine.capacities[place as usize]).sum(),
            bounds: (0..machine.width).map(bound).collect(),
            places,
        }
    }

    /// Across the longest side of a grid, or between the highest switches.
    fn halves(&self, machine: &Machine) -> Option<[Domain; 2]> {
        let mut varying = (0..machine.width).filter(|&axis| self.bounds[axis].0 < self.bounds[axis].1);
        let axis = if machine.rings.is_some() {
            varying.max_by_key(|&axis| self.bounds[axis].1 - self.bounds[axis].0)
        } else {
            varying.next()
        }?;
        let key = |&place: &u32| machine.coordinates(place)[axis];
        let mut low = self.places.iter().copied().sorted_by_key(key).collect_vec();
        let cut = (1..low.len())
            .filter(|&at| key(&low[at - 1]) != key(&low[at]))
            .min_by_key(|&at| (2 * at).abs_diff(low.len()))?;
        let high = low.split_off(cut);
        Some([low, high].map(|places| Domain::new(machine, places)))
    }
}

impl Divider<'_> {
    fn distance(&self, a: usize, b: usize) -> f64 {
        let a = &self.domains[a];
        let b = &self.domains[b];
        let Some(rings) = &self.machine.rings else {
            return self.machine.hops(a.places[0], b.places[0]).into();
        };
        let apart = itertools::izip!(&a.bounds, &b.bounds, rings).map(|(a, b, &ring)| {
            let apart = f64::from((a.0 + a.1).abs_diff(b.0 + b.1)) / 2.0;
            if self.wraps { apart.min(f64::from(ring) - apart) } else { apart }
        });
        apart.sum()
    }

    /// The split of `ranks` between the domain `low` and the one after it.
    fn problem(&mut self, ranks: &[u32], low: usize) -> Problem {
        for (number, &rank) in (0..).zip(ranks) {
            self.numbers[rank as usize] = number;
        }
        let across = self.distance(low, low + 1);
        let mut graph = Graph::default();
        let mut pulls = Vec::new();
        for &rank in ranks {
            let mut pull = 0.0;
            graph.push(self.graph.edges(rank).iter().filter_map(|&(other, weight)| {
                let number = self.numbers[other as usize];
                if ranks.get(number as usize) == Some(&other) {
                    return Some((number, weight * across));
                }
                let home = self.homes[other as usize];
                pull += weight * (self.distance(low + 1, home) - self.distance(low, home));
                None
            }));
            pulls.push(pull);
        }
        let count = ranks.len() as u32;
        let capacity = |domain: usize| self.domains[domain].capacity;
        Problem {
            graph,
            pulls,
            sizes: vec![1; ranks.len()],
            allowed: count.saturating_sub(capacity(low))..=count.min(capacity(low + 1)),
        }
    }

    fn assign(&mut self, ranks: &[u32], low: usize, sides: &[bool]) {
        for (&rank, &high) in ranks.iter().zip(sides) {
            self.homes[rank as usize] = low + usize::from(high);
        }
    }

    /// Splits every domain that has ranks and can be split. Returns false if none could.
    fn level(&mut self) -> bool {
        let first_new = self.domains.len();
        let mut waiting: Vec<Vec<u32>> = vec![Vec::new(); first_new];
        for rank in self.graph.vertices() {
            waiting[self.homes[rank as usize]].push(rank);
        }
        // The part with most ties to those already split goes next, so that their choices agree.
        let mut ties = vec![0u32; first_new];
        let mut queue: BinaryHeap<_> =
            waiting.iter().positions(|ranks| !ranks.is_empty()).map(|domain| (0, domain)).collect();
        let mut split = Vec::new();
        while let Some((_, domain)) = queue.pop() {
            let ranks = std::mem::take(&mut waiting[domain]);
            let Some(halves) =
                (!ranks.is_empty()).then(|| self.domains[domain].halves(self.machine)).flatten()
            else {
                continue;
            };
            let low = self.domains.len();
            self.domains[domain].places.truncate(1);
            self.domains.extend(halves);
            let problem = self.problem(&ranks, low);
            let sides = bisect::bisect(&problem, &mut self.random);
            self.assign(&ranks, low, &sides);
            let homes = ranks
                .iter()
                .flat_map(|&rank| self.graph.neighbours(rank))
                .map(|other| self.homes[other as usize]);
            for (count, home) in homes.filter(|&home| home < first_new).sorted_unstable().dedup_with_count() {
                ties[home] += count as u32;
                queue.push((ties[home], home));
            }
            split.push((ranks, low, sides));
        }
        // Those that went first now see where their neighbours have gone.
        for (ranks, low, sides) in split.iter_mut().filter(|_| self.machine.rings.is_some()) {
            let problem = self.problem(ranks, *low);
            bisect::reconsider(&problem, sides);
            self.assign(ranks, *low, sides);
        }
        !split.is_empty()
    }
}

pub fn divide(graph: &Graph, machine: &Machine, attempt: u64) -> Placement {
    let mut divider = Divider {
        graph,
        machine,
        wraps: attempt == 0,
        domains: vec![Domain::new(machine, (0..machine.nodes.len() as u32).collect())],
        homes: vec![0; graph.size()],
        numbers: vec![0; graph.size()],
        random: fastrand::Rng::with_seed(attempt),
    };
    while divider.level() {}
    divider.homes.iter().map(|&home| divider.domains[home].places[0]).collect()
}
