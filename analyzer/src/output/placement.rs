//! A placement, in the forms that launchers read.

use std::io::{self, Write};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::analysis::Scope;
use crate::base::text;
use crate::network::{Network, Node};

fn nodes(network: &Network) -> impl Iterator<Item = Node> {
    network.nodes.iter().flatten().copied()
}

/// Whether every node in use has a host's name.
pub fn is_named(network: &Network) -> bool {
    nodes(network).all(|node| network.host(node).is_some())
}

/// The most threads that any rank kept busy.
pub fn cores_per_rank(scope: &Scope) -> u32 {
    scope.ranks.iter().map(|rank| rank.busy_threads()).max().unwrap_or(1)
}

/// For Open MPI. A node with no name is that one of the allocation, as `+n3`.
pub fn rankfile(
    network: &Network,
    hosts: impl Fn(Node) -> Option<String>,
    cores: u32,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut taken: FxHashMap<String, u64> = FxHashMap::default();
    for (rank, node) in nodes(network).enumerate() {
        let host = hosts(node).unwrap_or_else(|| format!("+n{}", node.0));
        let next = taken.entry(host.clone()).or_default();
        let first = std::mem::replace(next, *next + u64::from(cores));
        let slots = if cores == 1 { first.to_string() } else { format!("{first}-{}", *next - 1) };
        writeln!(out, "rank {rank}={} slot={slots}", text::plain(&host))?;
    }
    Ok(())
}

/// Each rank's host, on a line of its own.
pub fn hostfile(
    network: &Network,
    hosts: impl Fn(Node) -> Option<String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    nodes(network).try_for_each(|node| {
        writeln!(out, "{}", text::plain(&hosts(node).unwrap_or_else(|| format!("node{}", node.0))))
    })
}

/// Each rank's coordinates, and then its number within its node, as in a Blue Gene's map file.
pub fn coordinates(network: &Network, out: &mut dyn Write) -> io::Result<()> {
    let mut taken: FxHashMap<Node, u32> = FxHashMap::default();
    nodes(network).try_for_each(|node| {
        let within = taken.entry(node).and_modify(|within| *within += 1).or_default();
        writeln!(out, "{} {within}", network.topology.coordinates(node).iter().format(" "))
    })
}
