//! Switches linked in any way, with routes found by searching.

use std::collections::VecDeque;
use std::sync::OnceLock;

use indexmap::IndexSet;
use itertools::Itertools;

use super::Node;

/// Distances between switches are kept for each pair that is asked about.
pub const MAX_SWITCHES: usize = 8192;
const MAX_GROUPS: u32 = 1024;
const MAX_ROUTERS: u32 = 256;
/// A link costs this, and a dragonfly's global link one more: of two routes of equal length, the
/// one with fewer of those wins.
const LINK: u32 = 1 << 16;

#[derive(Default)]
pub struct Fabric {
    pub description: String,
    pub sizes: Option<Vec<u32>>,
    pub hosts: Option<IndexSet<String>>,
    pub switches: Vec<String>,
    /// By switch: its neighbours, with the links' costs, and the first switch above it.
    links: Vec<Vec<(u32, u32)>>,
    parents: Vec<Option<u32>>,
    /// Each set of switches that some node is attached to, with the cost from every switch to that set.
    attachments: Vec<(Vec<u32>, OnceLock<Vec<u32>>)>,
    /// By node.
    attached: Vec<u32>,
}

impl Fabric {
    /// `below` gives each switch's child switches, and `nodes` each node's switches.
    pub fn new(switches: Vec<String>, below: &[Vec<u32>], nodes: impl Iterator<Item = Vec<u32>>) -> Fabric {
        let mut sets = IndexSet::new();
        let attached = nodes.map(|switches| sets.insert_full(switches).0 as u32).collect();
        let mut fabric = Fabric {
            links: vec![Vec::new(); switches.len()],
            parents: vec![None; switches.len()],
            attachments: sets.into_iter().map(|set| (set, OnceLock::new())).collect(),
            attached,
            switches,
            ..Fabric::default()
        };
        for (parent, children) in (0..).zip(below) {
            for &child in children {
                fabric.link(parent, child, LINK);
                fabric.parents[child as usize].get_or_insert(parent);
            }
        }
        fabric
    }

    fn link(&mut self, a: u32, b: u32, cost: u32) {
        self.links[a as usize].push((b, cost));
        self.links[b as usize].push((a, cost));
    }

    /// A group's routers are all linked. Each two groups have one link, and a group's links are
    /// dealt out to its routers in turn.
    pub fn dragonfly(sizes: Vec<u32>) -> Result<Fabric, String> {
        let &[nodes, routers, groups] = &sizes[..] else {
            return Err(
                "a dragonfly has three sizes: nodes to a router, routers to a group, and groups".into()
            );
        };
        if (routers * groups) as usize > MAX_SWITCHES || groups > MAX_GROUPS || routers > MAX_ROUTERS {
            return Err(format!(
                "a dragonfly may have at most {MAX_SWITCHES} routers, in {MAX_GROUPS} groups of {MAX_ROUTERS}"
            ));
        }
        let names = (0..groups)
            .cartesian_product(0..routers)
            .map(|(group, router)| format!("router{group}.{router}"));
        let mut fabric =
            Fabric::new(names.collect(), &[], (0..nodes * routers * groups).map(|node| vec![node / nodes]));
        for (group, (a, b)) in (0..groups).cartesian_product((0..routers).tuple_combinations()) {
            fabric.link(group * routers + a, group * routers + b, LINK);
        }
        for (low, high) in (0..groups).tuple_combinations() {
            fabric.link(low * routers + (high - 1) % routers, high * routers + low % routers, LINK + 1);
        }
        Ok(Fabric {
            description: format!("dragonfly:{nodes}x{routers}x{groups}"),
            sizes: Some(sizes),
            ..fabric
        })
    }

    pub fn named(self, description: String, hosts: IndexSet<String>) -> Fabric {
        Fabric { description, hosts: Some(hosts), ..self }
    }

    pub fn nodes(&self) -> u32 {
        self.attached.len() as u32
    }

    fn switches_of(&self, node: Node) -> &[u32] {
        &self.attachments[self.attached[node.0 as usize] as usize].0
    }

    /// The node, and the switches above it.
    pub fn lineage(&self, node: Node) -> Vec<u32> {
        const MAX_LEVELS: usize = 16;
        let above = std::iter::successors(self.switches_of(node).first().copied(), |&switch| {
            self.parents[switch as usize]
        });
        std::iter::once(node.0).chain(above.take(MAX_LEVELS)).collect()
    }

    /// By switch; `u32::MAX` where there is no way.
    fn costs_to(&self, node: Node) -> &[u32] {
        let (switches, costs) = &self.attachments[self.attached[node.0 as usize] as usize];
        costs.get_or_init(|| {
            let mut costs = vec![u32::MAX; self.links.len()];
            for &switch in switches.iter() {
                costs[switch as usize] = 0;
            }
            let mut queue = VecDeque::from(switches.clone());
            while let Some(switch) = queue.pop_front() {
                for &(next, cost) in &self.links[switch as usize] {
                    queue.extend((costs[next as usize] == u32::MAX).then_some(next));
                    costs[next as usize] = costs[next as usize].min(costs[switch as usize] + cost);
                }
            }
            costs
        })
    }

    pub fn hops(&self, from: Node, to: Node) -> Option<u32> {
        let costs = self.costs_to(to);
        let cost = self.switches_of(from).iter().map(|&switch| costs[switch as usize]).min()?;
        (cost != u32::MAX).then(|| cost / LINK + 2)
    }

    /// The switches on a shortest way. The destination's number chooses among equal ones.
    pub fn route(&self, from: Node, to: Node) -> impl Iterator<Item = u32> {
        let costs = self.costs_to(to);
        let choose = move |equal: Vec<u32>| equal.get((to.0 as usize).checked_rem(equal.len())?).copied();
        let first =
            choose(self.switches_of(from).iter().copied().min_set_by_key(|&switch| costs[switch as usize]));
        std::iter::successors(first, move |&switch| {
            let nearer = |&&(next, cost): &&(u32, u32)| {
                costs[next as usize].checked_add(cost) == Some(costs[switch as usize])
            };
            choose(self.links[switch as usize].iter().filter(nearer).map(|link| link.0).collect())
        })
    }
}
