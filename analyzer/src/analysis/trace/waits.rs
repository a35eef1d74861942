//! Who waited for whom, and what that rank was doing instead.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::analysis::culprit::{Judge, Weights};
use crate::analysis::{Scope, waiting};
use crate::model::JobId;
use crate::model::timeline::steps::{Step, Steps, awaited_by_send};
use crate::model::timeline::{Kind, NO_CALL, Timeline};
use crate::model::{Rank, Source, StackId};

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

/// A call waited from its own begin until that of `awaited`.
#[derive(Clone, Copy)]
pub struct Wait {
    pub call: u32,
    pub awaited: u32,
    /// The waiting lane's call in which the two last met.
    met: u32,
    pub kind: WaitKind,
}

impl Timeline {
    pub fn waited(&self, wait: &Wait) -> u64 {
        self.call(wait.awaited).begin() - self.call(wait.call).begin()
    }
}

pub(super) fn find(timeline: &Timeline, steps: &Steps) -> Vec<Wait> {
    let awaited_in = timeline.collectives.iter().map(|collective| {
        let parts = timeline
            .parts_of(collective)
            .iter()
            .filter(|part| collective.kind != Kind::FromRoot || part.is_root);
        parts.map(|part| part.call).max_by_key(|&call| timeline.call(call).begin()).unwrap_or(NO_CALL)
    });
    let awaited_in = awaited_in.collect_vec();
    let mut waits = Vec::new();
    // On the present lane: the last call that involved each other lane, and the last collective.
    let mut lane = usize::MAX;
    let mut met = FxHashMap::default();
    let mut gathered = None;
    let mut partners = Vec::new();
    for (id, steps) in &steps.iter().chunk_by(|step| step.0) {
        if std::mem::replace(&mut lane, timeline.lane_of(id)) != lane {
            (met, gathered) = Default::default();
        }
        let call = timeline.call(id);
        let mut latest = None;
        let mut gathers = false;
        for (_, step) in steps {
            let (awaited, kind) = match step {
                Step::Enter(_) => continue,
                Step::Receive(message) | Step::Peek(message) => {
                    (timeline.messages[message as usize].send, WaitKind::LateSender)
                }
                Step::Sent(message) => {
                    (awaited_by_send(timeline, &timeline.messages[message as usize]), WaitKind::LateReceiver)
                }
                Step::Leave(part) => {
                    let part = &timeline.parts[part as usize];
                    let kind = match timeline.collectives[part.collective as usize].kind {
                        Kind::FromRoot => WaitKind::LateBroadcast,
                        Kind::ToRoot if part.is_root => WaitKind::EarlyReduce,
                        Kind::ToRoot => continue,
                        _ => WaitKind::AtCollective,
                    };
                    gathers = true;
                    (awaited_in[part.collective as usize], kind)
                }
            };
            let begin = timeline.call(awaited).begin();
            let partner = timeline.lane_of(awaited);
            partners.push(partner);
            // A call that ended before the other began did not need it.
            if partner != lane && begin > call.begin() && begin <= call.end() {
                latest = latest.max(Some((begin, kind, awaited, partner)));
            }
        }
        waits.extend(latest.map(|(_, kind, awaited, partner)| Wait {
            call: id,
            awaited,
            met: met.get(&partner).copied().max(gathered).unwrap_or(NO_CALL),
            kind,
        }));
        met.extend(partners.drain(..).map(|partner| (partner, id)));
        gathered = gathers.then_some(id).or(gathered);
    }
    waits
}

/// How far back each lane's waits are looked at.
const MOST: usize = 64;

/// When the two lanes of a wait last met: in a call of the waiting lane, or as the other waited for it.
fn since(timeline: &Timeline, waits: &[Wait], wait: &Wait) -> u64 {
    let lanes = [wait.call, wait.awaited].map(|call| &timeline.lanes[timeline.lane_of(call)]);
    let met = if wait.met == NO_CALL { lanes[0].start } else { timeline.call(wait.met).end() };
    let earlier = waits[..waits.partition_point(|other| other.call < wait.awaited)].iter().rev().take(MOST);
    let mut theirs =
        earlier.take_while(|other| other.call >= lanes[1].first && timeline.call(other.call).end() > met);
    let for_this = theirs.find(|other| (lanes[0].first..wait.call).contains(&other.awaited));
    for_this.map_or(met, |other| timeline.call(other.awaited).begin().max(met))
}

/// The earlier wait of the awaited lane that explains most of this one, if there is one.
fn passed_on(timeline: &Timeline, waits: &[Wait], index: usize) -> Option<usize> {
    let wait = &waits[index];
    let since = since(timeline, waits, &waits[index]);
    let before = |call: u32, end: usize| {
        let first = timeline.lanes[timeline.lane_of(call)].first;
        let overlap = move |at: usize| {
            let begin = timeline.call(waits[at].call).begin();
            let until = timeline.call(waits[at].awaited).begin();
            (waits[at].call >= first && until > since).then(|| (until - begin.max(since), at))
        };
        (end.saturating_sub(MOST)..end).rev().map_while(overlap)
    };
    let theirs = before(wait.awaited, waits.partition_point(|other| other.call < wait.awaited));
    let (total, longest) =
        theirs.fold((0, None), |(total, longest), one| (total + one.0, longest.max(Some(one))));
    let needed = timeline.waited(wait) / 2;
    (total > needed && total > needed + before(wait.call, index).map(|one| one.0).sum::<u64>())
        .then_some(longest?.1)
}

/// For each wait, the one at the start of its chain.
fn origins(timeline: &Timeline, waits: &[Wait]) -> Vec<u32> {
    use rayon::prelude::*;
    let mut origins: Vec<u32> = (0..waits.len())
        .into_par_iter()
        .map(|index| passed_on(timeline, waits, index).unwrap_or(index) as u32)
        .collect();
    // Each round halves the chains.
    for _ in 0..u32::BITS {
        let mut changed = false;
        for index in 0..origins.len() {
            let further = origins[origins[index] as usize];
            changed |= std::mem::replace(&mut origins[index], further) != further;
        }
        if !changed {
            break;
        }
    }
    // A chain that comes round to the rank that waits tells it nothing.
    let lane = |call| timeline.lane_of(call);
    for (index, origin) in origins.iter_mut().enumerate() {
        if lane(waits[*origin as usize].awaited) == lane(waits[index].call) {
            *origin = index as u32;
        }
    }
    origins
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

fn rows_of<'a>(scope: &Scope<'a>, job: JobId, timeline: &Timeline) -> Vec<WaitRow<'a>> {
    let code = scope.code();
    let waits = &super::analysed(scope, job).waits;
    let place = |call: u32| (timeline.lanes[timeline.lane_of(call)].rank, timeline.call(call).site());
    let mut excess: FxHashMap<_, Weights> = FxHashMap::default();
    let mut sums: IndexMap<_, (u64, u64), FxBuildHasher> = IndexMap::default();
    for (index, (wait, origin)) in waits.iter().zip(origins(timeline, waits)).enumerate() {
        let cause = place(waits[origin as usize].awaited);
        if origin as usize == index {
            let since = since(timeline, waits, wait);
            let excess = excess.entry(cause).or_default();
            for (call, sign) in [(wait.awaited, 1.0), (wait.call, -1.0)] {
                let begin = timeline.call(call).begin();
                excess.add_stretch(&timeline.lanes[timeline.lane_of(call)], since, begin, sign);
            }
        }
        let sum = sums.entry((wait.kind, place(wait.call), cause)).or_default();
        *sum = (sum.0 + 1, sum.1.saturating_add(timeline.waited(wait)));
    }
    let mut judge = Judge::new(code);
    let mut wholes = FxHashMap::default();
    let mut culprits = FxHashMap::default();
    for ((rank, site), excess) in excess {
        let activity = || waiting::activity(scope, &scope.profile.job(job).ranks[rank as usize]);
        let whole = wholes.entry(rank).or_insert_with(|| judge.totals(&activity()));
        culprits.extend(judge.culprit(&excess, whole).map(|culprit| ((rank, site), culprit.place)));
    }
    let mut rows: IndexMap<_, WaitRow> = IndexMap::new();
    for ((kind, (rank, site), (cause_rank, cause_site)), (count, time)) in sums {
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

/// The chosen ranks' waits, by falling time. Those of a job with no trace are estimates.
pub fn waits<'a>(scope: &Scope<'a>) -> Vec<WaitRow<'a>> {
    let rows = scope.jobs().flat_map(|(number, job)| match job.timeline.traced {
        true => rows_of(scope, number, &job.timeline),
        false => waiting::causes::estimate(scope, number),
    });
    rows.sorted_by_key(|row| Reverse(row.time)).collect()
}
