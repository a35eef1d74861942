//! Finds a placement of ranks in which the bytes travel less.
//!
//! Several methods each make a placement, and the best wins, the present one included.
//!
//! For example, four ranks pass equal messages round the ring 0, 2, 1, 3, and sit in order on a line of four nodes.
//! The messages travel 2, 1, 2 and 3 hops, which is 2 on average. Placed in the order of the ring they travel 1, 1, 1
//! and 3, which is 1.5.
//!
//! - `machine`: the places that ranks may take.
//! - `fold`: lays a stencil out in the machine's own dimensions.
//! - `divide`: halves the machine and the job together, with `bisect`. It suits any graph.
//! - `anneal`: improves a placement by exchanging ranks.

mod anneal;
mod bisect;
mod divide;
mod fold;
mod machine;

use rayon::prelude::*;

use crate::analysis::Scope;
use crate::analysis::traffic::graph::Graph;
use crate::analysis::traffic::{self, links};
use crate::base::error::refuse;
use crate::base::{NumberSet, Result};
use crate::model::JobId;
use crate::network::Network;
use machine::{Machine, Placement};

pub struct Figures {
    pub average_hops: Option<f64>,
    pub off_node: u64,
    pub busiest_link: u64,
}

pub struct Mapping {
    /// With every rank in its new place.
    pub network: Network,
    pub before: Figures,
    pub after: Figures,
}

fn figures(scope: &Scope, job: JobId, network: &Network) -> Figures {
    let pairs = || {
        traffic::all_pairs(scope)
            .map(|pair| traffic::Pair { hops: network.hops(pair.source.number, pair.destination), ..pair })
    };
    Figures {
        average_hops: traffic::average_hops(pairs()),
        off_node: pairs().filter(|pair| pair.hops != Some(0)).map(|pair| pair.bytes).sum(),
        busiest_link: links::on(scope, job, network)
            .and_then(|links| Some(links.first()?.bytes))
            .unwrap_or(0),
    }
}

pub fn map(scope: &Scope) -> Result<Mapping> {
    let (number, job) = scope.only_job()?;
    let Some(present) = scope.network(number) else {
        refuse!("the program used no MPI, so there are no ranks to place")
    };
    if scope.ranks.len() < job.ranks.len() {
        refuse!("a placement is for a whole job, so --ranks does not apply");
    }
    let unknown =
        NumberSet::of(job.ranks.iter().filter(|rank| rank.messages.is_none()).map(|rank| rank.number));
    if unknown.iter().next().is_some() {
        refuse!("the messages of {} were not measured, so no placement can be judged", unknown.as_ranks());
    }
    let Some(machine) = Machine::new(present) else {
        refuse!("the ranks' hosts are not known; give --topology or --ranks-per-node")
    };
    let graph = Graph::of(job);
    let nodes =
        search(&graph, &machine).into_iter().map(|place| Some(machine.nodes[place as usize])).collect();
    let found = Network { nodes, ..present.clone() };
    let (before, after) = rayon::join(|| figures(scope, number, present), || figures(scope, number, &found));
    Ok(match after.average_hops < before.average_hops {
        true => Mapping { network: found, before, after },
        false => Mapping { network: present.clone(), after: figures(scope, number, present), before },
    })
}

fn search(graph: &Graph, machine: &Machine) -> Placement {
    let cost = |placement: &Placement| machine.cost(graph, placement);
    let folded = fold::fold(graph, machine);
    if let Some(best) = folded.as_ref().filter(|folded| cost(folded) <= machine.least_cost(graph)) {
        return best.clone();
    }
    let divided: Vec<Placement> =
        (0..2).into_par_iter().map(|attempt| divide::divide(graph, machine, attempt)).collect();
    let mut starts: Vec<_> = divided
        .into_iter()
        .chain(folded)
        .chain(machine.present.clone())
        .map(|start| (cost(&start), start))
        .collect();
    starts.sort_by(|a, b| a.0.total_cmp(&b.0));
    let improved: Vec<Placement> =
        starts[..2].par_iter().map(|(_, start)| anneal::anneal(graph, machine, start.clone())).collect();
    improved
        .into_iter()
        .chain([starts.swap_remove(0).1])
        .min_by(|a, b| cost(a).total_cmp(&cost(b)))
        .expect("there are three")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Options;
    use crate::builder::Builder;

    fn hops(topology: &str, ranks: u32, pairs: impl IntoIterator<Item = (usize, usize)>) -> (f64, f64) {
        let mut run = Builder::mpi(ranks);
        for (from, to) in pairs {
            run.message(from, to, "main", 1000);
        }
        let profile = run.finish();
        let mut options = Options::default();
        options.network.topology = Some(topology.parse().unwrap());
        options.network.ranks_per_node = std::num::NonZero::new(1);
        let mapping = map(&Scope::new(&profile, options).unwrap()).unwrap();
        (mapping.before.average_hops.unwrap(), mapping.after.average_hops.unwrap())
    }

    #[test]
    fn a_ring_is_laid_along_a_line() {
        assert_eq!(hops("mesh:4", 4, [(0, 2), (2, 1), (1, 3), (3, 0)]), (2.0, 1.5));
    }

    #[test]
    fn a_shuffled_stencil_gets_one_hop_on_a_torus_of_its_shape() {
        let rank = |row: usize, column: usize| (row % 8 * 8 + column % 8) * 27 % 64;
        let cells = itertools::iproduct!(0..8, 0..8);
        let pairs = cells.flat_map(|(row, column)| {
            [rank(row + 1, column), rank(row, column + 1)].map(|to| (rank(row, column), to))
        });
        let (before, after) = hops("torus:8x8", 64, pairs);
        assert!(before > 3.0 && after == 1.0, "{before} to {after}");
    }

    #[test]
    fn a_placement_that_cannot_be_bettered_stays() {
        assert_eq!(hops("mesh:4", 4, [(0, 1), (1, 2), (2, 3)]), (1.0, 1.0));
    }
}
