//! What was not measured, or not exactly, and what to do about it.
//!
//! - `run`, `rank`, `counters`: what to look for in the whole profile, in a rank, and in its counts.
//! - `coverage`: what the samples miss.
//! - `collector`: the words for what the collector noted itself.

mod collector;
mod counters;
mod coverage;
mod kind;
mod rank;
mod run;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use crate::analysis::ledger::{self, Part};
use crate::analysis::spread::ratio;
use crate::analysis::{Scope, crash};
use crate::base::{NumberSet, text};
use crate::model::Rank;
use counters::Refusals;
pub use counters::refusal;
pub use kind::Kind;
use rank::one_rank;
use run::whole_profile;

pub struct Entry<'a> {
    /// `None` for what concerns the whole profile.
    pub rank: Option<&'a Rank>,
    pub problem: Kind,
    pub count: u64,
    /// What happened, what it costs, and what to do.
    pub advice: String,
}

/// The entries that say the same, as one.
pub struct Note {
    pub problem: Kind,
    pub text: String,
}

/// The collector's own time is pointed out above this share of the run, unless it is within a few samples of none.
const COSTLY: f64 = 0.05;
const LEAST_OVERHEAD: u64 = 40_000_000;

fn overhead(scope: &Scope) -> Option<String> {
    let ledgers = || scope.ranks.iter().filter_map(|rank| ledger::ledger(scope, rank));
    let own: u64 = ledgers().map(|ledger| ledger.time(Part::Profiler)).sum();
    let share =
        ratio(own, scope.ranks.iter().filter_map(|rank| rank.account()).map(|account| account.wall).sum())?;
    (share > COSTLY && own > LEAST_OVERHEAD).then(|| {
        format!(
            "rankscope's own work is about {} of the measured time, so the program is faster without it; \
             it grows with the number of calls, --mpi-depth, --heap and --rate",
            text::percent(share)
        )
    })
}

fn each_entry<'a>(scope: &Scope<'a>, mut take: impl FnMut(Entry<'a>)) {
    whole_profile(scope, |problem, count, advice| take(Entry { rank: None, problem, count, advice }));
    if let Some(advice) = overhead(scope) {
        take(Entry { rank: None, problem: Kind::Overhead, count: 1, advice });
    }
    let mut refusals = Refusals::default();
    for &rank in scope.ranks.iter() {
        one_rank(scope, rank, &mut refusals, |problem, count, advice| {
            take(Entry { rank: Some(rank), problem, count, advice })
        });
    }
}

pub fn entries<'a>(scope: &Scope<'a>) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    each_entry(scope, |entry| entries.push(entry));
    entries
}

pub fn notes(scope: &Scope) -> Vec<Note> {
    let mut groups = IndexMap::<(Kind, String), Vec<&Rank>, FxBuildHasher>::default();
    each_entry(scope, |entry| groups.entry((entry.problem, entry.advice)).or_default().extend(entry.rank));
    // The rank that crashed matters more than those that were ended along with it.
    groups.sort_by_key(|&(problem, _), ranks| {
        !(problem == Kind::Killed && ranks.iter().any(|rank| crash::is_own_fault(rank)))
    });
    let note = |((problem, advice), ranks): ((_, String), Vec<&Rank>)| {
        let text = match ranks.iter().map(|rank| rank.job).all_equal_value() {
            _ if ranks.is_empty() || ranks.len() == scope.ranks.len() => advice,
            Ok(job) => {
                let of_job = if scope.has_several_jobs() { format!(" of job {job}") } else { String::new() };
                format!(
                    "{}{of_job}: {advice}",
                    NumberSet::of(ranks.iter().map(|rank| rank.number)).as_ranks()
                )
            }
            Err(_) => format!("{}: {advice}", text::count(ranks.len(), "rank")),
        };
        Note { problem, text }
    };
    groups.into_iter().map(note).collect()
}

/// The notes on what makes figures wrong rather than absent, which every output must mention.
pub fn unsound(scope: &Scope) -> Vec<String> {
    if scope.profile.damage.is_empty()
        && !scope.profile.incomplete
        && scope.ranks.iter().all(|rank| rank.lost_chunks == 0)
    {
        return Vec::new();
    }
    notes(scope).into_iter().filter(|note| note.problem.makes_figures_wrong()).map(|note| note.text).collect()
}
