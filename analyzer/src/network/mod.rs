//! Where a job's ranks sit in a network.
//!
//! - `topology`: nodes, distances and routes. `fabric`: those of switches linked in any way.
//! - `slurm`: `topology.conf`.

mod fabric;
mod slurm;
#[cfg(test)]
mod tests;
mod topology;

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use itertools::Itertools;
pub use slurm::expand_hosts;
pub use topology::{End, Node, Topology, digits, strides};

use crate::base::error::refuse;
use crate::base::{Error, NumberSet, Result, sheet, text};
use crate::model::Job;

#[derive(Default, Clone)]
pub struct Options {
    pub topology: Option<Topology>,
    pub ranks_per_node: Option<std::num::NonZeroU32>,
    /// A CSV file with the columns `rank` and `node`.
    pub placement: Option<PathBuf>,
    /// The hosts that the job has, in order. They matter where the topology names its hosts.
    pub hosts: Option<Vec<String>>,
}

#[derive(Clone)]
pub struct Network {
    pub topology: Topology,
    /// The user gave no topology.
    pub assumed: bool,
    /// By rank. `None` where a rank's host is not known.
    pub nodes: Vec<Option<Node>>,
    /// The names of the nodes, where they are real hosts.
    pub hosts: Option<IndexSet<String>>,
    /// How many ranks any node may hold. `None` if the job has only the places that it ran in.
    pub capacity: Option<u32>,
    /// The only nodes that the job may use, if the user has named them.
    pub allocation: Option<Vec<Node>>,
}

/// With or without its domain, in any case.
fn find_host(hosts: &IndexSet<String>, name: &str) -> Option<Node> {
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_lowercase();
    let exact = hosts.get_index_of(name).or_else(|| hosts.get_index_of(&short(name)));
    exact
        .or_else(|| hosts.iter().positions(|host| short(host) == short(name)).exactly_one().ok())
        .map(|index| Node(index as u32))
}

impl Network {
    pub fn new(job: &Job, options: &Options) -> Result<Network> {
        let ran_on: IndexSet<String> =
            job.ranks.iter().filter_map(|rank| rank.host.as_deref()).unique().map(String::from).collect();
        let topology = options.topology.clone().unwrap_or(Topology::Switch);
        let capacity = options
            .ranks_per_node
            .map(u32::from)
            .or((options.topology.is_some() && ran_on.len() <= 1).then_some(1));
        let hosts = topology.hosts().cloned().or(capacity.is_none().then(|| ran_on.clone()));
        let mut network = Network {
            topology,
            assumed: options.topology.is_none(),
            nodes: Vec::new(),
            hosts,
            capacity,
            allocation: None,
        };
        if let Some(given) = options.hosts.as_ref().filter(|_| network.topology.hosts().is_some()) {
            let nodes: Vec<Node> = given.iter().map(|host| network.node_named(host)).try_collect()?;
            network.allocation = Some(nodes.into_iter().unique().collect());
        }
        network.nodes = match (&options.placement, capacity) {
            (Some(path), _) => network.read_placement(path, job.ranks.len(), options)?,
            (None, Some(capacity)) => job
                .ranks
                .iter()
                .map(|rank| network.nth_node(rank.number / capacity).map(Some))
                .try_collect()?,
            (None, None) => {
                let node = |host: &str| match network.allocation {
                    Some(_) => network.nth_node(ran_on.get_index_of(host).unwrap_or(0) as u32),
                    None => network.node_named(host),
                };
                job.ranks.iter().map(|rank| rank.host.as_deref().map(node).transpose()).try_collect()?
            }
        };
        network.check()?;
        Ok(network)
    }

    fn nth_node(&self, index: u32) -> Result<Node> {
        let Some(allocation) = &self.allocation else { return Ok(Node(index)) };
        match allocation.get(index as usize) {
            Some(&node) => Ok(node),
            None => {
                refuse!("--hosts names {}, and the job needs more", text::count(allocation.len(), "host"))
            }
        }
    }

    fn node_named(&self, name: &str) -> Result<Node> {
        let node = self.hosts.as_ref().and_then(|hosts| find_host(hosts, name));
        node.ok_or_else(|| Error::Request(format!("{} has no host \"{name}\"", self.topology)))
    }

    fn read_placement(&mut self, path: &Path, ranks: usize, options: &Options) -> Result<Vec<Option<Node>>> {
        let mut nodes = vec![None; ranks];
        sheet::read(path, ["rank", "node"], [], |[rank, node], []| {
            let number = sheet::whole_number(rank)?;
            let place =
                nodes.get_mut(number as usize).ok_or_else(|| format!("the job has no rank {number}"))?;
            let named = node.contains(|c: char| !c.is_ascii_digit()) && sheet::whole_number(node).is_err();
            let node = match named {
                true => self.node_named(node).map_err(|error| error.to_string())?,
                false => Node(sheet::whole_number(node)?.min(topology::MAX_NODES.into()) as u32),
            };
            match (self.topology.nodes().unwrap_or(topology::MAX_NODES), place.replace(node)) {
                (has, _) if node.0 >= has => {
                    Err(format!("{} has only {}, numbered from 0", self.topology, text::count(has, "node")))
                }
                (_, Some(_)) => Err(format!("rank {number} has been placed already")),
                _ => Ok(()),
            }
        })?;
        if nodes.contains(&None) {
            let unplaced = NumberSet::of(nodes.iter().positions(Option::is_none).map(|rank| rank as u32));
            return Err(Error::input(path, format!("gives no node for {}", unplaced.as_ranks())));
        }
        let fullest = nodes.iter().counts().into_values().max().unwrap_or(1) as u32;
        if let Some(limit) = options.ranks_per_node.filter(|limit| limit.get() < fullest) {
            return Err(Error::input(
                path,
                format!("puts {fullest} ranks on a node, and --ranks-per-node is {limit}"),
            ));
        }
        self.capacity = self.capacity.map(|capacity| capacity.max(fullest));
        Ok(nodes)
    }

    fn check(&self) -> Result<()> {
        let topology = &self.topology;
        let used = || self.nodes.iter().flatten().copied();
        let needed = used().map(|node| node.0 + 1).max().unwrap_or(0);
        if let Some(has) = topology.nodes().filter(|&has| has < needed) {
            refuse!(
                "{topology} has {}, but the job's {} need {needed}; give a larger topology, or more --ranks-per-node",
                text::count(has, "node"),
                text::count(self.nodes.len(), "rank"),
            );
        }
        if let Some((first, apart)) = used()
            .next()
            .and_then(|first| Some((first, used().find(|&node| !topology.connected(node, first))?)))
        {
            refuse!(
                "in {topology}, no switches join {} and {}",
                self.name(End::Node(first)),
                self.name(End::Node(apart))
            );
        }
        Ok(())
    }

    pub fn node(&self, rank: u32) -> Option<Node> {
        *self.nodes.get(rank as usize)?
    }

    /// `None` if either rank's place is not known.
    pub fn hops(&self, from: u32, to: u32) -> Option<u32> {
        Some(self.topology.hops(self.node(from)?, self.node(to)?))
    }

    pub fn host(&self, node: Node) -> Option<&str> {
        self.hosts.as_ref()?.get_index(node.0 as usize).map(String::as_str)
    }

    pub fn name(&self, end: End) -> String {
        match end {
            End::Node(node) => self.host(node).map_or_else(|| node.0.to_string(), String::from),
            End::Switch(level, number) => self.topology.switch_name(level, number),
        }
    }
}
