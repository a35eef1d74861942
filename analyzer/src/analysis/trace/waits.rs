//! Who waited for whom, and what that rank was doing instead.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::chains::Sums;
use crate::analysis::culprit::Judge;
use crate::analysis::{Scope, waiting};
use crate::model::{JobId, Rank, Source, StackId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitKind {
    LateReceiver,
    LateSender,
    AtCollective,
    LateBroadcast,
    EarlyReduce,
}

impl WaitKind {
    pub fn name(self) -> &'static str {
        match self {
            WaitKind::LateSender => "late_sender",
            WaitKind::LateReceiver => "late_receiver",
            WaitKind::AtCollective => "wait_at_collective",
            WaitKind::LateBroadcast => "late_broadcast",
            WaitKind::EarlyReduce => "early_reduce",
        }
    }
}

pub struct WaitRow<'a> {
    pub kind: WaitKind,
    pub rank: &'a Rank,
    pub site: StackId,
    /// `None` where the time is an estimate from a run with no trace.
    pub count: Option<u64>,
    pub time: u64,
    pub cause_rank: u32,
    /// The function that ran longer there, or with no samples to tell, the one that called MPI next.
    pub cause: Option<Source>,
    pub cause_guessed: bool,
}

fn rows_of<'a>(scope: &Scope<'a>, job: JobId) -> Vec<WaitRow<'a>> {
    let code = scope.code();
    let Sums { by_cause: sums, excess, .. } = &super::analysed(scope, job).sums;
    let mut judge = Judge::new(code);
    let mut wholes = FxHashMap::default();
    let mut culprits = FxHashMap::default();
    for (&(rank, site), excess) in excess {
        let activity = || waiting::activity(scope, &scope.profile.job(job).ranks[rank as usize]);
        let whole = wholes.entry(rank).or_insert_with(|| judge.totals(&activity()));
        culprits.extend(judge.culprit(excess, whole).map(|culprit| ((rank, site), culprit.place)));
    }
    let mut rows: IndexMap<_, WaitRow> = IndexMap::new();
    for (&(kind, (rank, site), (cause_rank, cause_site)), &(count, time)) in sums {
        let longest = culprits.get(&(cause_rank, cause_site)).copied();
        let cause = longest.or_else(|| code.caller(cause_site));
        let rank = &scope.profile.job(job).ranks[rank as usize];
        let key = (
            kind,
            rank.number,
            code.frames(site).take(2).collect_vec(),
            cause_rank,
            cause.map(|cause| cause.function),
        );
        let row = rows.entry(key).or_insert(WaitRow {
            kind,
            rank,
            site,
            count: None,
            time: 0,
            cause_rank,
            cause,
            cause_guessed: longest.is_none(),
        });
        *row.count.get_or_insert(0) += count;
        row.time = row.time.saturating_add(time);
    }
    rows.into_values().filter(|row| scope.has(row.rank)).collect()
}

/// The `most` longest of the chosen ranks' waits, by falling time. Those of a job with no trace are estimates.
pub fn waits<'a>(scope: &Scope<'a>, most: usize) -> Vec<WaitRow<'a>> {
    let rows = scope.jobs().map(|(number, job)| match job.timeline.shows_waits() {
        true => rows_of(scope, number),
        false => waiting::causes::estimate(scope, number, most),
    });
    let mut rows = rows.concat();
    // A stable sort would need as much memory again, and a large job has millions of rows.
    rows.par_sort_unstable_by_key(|row| {
        (Reverse(row.time), row.rank.seat(), row.site, row.kind, row.cause_rank, row.count)
    });
    rows.truncate(most);
    rows
}
