//! The few figures of a run that its history needs.

use std::cmp::Reverse;

use itertools::Itertools;
use rankscope_format::records::Exit;
use serde::{Deserialize, Serialize};

use crate::advice::findings;
use crate::analysis::culprit::Judge;
use crate::analysis::ledger::{self, Ledger, Part};
use crate::analysis::spread::ratio;
use crate::analysis::{Scope, mpi, overview, waiting};
use crate::base::text;
use crate::model::{Rank, State};

const FUNCTIONS_KEPT: usize = 24;

/// All that is needed of one profile, which can be kept so that it need not be read again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Digest {
    /// Nanoseconds since the Unix epoch.
    pub began: u64,
    pub program: String,
    /// Those of its largest job.
    pub ranks: u64,
    pub cores: u64,
    pub elapsed: u64,
    pub has_succeeded: bool,
    pub mpi_share: Option<f64>,
    /// Each finding's kind and gain, largest first.
    pub losses: Vec<(String, u64)>,
    /// The largest functions, with all that they call but MPI, on the rank where each takes longest. Then the largest
    /// MPI routines, on the mean rank.
    pub functions: Vec<(String, u64)>,
}

/// A launcher's own options, such as its hosts, make no other program. A script does, since it may set anything.
fn program(scope: &Scope, rank: &Rank) -> String {
    let process = scope.profile.processes.iter().find(|process| {
        process.seat == Some(rank.seat()) && rank.run.as_ref().is_some_and(|run| run.pid == process.pid)
    });
    let typed = scope.profile.launch.iter().flat_map(|launch| &launch.command);
    let is_typed = |path: &str| typed.clone().any(|word| text::file_name(word) == text::file_name(path));
    match process.and_then(|process| process.command.split_first()).filter(|(path, _)| is_typed(path)) {
        Some((path, arguments)) => {
            let words = std::iter::once(text::file_name(path)).chain(arguments.iter().map(String::as_str));
            text::command(&words.collect_vec())
        }
        None => overview::command(scope.profile),
    }
}

fn functions(scope: &Scope) -> Vec<(String, u64)> {
    let mut judge = Judge::new(scope.code());
    let of_rank = |rank| judge.totals(&waiting::activity(scope, rank)).distinct().collect_vec();
    let longest = scope
        .each_rank()
        .flat_map(of_rank)
        .map(|(function, time)| (function, time as u64))
        .into_grouping_map()
        .max();
    let own = longest.into_iter().map(|(function, time)| (Reverse(time), scope.code().name(function)));
    let routines = mpi::routines(scope);
    let routines =
        routines.iter().map(|row| (Reverse(row.totals.time / scope.ranks.len() as u64), row.routine));
    let largest = own.k_smallest(FUNCTIONS_KEPT).chain(routines.k_smallest(FUNCTIONS_KEPT / 4));
    largest.map(|(Reverse(time), name)| (name.to_owned(), time)).collect()
}

/// `None` if no rank was timed.
pub fn digest(scope: &Scope) -> Option<Digest> {
    let first = scope.each_rank().find(|rank| rank.run.is_some())?;
    let longest = scope.each_rank().filter_map(|rank| Some(rank.run.as_ref()?.elapsed)).max()?;
    let is_one_job = scope.only_job().is_ok_and(|(_, job)| job.is_parallel() || job.ranks.len() == 1);
    let elapsed =
        scope.profile.outcome.as_ref().filter(|_| !is_one_job).map_or(longest, |outcome| outcome.elapsed);
    let ranks = scope
        .jobs()
        .filter(|(_, job)| job.is_parallel())
        .map(|(_, job)| job.ranks.len() as u64)
        .max()
        .unwrap_or(1);
    let core_time: f64 = scope
        .each_rank()
        .filter_map(|rank| Some(rank.run.as_ref()?.elapsed as f64 * f64::from(rank.busy_threads())))
        .sum();
    let mean = ledger::mean(scope, &scope.ranks).filter(|_| first.mpi().is_some());
    let in_mpi = |mean: Ledger| mean.time(Part::MpiWait) + mean.time(Part::MpiTransfer);
    let is_sound = |rank: &Rank| rank.was_dismissed || rank.state == State::Finished;
    let outcome = scope.profile.outcome.as_ref().map(|outcome| outcome.exit).or(first.exit);
    Some(Digest {
        began: scope.profile.began,
        program: if is_one_job { program(scope, first) } else { overview::command(scope.profile) },
        ranks,
        cores: ((core_time / elapsed.max(1) as f64).round() as u64).max(1),
        elapsed,
        has_succeeded: scope.each_rank().all(is_sound) && outcome.is_none_or(|exit| exit == Exit::Code(0)),
        mpi_share: mean.and_then(|mean| ratio(in_mpi(mean), mean.total())),
        losses: findings::findings(scope)
            .iter()
            .filter(|one| one.gain > 0)
            .map(|one| (<&str>::from(one.kind).into(), one.gain))
            .collect(),
        functions: functions(scope),
    })
}

impl Digest {
    pub fn time_in(&self, function: &str) -> u64 {
        self.functions.iter().find(|(name, _)| name == function).map_or(0, |&(_, time)| time)
    }

    pub fn core_hours(&self, time: u64) -> f64 {
        self.cores as f64 * time as f64 / 3600e9
    }
}
