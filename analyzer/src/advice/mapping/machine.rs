//! The nodes that a mapping may use. A place is an index into them.

use itertools::Itertools;

use crate::analysis::traffic::graph::Graph;
use crate::network::{Network, Node, Topology, digits, strides};

/// Each rank's place.
pub type Placement = Vec<u32>;

pub struct Machine<'a> {
    pub topology: &'a Topology,
    /// Sorted.
    pub nodes: Vec<Node>,
    pub capacities: Vec<u32>,
    /// The radix of the places, where they fill a box.
    pub sizes: Vec<u32>,
    /// `None` if the present placement uses other nodes.
    pub present: Option<Placement>,
    /// `width` for each place. In a switched network they run from the top level down.
    coordinates: Vec<u32>,
    pub width: usize,
    /// For a grid: the length of each ring, which is endless in a mesh.
    pub rings: Option<Vec<u32>>,
}

/// A box at the origin with room for `needed` nodes: as near a cube as may be in a grid, and else
/// with the lowest levels full.
fn corner(topology: &Topology, sizes: &[u32], needed: u32) -> Vec<u32> {
    let mut sides = vec![1; sizes.len()];
    let is_grid = matches!(topology, Topology::Grid { .. });
    while sides.iter().product::<u32>() < needed {
        let growing = (0..sizes.len())
            .filter(|&axis| sides[axis] < sizes[axis])
            .min_by_key(|&axis| if is_grid { sides[axis] } else { 0 });
        let Some(axis) = growing else { break };
        sides[axis] += 1;
    }
    sides
}

impl<'a> Machine<'a> {
    pub fn new(network: &'a Network) -> Option<Machine<'a>> {
        /// A topology up to this many times the job's size is used whole.
        const SPARE: u32 = 8;
        let topology = &network.topology;
        let present = network.nodes.iter().copied().collect::<Option<Vec<Node>>>()?;
        let (places, sizes): (Vec<(Node, u32)>, _) = match network.capacity {
            None => {
                let places = present
                    .iter()
                    .sorted()
                    .dedup_with_count()
                    .map(|(ranks, &node)| (node, ranks as u32))
                    .collect_vec();
                let whole = topology.sizes().filter(|_| topology.nodes() == Some(places.len() as u32));
                (places, whole.map(<[u32]>::to_vec))
            }
            Some(capacity) => {
                let needed = (present.len() as u32).div_ceil(capacity);
                let capacity = capacity.min(present.len() as u32);
                match topology.sizes() {
                    Some(sizes) => {
                        let sides = corner(topology, sizes, needed * SPARE);
                        let node = |place| {
                            Node(
                                digits(place, &sides)
                                    .zip(strides(sizes))
                                    .map(|(digit, stride)| digit * stride)
                                    .sum(),
                            )
                        };
                        (
                            (0..sides.iter().product()).map(|place| (node(place), capacity)).collect(),
                            Some(sides),
                        )
                    }
                    None => {
                        let all = || (0..topology.nodes().unwrap_or(needed)).map(Node).collect();
                        let usable = network
                            .allocation
                            .clone()
                            .unwrap_or_else(all)
                            .into_iter()
                            .sorted()
                            .filter(|&node| topology.connected(node, present[0]));
                        (usable.map(|node| (node, capacity)).collect(), None)
                    }
                }
            }
        };
        let (nodes, capacities): (Vec<Node>, Vec<u32>) = places.into_iter().unzip();
        let rings = match topology {
            Topology::Grid { sizes, wraps } => {
                Some(sizes.iter().map(|&size| if *wraps { size } else { u32::MAX }).collect())
            }
            _ => None,
        };
        let rows = nodes.iter().map(|&node| topology.coordinates(node)).collect_vec();
        let width = rows.iter().map(Vec::len).max()?;
        let padded = rows.into_iter().flat_map(|mut row| {
            if rings.is_none() {
                row.reverse();
            }
            row.resize(width, 0);
            row
        });
        Some(Machine {
            present: present
                .iter()
                .map(|node| nodes.binary_search(node).ok().map(|place| place as u32))
                .collect(),
            sizes: sizes.unwrap_or_else(|| vec![nodes.len() as u32]),
            coordinates: padded.collect(),
            topology,
            nodes,
            capacities,
            width,
            rings,
        })
    }

    #[inline]
    pub fn coordinates(&self, place: u32) -> &[u32] {
        &self.coordinates[place as usize * self.width..][..self.width]
    }

    /// As `Topology::hops`, without its divisions.
    #[inline]
    pub fn hops(&self, from: u32, to: u32) -> u32 {
        let pairs = self.coordinates(from).iter().zip(self.coordinates(to));
        match (&self.rings, self.topology) {
            (Some(rings), _) => {
                pairs.zip(rings).map(|((&a, &b), &ring)| a.abs_diff(b).min(ring - a.abs_diff(b))).sum()
            }
            (_, Topology::FatTree(_)) => 2 * pairs.skip_while(|(a, b)| a == b).count() as u32,
            _ => self.topology.hops(self.nodes[from as usize], self.nodes[to as usize]),
        }
    }

    /// Twice the hop-bytes.
    pub fn cost(&self, graph: &Graph, placement: &Placement) -> f64 {
        let edges = graph
            .vertices()
            .flat_map(|rank| graph.edges(rank).iter().map(move |&(other, weight)| (rank, other, weight)));
        edges
            .map(|(rank, other, weight)| {
                weight * f64::from(self.hops(placement[rank as usize], placement[other as usize]))
            })
            .sum()
    }

    /// No placement costs less.
    pub fn least_cost(&self, graph: &Graph) -> f64 {
        if self.capacities.iter().all(|&capacity| capacity == 1) { graph.weights().sum() } else { 0.0 }
    }
}
