//! What is worth changing: the ledger's largest losses, each with its cause and the time that its fix would gain.
//!
//! The rules run in a fixed order, from causes to symptoms. Each takes the time that it explains out of the `case`,
//! with the waiting which that time causes on other ranks, so that no later rule reports it again.
//!
//! - `master`: a rank that only hands out work. `cores`, `blocking`, `files`, `memory`: time that is no computation.
//! - `balance`: uneven work. `messages`: the rest of the time in MPI, from its `calls`. `threads`, `pools`: workers that are no ranks.
//! - `python`: imports and the interpreter's lock. `footprint`: how much memory it takes. `rest`: what is left.

mod balance;
mod blocking;
mod calls;
mod case;
mod cores;
mod files;
mod footprint;
mod master;
mod memory;
mod messages;
mod pools;
mod python;
mod rest;
#[cfg(test)]
mod tests;
mod threads;

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::Scope;
use crate::base::text;
use crate::model::{Job, Rank, Source};
use case::Case;
pub use rest::verdict;

const MOST: usize = 5;
/// A smaller gain, as a share of the run or in nanoseconds, is within what a busy machine causes.
const LEAST_SHARE: f64 = 0.08;
const LEAST: u64 = 30_000_000;
/// No busy machine makes a program sleep, write or fault, so a smaller share of those is worth telling.
const LEAST_CERTAIN_SHARE: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Allocator,
    AllocatorChurn,
    Blocked,
    Files,
    Gil,
    Imbalance,
    Imports,
    LastTask,
    LateSender,
    Leak,
    Lock,
    LostCore,
    MemoryBound,
    MemoryGrowth,
    OutOfMemory,
    OverloadedMaster,
    Placement,
    Polling,
    SerialIo,
    SerialSection,
    SharedCores,
    Sleep,
    SlowHost,
    SlowRank,
    SmallCollectives,
    SmallRegions,
    Spinning,
    StartAndEnd,
    Straggler,
    SynchronousWrites,
    SystemTime,
    ThreadImbalance,
    ThreadLocks,
    TinyMessages,
    TinyWrites,
    Transfer,
    UnevenMemory,
    Unexplained,
}

impl Kind {
    /// It is told even if it gains no time.
    fn is_about_footprint(self) -> bool {
        matches!(self, Kind::OutOfMemory | Kind::Leak | Kind::MemoryGrowth | Kind::UnevenMemory)
    }

    fn least_share(self) -> f64 {
        use Kind::*;
        match self {
            Allocator | Files | SerialIo | Sleep | SynchronousWrites | TinyWrites => LEAST_CERTAIN_SHARE,
            _ => LEAST_SHARE,
        }
    }
}

pub struct Finding<'a> {
    pub kind: Kind,
    /// An estimate of what the run would shorten by. It is 0 where only memory is at stake.
    pub gain: u64,
    pub rank: Option<&'a Rank>,
    /// The culprit.
    pub place: Option<Source>,
    pub what: String,
    pub advice: &'static str,
    /// The id of the view that holds the figures behind it, in the row of its rank and place.
    pub view: &'static str,
}

impl Finding<'_> {
    pub fn message(&self) -> String {
        format!("{}. {}.", self.what, self.advice)
    }

    /// The message, after the gain.
    pub fn describe(&self) -> String {
        match self.gain {
            0 => self.message(),
            gain => format!("Gain ~{}: {}", text::time(gain), self.message()),
        }
    }
}

fn matters(gain: u64, runtime: u64) -> bool {
    gain >= LEAST && gain as f64 >= LEAST_SHARE * runtime as f64
}

type Rule = for<'a> fn(&mut Case<'a>) -> Option<Finding<'a>>;

const RULES: &[Rule] = &[
    cores::lost_cores,
    python::imports,
    python::gil,
    blocking::sleeps,
    blocking::locks,
    blocking::other_waits,
    blocking::unplaced_waits,
    files::file_time,
    footprint::out_of_memory,
    footprint::growth,
    footprint::uneven_memory,
    memory::kernel_time,
    memory::churn,
    master::overloaded_master,
    balance::uneven_work,
    messages::polling,
    messages::small_collectives,
    messages::tiny_messages,
    messages::chain,
    messages::placement,
    messages::transfer,
    memory::memory_bound,
    threads::thread_imbalance,
    threads::serial_threads,
    threads::spinning,
    threads::contended_locks,
    pools::uneven_threads,
    rest::unexplained_waiting,
    rest::start_and_end,
];

fn of_case(mut case: Case) -> Vec<Finding> {
    let mut found = Vec::new();
    for rule in RULES {
        if let Some(finding) = rule(&mut case).filter(|finding| {
            finding.kind.is_about_footprint() || case.is_worth_telling(finding.kind, finding.gain)
        }) {
            found.push(Finding { gain: finding.gain.min(case.longest_life), ..finding });
        }
    }
    found
}

fn of_job<'a>(scope: &Scope<'a>, job: &'a Job) -> Vec<Finding<'a>> {
    if job.mpi.is_some() {
        return Case::new(scope, &master::without_idle_master(scope)).map(of_case).unwrap_or_default();
    }
    // Processes with no MPI do not wait for each other as ranks do. The longest and the busiest decide the run's time.
    let most = |figure: fn(&Rank) -> Option<u64>| scope.each_rank().max_by_key(|rank| figure(rank));
    let chosen = [most(|rank| rank.run.as_ref()?.cpu()), most(|rank| Some(rank.run.as_ref()?.elapsed))];
    let cases = chosen.into_iter().flatten().dedup_by(|one, other| one.seat() == other.seat());
    let found = cases.filter_map(|rank| Case::new(scope, &[rank])).flat_map(of_case);
    found.unique_by(|finding| finding.kind).collect()
}

/// By falling gain, after any lack of memory.
pub fn findings<'a>(scope: &Scope<'a>) -> Vec<Finding<'a>> {
    let of_jobs = scope.jobs().flat_map(|(number, job)| of_job(&scope.of_job(number), job));
    let all = of_jobs.chain(pools::straggler(scope).or_else(|| pools::last_task(scope)));
    let all = all.sorted_by_key(|finding| Reverse((finding.kind == Kind::OutOfMemory, finding.gain)));
    let kept = all.enumerate().filter(|(index, finding)| *index < MOST || finding.kind.is_about_footprint());
    kept.map(|(_, finding)| finding).take(2 * MOST).collect()
}
