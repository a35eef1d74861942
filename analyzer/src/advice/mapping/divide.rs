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
    /// Twice the middle of each domain, with as many coordinates to each as the machine has.
    centres: Vec<u32>,
    /// By rank: its domain, and its number in the problem being built.
    homes: Vec<u32>,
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
    fn add_domain(&mut self, domain: Domain) {
        self.centres.extend(domain.bounds.iter().map(|(least, greatest)| least + greatest));
        self.domains.push(domain);
    }

    /// Twice the distance between two domains' middles along one axis of a grid, whose ring is that long.
    #[inline]
    fn twice_apart(&self, a: usize, b: usize, (axis, ring): (usize, u32)) -> i64 {
        let centre = |domain: usize| self.centres[domain * self.machine.width + axis];
        let apart = i64::from(centre(a).abs_diff(centre(b)));
        if self.wraps { apart.min(2 * i64::from(ring) - apart) } else { apart }
    }

    /// The axes on which the domain `low` and the one after it lie apart, each with its ring. Mostly there is one.
    fn parting_axes(&self, low: usize) -> Vec<(usize, u32)> {
        let axes = self.machine.rings.iter().flatten().copied().enumerate();
        axes.filter(|&axis| self.twice_apart(low, low + 1, axis) > 0).collect()
    }

    /// How much further `home` is from the domain after `low` than from `low`.
    #[inline]
    fn further(&self, low: usize, home: usize, axes: &[(usize, u32)]) -> f64 {
        if self.machine.rings.is_none() {
            let hops = |domain: usize| {
                self.machine.hops(self.domains[domain].places[0], self.domains[home].places[0])
            };
            return f64::from(hops(low + 1)) - f64::from(hops(low));
        }
        let twice = axes
            .iter()
            .map(|&axis| self.twice_apart(low + 1, home, axis) - self.twice_apart(low, home, axis));
        twice.sum::<i64>() as f64 / 2.0
    }

    /// The split of `ranks` between the domain `low` and the one after it. They are all in `low` until `assign`.
    fn problem(&mut self, ranks: &[u32], low: usize) -> Problem {
        for (number, &rank) in (0..).zip(ranks) {
            self.numbers[rank as usize] = number;
            self.homes[rank as usize] = low as u32;
        }
        let axes = self.parting_axes(low);
        let across = self.further(low, low, &axes);
        let mut graph = Graph::default();
        let mut pulls = Vec::new();
        for &rank in ranks {
            let mut pull = 0.0;
            graph.push(self.graph.edges(rank).iter().filter_map(|&(other, weight)| {
                let home = self.homes[other as usize] as usize;
                if home == low {
                    return Some((self.numbers[other as usize], weight * across));
                }
                pull += weight * self.further(low, home, &axes);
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
            self.homes[rank as usize] = low as u32 + u32::from(high);
        }
    }

    /// Splits every domain that has ranks and can be split. Returns false if none could.
    fn level(&mut self) -> bool {
        let first_new = self.domains.len();
        let mut waiting: Vec<Vec<u32>> = vec![Vec::new(); first_new];
        for rank in self.graph.vertices() {
            waiting[self.homes[rank as usize] as usize].push(rank);
        }
        // The part with most ties to those already split goes next, so that their choices agree.
        let mut ties = vec![0u32; first_new];
        let mut queue: BinaryHeap<_> =
            waiting.iter().positions(|ranks| !ranks.is_empty()).map(|domain| (0, domain)).collect();
        let mut split = Vec::new();
        // The queue keeps a domain's earlier entries, which are most of it by the end.
        let mut left = queue.len();
        while left > 0
            && let Some((_, domain)) = queue.pop()
        {
            let ranks = std::mem::take(&mut waiting[domain]);
            if ranks.is_empty() {
                continue;
            }
            left -= 1;
            let Some(halves) = self.domains[domain].halves(self.machine) else { continue };
            let low = self.domains.len();
            self.domains[domain].places.truncate(1);
            for half in halves {
                self.add_domain(half);
            }
            let problem = self.problem(&ranks, low);
            let sides = bisect::bisect(&problem, &mut self.random);
            self.assign(&ranks, low, &sides);
            let homes = ranks
                .iter()
                .flat_map(|&rank| self.graph.neighbours(rank))
                .map(|other| self.homes[other as usize] as usize);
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
        domains: Vec::new(),
        centres: Vec::new(),
        homes: vec![0; graph.size()],
        numbers: vec![0; graph.size()],
        random: fastrand::Rng::with_seed(attempt),
    };
    divider.add_domain(Domain::new(machine, (0..machine.nodes.len() as u32).collect()));
    while divider.level() {}
    divider.homes.iter().map(|&home| divider.domains[home as usize].places[0]).collect()
}
