//! Where threads were asleep outside MPI, by the line of the user's code that led there.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_format::records::Reason;

use super::Scope;
use super::culprit::Judge;
use crate::model::{Code, Owner, Rank, Source, StackId};

pub struct Wait<'a> {
    pub rank: &'a Rank,
    pub thread: u32,
    /// `None` for a wait that had not ended, whose callers are not known.
    pub place: Option<Source>,
    pub call: &'a str,
    pub reason: Reason,
    pub time: u64,
}

/// The C library has several names for each function, and the plain one is the one that people know.
pub fn call_name(code: &Code, stack: StackId) -> &str {
    let outermost = code.places(stack).next().and_then(|place| code.sources(place).first());
    let name = outermost.map_or("", |source| code.name(source.function));
    let name = name.strip_prefix("__GI_").unwrap_or(name).trim_start_matches('_');
    match name.strip_prefix("IO_new_file_").or(name.strip_prefix("IO_file_")) {
        Some(method) => method,
        None => name.strip_prefix("libc_").or(name.strip_prefix("new_")).unwrap_or(name),
    }
}

/// Of the chosen ranks and threads, by falling time. Waiting in an OpenMP runtime is in the `openmp` table.
pub fn waits<'a>(scope: &Scope<'a>) -> Vec<Wait<'a>> {
    let code = scope.code();
    let mut judge = Judge::new(code);
    let mut waits = Vec::new();
    for rank in scope.each_rank() {
        let mut sums = IndexMap::<_, u64>::new();
        for blocked in &rank.blocked {
            let sample = blocked.sample;
            let is_chosen = scope.options.filter.has_thread(sample.thread);
            let path = judge.path(sample.stack);
            let is_users = |frame: &&Source| code.owner(frame.function) != Some(Owner::Package);
            if let Some(&deepest) = path.iter().rfind(is_users).or(path.last()).filter(|_| is_chosen) {
                let place = Some(deepest).filter(|&place| code.is_programs(place));
                *sums
                    .entry((sample.thread, place, call_name(code, sample.stack), blocked.reason))
                    .or_default() += sample.weight;
            }
        }
        waits.extend(sums.into_iter().map(|((thread, place, call, reason), time)| Wait {
            rank,
            thread,
            place,
            call,
            reason,
            time,
        }));
    }
    waits.into_iter().sorted_by_key(|wait| Reverse(wait.time)).collect()
}
