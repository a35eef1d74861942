//! Where a job's ranks sit in a network.

mod topology;

use indexmap::IndexSet;
pub use topology::{Node, Topology};

use crate::error::refuse;
use crate::profile::Job;
use crate::{Result, text};

#[derive(Default, Clone)]
pub struct Options {
    pub topology: Option<Topology>,
    pub ranks_per_node: Option<std::num::NonZeroU32>,
}

pub struct Network {
    pub topology: Topology,
    /// The user gave no topology.
    pub assumed: bool,
    /// By rank. `None` where a rank's host is not known.
    pub nodes: Vec<Option<Node>>,
}

impl Network {
    pub fn new(job: &Job, options: &Options) -> Result<Network> {
        let hosts: IndexSet<&str> = job.ranks.iter().filter_map(|rank| rank.host.as_deref()).collect();
        let per_node = options
            .ranks_per_node
            .map(u32::from)
            .or((options.topology.is_some() && hosts.len() <= 1).then_some(1));
        let node = |rank: &crate::profile::Rank| match per_node {
            Some(per_node) => Some(Node(rank.number / per_node)),
            None => hosts.get_index_of(rank.host.as_deref()?).map(|host| Node(host as u32)),
        };
        let nodes: Vec<Option<Node>> = job.ranks.iter().map(node).collect();
        let topology = options.topology.clone().unwrap_or(Topology::Switch);
        let needed = nodes.iter().flatten().map(|node| node.0 + 1).max().unwrap_or(0);
        if let Some(has) = topology.nodes().filter(|&has| has < needed) {
            refuse!(
                "{topology} has {}, but the job's {} need {needed}; give a larger topology, or more --ranks-per-node",
                text::count(has, "node"),
                text::count(job.ranks.len(), "rank"),
            );
        }
        Ok(Network { topology, assumed: options.topology.is_none(), nodes })
    }

    /// `None` if either rank's place is not known.
    pub fn hops(&self, from: u32, to: u32) -> Option<u32> {
        let node = |rank: u32| *self.nodes.get(rank as usize)?;
        Some(self.topology.hops(node(from)?, node(to)?))
    }
}
