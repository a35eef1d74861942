//! Time in which a rank was ready to run, and had no core.

use itertools::Itertools;

use super::{Case, Finding, Kind};
use crate::analysis::ledger::Part;
use crate::base::{NumberSet, text};
use crate::model::Rank;

/// Threads that share cores keep them this busy, and are pushed off each this many times a second.
const CROWDED: f64 = 0.6;
const PREEMPTIONS: f64 = 20.0;
/// A run that uses this much of its cores leaves nothing to other processes.
const FULL: f64 = 0.85;
/// Ranks lose their cores at different moments, and each time all wait. Of many ranks, that could explain any
/// imbalance, so it is taken to explain at most this many times the worst rank's loss.
const MOST_SPREAD: u64 = 2;

/// The ranks that may run on the same CPUs of one host.
struct Sharers<'a> {
    host: &'a str,
    cpus: &'a str,
    cores: f64,
    ranks: Vec<&'a Rank>,
}

impl Sharers<'_> {
    fn span(&self) -> f64 {
        let runs = self.ranks.iter().filter_map(|rank| rank.run.as_deref());
        runs.map(|run| run.mpi.as_ref().map_or(run.elapsed, |mpi| mpi.measured)).max().unwrap_or(0) as f64
    }

    fn utilisation(&self) -> f64 {
        let cpu: u64 = self.ranks.iter().filter_map(|rank| rank.run.as_ref()?.cpu()).sum();
        cpu as f64 / (self.cores * self.span())
    }

    fn threads(&self) -> u32 {
        self.ranks.iter().map(|rank| rank.busy_threads()).sum()
    }

    /// Threads that sleep, or that run in turn, leave the cores idle or are seldom pushed off them.
    fn are_crowded(&self) -> bool {
        let preempted: u64 =
            self.ranks.iter().filter_map(|rank| Some(rank.usage()?.involuntary_switches)).sum();
        f64::from(self.threads()) > self.cores
            && self.utilisation() > CROWDED
            && preempted as f64 > PREEMPTIONS * self.cores * self.span() / 1e9
    }

    fn gain(&self) -> u64 {
        (self.span() * (1.0 - self.cores / f64::from(self.threads()))) as u64
    }
}

/// In the order of their hosts and CPUs.
fn sharers<'a>(ranks: impl Iterator<Item = &'a Rank>) -> impl Iterator<Item = Sharers<'a>> {
    let placed = ranks.filter_map(|rank| Some((rank.host.as_deref()?, rank))).into_group_map();
    placed.into_iter().sorted_by_key(|&(host, _)| host).flat_map(|(host, ranks)| {
        let by_cpus = ranks.into_iter().filter_map(|rank| Some((&*rank.run.as_ref()?.cpus, rank)));
        let groups = by_cpus.into_group_map().into_iter().sorted_by_key(|&(cpus, _)| cpus);
        groups.filter_map(move |(cpus, ranks)| {
            Some(Sharers { host, cpus, cores: cpus.parse::<NumberSet>().ok()?.len() as f64, ranks })
        })
    })
}

pub fn lost_cores<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let relief = case.relief(|entry| entry.ledger.time(Part::NoCore));
    let worst = &case.entries[relief.worst];
    let in_mpi = case.entries.iter().max_by_key(|entry| entry.ledger.no_core_in_mpi)?;
    let lost_in_mpi = in_mpi.ledger.no_core_in_mpi;
    let entry = if lost_in_mpi > relief.most() { in_mpi } else { worst };
    let rank = entry.rank;
    let lost = entry.ledger.time(Part::NoCore) + entry.ledger.no_core_in_mpi;
    let cpus = &*entry.run.cpus;

    let moving = relief.sum().min(MOST_SPREAD * relief.most()).saturating_sub(relief.gain).min(case.moving);
    case.take(&relief, moving);
    let gain = relief.gain + moving + case.take_waiting(lost_in_mpi);

    // The processes of a script may run one after another.
    let together = if case.job.is_parallel() { case.scope.ranks.to_vec() } else { vec![rank] };
    if let Some(crowd) = sharers(together.into_iter()).filter(Sharers::are_crowded).max_by_key(Sharers::gain)
    {
        // Ranks that take turns on a core wait for each other because of that.
        case.moving = 0;
        case.is_crowded = true;
        case.take_waiting(u64::MAX);
        return Some(Finding {
            kind: Kind::SharedCores,
            gain: crowd.gain(),
            rank: Some(crowd.ranks[0]),
            place: None,
            what: format!(
                "On {}, {} take turns on CPU {}",
                crowd.host,
                text::count(crowd.threads(), "busy thread"),
                crowd.cpus
            ),
            advice: "Give each a core: check the launcher's binding, the ranks per node and OMP_NUM_THREADS",
            view: "ranks",
        });
    }
    if !case.matters(gain) {
        return None;
    }
    let neighbours = case.scope.profile.ranks().filter(|other| other.host == rank.host);
    let is_own_doing = sharers(neighbours)
        .any(|group| group.cpus == cpus && group.ranks.len() > 1 && group.utilisation() > FULL);
    (!is_own_doing).then(|| Finding {
        kind: Kind::LostCore,
        gain,
        rank: Some(rank),
        place: None,
        what: format!(
            "{} waits {} for CPU {cpus} of {}, while something else runs there",
            case.who(rank),
            text::time(lost),
            rank.host.as_deref().unwrap_or("its host")
        ),
        advice: "Find that process with top and stop it, or run on cores that are yours alone",
        view: "ranks",
    })
}
