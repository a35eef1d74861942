//! What is worth changing, by the time that each change would gain.
//!
//! Each rule looks at one job: `balance` at uneven work, `messages` at MPI, `machine` at cores, memory and the
//! kernel, and `resources` at threads and files.

mod balance;
mod machine;
mod messages;
mod resources;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::Scope;
use crate::analysis::efficiency::{Efficiency, efficiency};
use crate::base::text;
use crate::model::{Job, Rank, Source};

pub const NONE: &str = "Nothing stands out.";
const MOST: usize = 5;
/// A smaller gain, as a share of the run or in nanoseconds, is within what a busy machine causes.
const LEAST_SHARE: f64 = 0.08;
const LEAST: u64 = 30_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Imbalance,
    LateSender,
    MemoryBound,
    Placement,
    Polling,
    SerialIo,
    SerialSection,
    SharedCores,
    SlowHost,
    SmallRegions,
    Straggler,
    SystemTime,
    ThreadImbalance,
    ThreadLocks,
    TinyMessages,
    TinyWrites,
}

pub struct Finding<'a> {
    pub kind: Kind,
    /// An estimate. Gains overlap, and do not add up.
    pub gain: u64,
    pub rank: Option<&'a Rank>,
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
        format!("Gain ~{}: {}", text::time(self.gain), self.message())
    }
}

fn matters(gain: u64, runtime: u64) -> bool {
    gain >= LEAST && gain as f64 >= LEAST_SHARE * runtime as f64
}

/// What the rules look at.
struct Case<'a, 's> {
    scope: &'s Scope<'a>,
    job: &'a Job,
    /// `None` with no MPI.
    efficiency: Option<Efficiency<'a>>,
    runtime: u64,
}

impl Case<'_, '_> {
    fn matters(&self, gain: u64) -> bool {
        matters(gain, self.runtime)
    }

    /// ` in solve (solver.c:88)`, or nothing.
    fn at(&self, place: Option<Source>) -> String {
        place.map(|place| format!(" in {}", self.scope.code().describe(place))).unwrap_or_default()
    }

    fn share(&self, time: u64) -> String {
        text::percent(time as f64 / self.runtime as f64)
    }
}

type Rule = for<'a> fn(&Case<'a, '_>) -> Option<Finding<'a>>;

const RULES: &[Rule] = &[
    balance::uneven_work,
    messages::late_sender,
    messages::tiny_messages,
    messages::polling,
    messages::placement,
    machine::shared_cores,
    machine::memory_bound,
    machine::system_time,
    resources::thread_imbalance,
    resources::serial_threads,
    resources::tiny_writes,
    resources::one_writer,
];

fn of_job<'a>(scope: &Scope<'a>, job: &'a Job) -> Vec<Finding<'a>> {
    let efficiency = efficiency(scope);
    let elapsed =
        scope.ranks.iter().filter_map(|rank| rank.run.as_ref()).map(|run| run.elapsed).max().unwrap_or(0);
    let case =
        Case { scope, job, runtime: efficiency.as_ref().map_or(elapsed, |model| model.runtime), efficiency };
    let found = RULES
        .iter()
        .filter_map(|rule| rule(&case))
        .map(|finding| Finding { gain: finding.gain.min(case.runtime), ..finding });
    let mut found = found.filter(|finding| case.matters(finding.gain)).collect_vec();
    // Where files explain most of a general finding, that one would only say the same less well.
    let in_files = found
        .iter()
        .filter(|finding| matches!(finding.kind, Kind::TinyWrites | Kind::SerialIo))
        .map(|finding| finding.gain)
        .max()
        .unwrap_or(0);
    found.retain(|finding| {
        !matches!(finding.kind, Kind::Imbalance | Kind::SerialSection | Kind::SystemTime)
            || finding.gain > 2 * in_files
    });
    found
}

/// By falling gain.
pub fn findings<'a>(scope: &Scope<'a>) -> Vec<Finding<'a>> {
    let all = scope
        .jobs()
        .flat_map(|(number, job)| of_job(&scope.of_job(number), job))
        .chain(resources::straggler(scope));
    all.sorted_by_key(|finding| Reverse(finding.gain)).take(MOST).collect()
}
