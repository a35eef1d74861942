//! Improves a placement by moving a rank to where one of its neighbours is, or beside that, in
//! exchange for a rank there. Early on it accepts small losses, to get out of local minima.

use super::machine::{Machine, Placement};
use crate::analysis::traffic::graph::Graph;
use crate::network::strides;

/// Tries for each rank, in a graph with few edges.
const SWEEPS: usize = 60;
const FEW_EDGES: usize = 12;
/// A larger job gets no more tries in all than one of this size, as they gain it about a percent.
const MOST_RANKS: usize = 10_000;
/// The first temperature, as a share of the mean edge's cost.
const WARMTH: f64 = 0.25;

/// The next place along a dimension of the machine.
fn beside(machine: &Machine, place: u32, random: &mut fastrand::Rng) -> u32 {
    let axis = if machine.rings.is_some() { random.usize(..machine.sizes.len()) } else { 0 };
    let size = machine.sizes[axis];
    let stride = strides(&machine.sizes).nth(axis).unwrap_or(1);
    let digit = place / stride % size;
    let step = if machine.rings.is_none() {
        random.u32(..size)
    } else if random.bool() {
        1
    } else {
        size - 1
    };
    place - digit * stride + (digit + step) % size * stride
}

pub fn anneal(graph: &Graph, machine: &Machine, mut placement: Placement) -> Placement {
    let mut random = fastrand::Rng::with_seed(1);
    let mut occupants = vec![Vec::new(); machine.nodes.len()];
    for rank in graph.vertices() {
        occupants[placement[rank as usize] as usize].push(rank);
    }
    let edges = graph.weights().len().max(1);
    let sweeps = (SWEEPS * FEW_EDGES * graph.size().min(MOST_RANKS) / edges).clamp(4, SWEEPS);
    let warmest = WARMTH * graph.weights().sum::<f64>() / edges as f64;
    for sweep in 0..sweeps {
        let temperature = warmest * (1.0 - 1.15 * sweep as f64 / sweeps as f64).max(0.0);
        for rank in graph.vertices().filter(|&rank| !graph.edges(rank).is_empty()) {
            let from = placement[rank as usize];
            let neighbour = graph.edges(rank)[random.usize(..graph.edges(rank).len())].0;
            let mut to = placement[neighbour as usize];
            if machine.capacities[to as usize] == 1 || random.u8(..8) == 0 {
                to = beside(machine, to, &mut random);
            }
            if to == from {
                continue;
            }
            let seat = random.usize(..machine.capacities[to as usize] as usize);
            let other = occupants[to as usize].get(seat).copied();
            // The edge between the two keeps its length.
            let change = |rank: u32, partner: Option<u32>, from, to| {
                let edges = graph
                    .edges(rank)
                    .iter()
                    .filter(|edge| Some(edge.0) != partner)
                    .map(|&(neighbour, weight)| (placement[neighbour as usize], weight));
                edges
                    .map(|(place, weight)| {
                        weight * (f64::from(machine.hops(to, place)) - f64::from(machine.hops(from, place)))
                    })
                    .sum::<f64>()
            };
            let loss = change(rank, other, from, to)
                + other.map_or(0.0, |other| change(other, Some(rank), to, from));
            if loss <= 0.0 || loss < 8.0 * temperature && loss < -temperature * random.f64().ln() {
                for (rank, from, to) in
                    std::iter::once((rank, from, to)).chain(other.map(|other| (other, to, from)))
                {
                    occupants[from as usize].retain(|&occupant| occupant != rank);
                    occupants[to as usize].push(rank);
                    placement[rank as usize] = to;
                }
            }
        }
    }
    placement
}
