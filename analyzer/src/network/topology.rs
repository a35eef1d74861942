//! Networks of nodes, and the distances in them.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

/// The most nodes that a topology may have.
const MAX_NODES: u64 = 1 << 24;

/// Numbered from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub u32);

#[derive(Debug, Clone, PartialEq)]
pub enum Topology {
    /// Any number of nodes on one switch.
    Switch,
    /// A mesh or, with wrap-around, a torus. The first dimension varies fastest.
    Grid { sizes: Vec<u32>, wraps: bool },
}

impl Topology {
    pub fn nodes(&self) -> Option<u32> {
        match self {
            Topology::Switch => None,
            Topology::Grid { sizes, .. } => Some(sizes.iter().product()),
        }
    }

    pub fn hops(&self, from: Node, to: Node) -> u32 {
        match self {
            Topology::Switch => 2 * u32::from(from != to),
            Topology::Grid { sizes, wraps } => {
                let (mut from, mut to, mut hops) = (from.0, to.0, 0);
                for size in sizes {
                    let apart = (from % size).abs_diff(to % size);
                    hops += if *wraps { apart.min(size - apart) } else { apart };
                    (from, to) = (from / size, to / size);
                }
                hops
            }
        }
    }
}

impl FromStr for Topology {
    type Err = String;

    fn from_str(text: &str) -> Result<Topology, String> {
        let text = text.to_lowercase();
        let (kind, shape) = text.split_once(':').unwrap_or((&text, ""));
        let wraps = match kind.trim() {
            "torus" => true,
            "mesh" => false,
            _ => return Err("expected mesh:SIZES or torus:SIZES, such as torus:4x4x2".into()),
        };
        let sizes: Option<Vec<u32>> = shape
            .split(['x', '×', ','])
            .map(|size| size.trim().parse().ok().filter(|&size| size > 0))
            .collect();
        let sizes = sizes.ok_or("expected sizes above 0, such as 4x4x2")?;
        if sizes
            .iter()
            .try_fold(1u64, |nodes, &size| Some(nodes * u64::from(size)).filter(|&nodes| nodes <= MAX_NODES))
            .is_none()
        {
            return Err(format!("a topology may have at most {MAX_NODES} nodes"));
        }
        Ok(Topology::Grid { sizes, wraps })
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Topology::Switch => write!(out, "one switch"),
            Topology::Grid { sizes, wraps } => {
                write!(out, "{}:{}", if *wraps { "torus" } else { "mesh" }, sizes.iter().format("x"))
            }
        }
    }
}
