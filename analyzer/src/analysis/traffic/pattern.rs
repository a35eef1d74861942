//! The well-known shapes of communication.

use itertools::Itertools;

use super::graph::Graph;
use super::stencil::{join_pairs, stencil};
use crate::model::Job;

/// A pattern accounts for this share of the bytes, or of the pairs.
const MOSTLY: f64 = 0.9;

/// `None` if the job has none that is known, or is too small to tell.
pub fn pattern(job: &Job) -> Option<String> {
    let graph = Graph::of(job);
    let ranks = job.ranks.len();
    if ranks < 4 {
        return None;
    }
    let total = graph.weights().sum::<f64>() / 2.0;
    let bytes = |rank: u32| graph.edges(rank).iter().map(|edge| edge.1).sum::<f64>();
    let is_master = |&rank: &u32| {
        graph.edges(rank).len() as f64 >= MOSTLY * (ranks - 1) as f64 && bytes(rank) >= MOSTLY * total
    };
    if let Some(master) = graph.vertices().find(is_master) {
        return Some(format!("master and workers, around rank {master}"));
    }
    let Some(axes) = stencil(&graph) else {
        return (graph.weights().len() as f64 >= MOSTLY * (ranks * (ranks - 1)) as f64)
            .then(|| "all-to-all".into());
    };
    let axes = join_pairs(
        axes,
        if ranks == 4 {
            1
        } else if ranks == 16 {
            2
        } else {
            3
        },
    );
    Some(match &axes[..] {
        [line] => format!("a {} of {ranks}", if line.periodic { "ring" } else { "chain" }),
        _ => {
            let wrapping =
                match axes.iter().filter(|axis| axis.size > 2).map(|axis| axis.periodic).all_equal_value() {
                    Ok(true) => ", periodic",
                    Err(Some(_)) => ", partly periodic",
                    _ => "",
                };
            format!(
                "a {}-D stencil of {}{wrapping}",
                axes.len(),
                axes.iter().map(|axis| axis.size).format("×")
            )
        }
    })
}
