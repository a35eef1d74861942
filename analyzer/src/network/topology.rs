//! Networks of nodes: the distances in them, and the links that a message crosses.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;

use super::fabric::Fabric;

/// The most nodes that a topology may have.
pub const MAX_NODES: u32 = 1 << 24;
const MAX_DIMENSIONS: usize = 24;

/// Numbered from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub u32);

/// One end of a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End {
    Node(Node),
    /// Its level, from 1, and its number there.
    Switch(u8, u32),
}

#[derive(Clone)]
pub enum Topology {
    /// Any number of nodes on one switch.
    Switch,
    /// A mesh or, with wrap-around, a torus. The first dimension varies fastest.
    Grid {
        sizes: Vec<u32>,
        wraps: bool,
    },
    /// How many children a switch has, from the lowest level up.
    FatTree(Vec<u32>),
    Fabric(Arc<Fabric>),
}

/// A number's digits in a mixed radix, fastest first.
pub fn digits(mut number: u32, sizes: &[u32]) -> impl Iterator<Item = u32> {
    sizes.iter().map(move |size| {
        let digit = number % size;
        number /= size;
        digit
    })
}

/// What a step of each digit adds to a number.
pub fn strides(sizes: &[u32]) -> impl Iterator<Item = u32> {
    sizes.iter().scan(1, |stride, size| Some(std::mem::replace(stride, *stride * size)))
}

impl Topology {
    /// The radix in which nodes are numbered, where they follow a pattern.
    pub fn sizes(&self) -> Option<&[u32]> {
        match self {
            Topology::Switch => None,
            Topology::Grid { sizes, .. } | Topology::FatTree(sizes) => Some(sizes),
            Topology::Fabric(fabric) => fabric.sizes.as_deref(),
        }
    }

    pub fn nodes(&self) -> Option<u32> {
        match self {
            Topology::Fabric(fabric) => Some(fabric.nodes()),
            _ => Some(self.sizes()?.iter().product()),
        }
    }

    /// The names of the nodes, where the topology gives them.
    pub fn hosts(&self) -> Option<&indexmap::IndexSet<String>> {
        if let Topology::Fabric(fabric) = self { fabric.hosts.as_ref() } else { None }
    }

    /// A node's place on each axis of a grid, or in each level of a switched network from the bottom up.
    pub fn coordinates(&self, node: Node) -> Vec<u32> {
        match (self.sizes(), self) {
            (Some(sizes), _) => digits(node.0, sizes).collect(),
            (None, Topology::Fabric(fabric)) => fabric.lineage(node),
            (None, _) => vec![node.0],
        }
    }

    /// Only for nodes that are `connected`.
    pub fn hops(&self, from: Node, to: Node) -> u32 {
        match self {
            _ if from == to => 0,
            Topology::Switch => 2,
            Topology::Grid { sizes, wraps } => {
                let apart =
                    digits(from.0, sizes).zip(digits(to.0, sizes)).map(|(from, to)| from.abs_diff(to));
                apart
                    .zip(sizes)
                    .map(|(apart, size)| if *wraps { apart.min(size - apart) } else { apart })
                    .sum()
            }
            Topology::FatTree(sizes) => {
                2 * strides(sizes).take_while(|span| from.0 / span != to.0 / span).count() as u32
            }
            Topology::Fabric(fabric) => fabric.hops(from, to).unwrap_or(u32::from(u16::MAX)),
        }
    }

    pub fn connected(&self, from: Node, to: Node) -> bool {
        !matches!(self, Topology::Fabric(fabric) if fabric.hops(from, to).is_none())
    }

    /// Everything that a message passes, with its two nodes. A grid routes one dimension after
    /// another, the shorter way round and upwards in a tie.
    pub fn route(&self, from: Node, to: Node) -> Vec<End> {
        let mut route = vec![End::Node(from)];
        match self {
            _ if from == to => return route,
            Topology::Switch => route.push(End::Switch(1, 0)),
            Topology::Grid { sizes, wraps } => {
                let mut node = from.0;
                for (&size, stride, mut at, goal) in
                    itertools::izip!(sizes, strides(sizes), digits(from.0, sizes), digits(to.0, sizes))
                {
                    let upwards = if *wraps { 2 * ((goal + size - at) % size) <= size } else { goal > at };
                    while at != goal {
                        let next = (at + if upwards { 1 } else { size - 1 }) % size;
                        node = node - at * stride + next * stride;
                        at = next;
                        route.push(End::Node(Node(node)));
                    }
                }
                return route;
            }
            Topology::FatTree(sizes) => {
                let top = self.hops(from, to) as usize / 2;
                let above = |node: Node, level: usize| {
                    End::Switch(level as u8, node.0 / sizes[..level].iter().product::<u32>())
                };
                route.extend(
                    (1..=top)
                        .map(|level| above(from, level))
                        .chain((1..top).rev().map(|level| above(to, level))),
                );
            }
            Topology::Fabric(fabric) => {
                route.extend(fabric.route(from, to).map(|switch| End::Switch(1, switch)))
            }
        }
        route.push(End::Node(to));
        route
    }

    pub fn switch_name(&self, level: u8, number: u32) -> String {
        match self {
            Topology::Fabric(fabric) => fabric.switches[number as usize].clone(),
            Topology::FatTree(_) => format!("switch{level}.{number}"),
            _ => "switch".into(),
        }
    }
}

impl FromStr for Topology {
    type Err = String;

    fn from_str(text: &str) -> Result<Topology, String> {
        let (kind, shape) = text.split_once(':').unwrap_or((text, ""));
        let sizes = || {
            let sizes = shape
                .split(['x', 'X', '×', ','])
                .map(|size| size.trim().parse().ok().filter(|&size| size > 0));
            let sizes: Vec<u32> =
                sizes.collect::<Option<_>>().ok_or("expected sizes above 0, such as 4x4x2")?;
            match sizes.iter().try_fold(1u32, |nodes, &size| nodes.checked_mul(size)) {
                Some(..=MAX_NODES) if sizes.len() <= MAX_DIMENSIONS => Ok(sizes),
                _ => Err(format!(
                    "a topology may have at most {MAX_NODES} nodes and {MAX_DIMENSIONS} dimensions"
                )),
            }
        };
        Ok(match kind.trim().to_lowercase().replace(['-', '_'], "").as_str() {
            "torus" => Topology::Grid { sizes: sizes()?, wraps: true },
            "mesh" => Topology::Grid { sizes: sizes()?, wraps: false },
            "fattree" => Topology::FatTree(sizes()?),
            "dragonfly" => Topology::Fabric(Fabric::dragonfly(sizes()?)?.into()),
            "slurm" => Topology::Fabric(
                super::slurm::read(shape.as_ref()).map_err(|error| error.to_string())?.into(),
            ),
            _ => {
                return Err(
                    "expected torus:4x4x2, mesh:4x4x2, fat-tree:16x8, dragonfly:4x8x9 or slurm:FILE".into()
                );
            }
        })
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Topology::Switch => write!(out, "one switch"),
            Topology::Grid { sizes, wraps } => {
                write!(out, "{}:{}", if *wraps { "torus" } else { "mesh" }, sizes.iter().format("x"))
            }
            Topology::FatTree(sizes) => write!(out, "fat-tree:{}", sizes.iter().format("x")),
            Topology::Fabric(fabric) => write!(out, "{}", fabric.description),
        }
    }
}
