//! A placement of ranks, and what it changes.

use super::Table;
use super::cell::Decimal;
use super::table::Length;
use crate::advice::mapping::Mapping;
use crate::network::{End, Network, Node};

/// What `--placement` reads.
pub fn placement(network: &Network) -> Table<'_> {
    let has_names = network.topology.hosts().is_some();
    let name = move |node: Node| if has_names { network.name(End::Node(node)) } else { node.0.to_string() };
    Table::of((0u32..).zip(network.nodes.iter().flatten().copied()))
        .column("rank", |&(rank, _)| rank)
        .column("node", move |&(_, node)| name(node))
        .build()
}

pub fn gain(mapping: &Mapping) -> Table<'_> {
    Table::of([("before", &mapping.before), ("after", &mapping.after)])
        .column("placement", |&(which, _)| which)
        .column("avg_hops", |(_, figures)| figures.average_hops.map(Decimal))
        .column("bytes_off_node", |(_, figures)| figures.off_node)
        .column("bytes_on_busiest_link", |(_, figures)| figures.busiest_link)
        .show("placement", "")
        .show("avg_hops", "average hops")
        .show("bytes_off_node", "bytes that leave a node")
        .show("bytes_on_busiest_link", "bytes on the busiest link")
        .length(Length::Whole)
        .transposed()
        .build()
}
