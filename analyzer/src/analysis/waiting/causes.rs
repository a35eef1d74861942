//! Waits by call site, each with the rank and the code that it most likely waited for.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::calls;
use super::steps::{self, Steps};
use crate::analysis::Scope;
use crate::analysis::culprit::{Judge, Weights};
use crate::analysis::mpi::SiteLines;
use crate::analysis::trace::waits::{WaitKind, WaitRow};
use crate::model::{Job, JobId, Rank, Source, StackId};

/// The steps explain a site's waiting if their imbalance is this share of it.
const EXPLAINED: f64 = 0.3;

/// The two ranks that wait least at a site, each after its time there.
#[derive(Default)]
struct Latest([Option<(u64, u32)>; 2]);

impl Latest {
    fn add(&mut self, waited: u64, rank: u32) {
        let new = (waited, rank);
        self.0 = match self.0 {
            [None, _] => [Some(new), None],
            [Some(first), _] if new < first => [Some(new), Some(first)],
            [first, second] => [first, Some(second.map_or(new, |second| second.min(new)))],
        };
    }

    fn other_than(&self, rank: u32) -> Option<u32> {
        self.0.iter().flatten().map(|&(_, late)| late).find(|&late| late != rank)
    }
}

struct Causes<'a, 's> {
    scope: &'s Scope<'a>,
    job: &'a Job,
    steps: &'s Steps,
    judge: Judge<'a>,
    mean: Weights,
    of_rank: FxHashMap<u32, Option<(Source, f64)>>,
}

impl Causes<'_, '_> {
    /// What the late ranks ran beyond the mean, if the steps that end at a site explain the mean rank's waiting there.
    fn at_site(&mut self, site: StackId, waited: f64) -> Option<Source> {
        let meetings = self.steps.meetings.iter().filter(|meeting| meeting.sites.contains(&site));
        let uneven = meetings.max_by(|one, other| one.imbalance.total_cmp(&other.imbalance));
        let uneven = uneven.filter(|meeting| meeting.imbalance >= EXPLAINED * waited)?;
        let whole = self.judge.totals(&self.steps.sum(|meeting| &meeting.late));
        Some(self.judge.culprit(&uneven.excess, &whole)?.place)
    }

    /// What ranks that take turns run.
    fn in_chains(&mut self) -> Option<Source> {
        let whole = self.judge.totals(&self.mean);
        Some(self.judge.culprit(&self.steps.held_back, &whole)?.place)
    }

    /// Ranks with code of their own, as in a pipeline, do not all take part in a site's steps.
    fn has_run(&mut self, rank: u32, place: Source) -> bool {
        let rank = &self.job.ranks[rank as usize];
        let mut samples = rank.running_and_blocked();
        samples
            .any(|sample| self.judge.path(sample.stack).iter().any(|frame| frame.function == place.function))
    }

    /// What a rank ran beyond the mean, over the whole run, and for how long.
    fn on_rank(&mut self, rank: u32) -> Option<(Source, f64)> {
        *self.of_rank.entry(rank).or_insert_with(|| {
            let mut excess = super::activity(self.scope, &self.job.ranks[rank as usize]);
            let whole = self.judge.totals(&excess);
            excess.add_all(&self.mean, -1.0);
            Some((self.judge.culprit(&excess, &whole)?.place, self.judge.totals(&excess).all))
        })
    }
}

/// A rank's waiting of one kind on one line, for which the line's first site stands.
struct Wait {
    time: u64,
    rank: u32,
    site: StackId,
    kind: WaitKind,
}

/// Who waits how long, over a whole job.
#[derive(Default)]
struct Waiting {
    /// With the mean rank's waiting there.
    at_sites: FxHashMap<StackId, (Latest, f64)>,
    /// By rank, among those that send to it.
    partners: Vec<Latest>,
    anywhere: Latest,
    /// Those of the chosen ranks.
    longest: Vec<Wait>,
}

impl Waiting {
    fn of(scope: &Scope, number: JobId, ranks: &[&Rank], most: usize) -> Waiting {
        let baselines = calls::baselines(scope, number);
        let lines = SiteLines::new(scope.code());
        let mut waiting = Waiting::default();
        waiting.partners.resize_with(scope.profile.job(number).ranks.len(), Latest::default);
        let mut own = IndexMap::<(WaitKind, StackId), u64, FxBuildHasher>::default();
        for &rank in ranks {
            own.clear();
            for split in baselines.split(rank) {
                if let Some(kind) = split.role.wait_kind(&split.tally) {
                    *own.entry((kind, lines.first_on_line(split.tally.site))).or_default() += split.waited;
                }
            }
            let is_chosen = scope.has(rank);
            for (&(kind, site), &time) in &own {
                let (latest, mean) = waiting.at_sites.entry(site).or_default();
                latest.add(time, rank.number);
                *mean += time as f64 / ranks.len() as f64;
                if is_chosen && time > 0 {
                    waiting.longest.push(Wait { time, rank: rank.number, site, kind });
                }
            }
            waiting.add_total(rank, own.values().sum());
            waiting.keep_longest(most);
        }
        waiting
    }

    fn add_total(&mut self, rank: &Rank, time: u64) {
        self.anywhere.add(time, rank.number);
        for messages in rank.sent() {
            if let Some(partners) = self.partners.get_mut(messages.destination as usize) {
                partners.add(time, rank.number);
            }
        }
    }

    fn keep_longest(&mut self, most: usize) {
        if self.longest.len() > most.saturating_mul(2) {
            self.longest.select_nth_unstable_by_key(most, |wait| {
                (Reverse(wait.time), wait.rank, wait.site, wait.kind)
            });
            self.longest.truncate(most);
        }
    }

    /// The rank that a wait was most likely for.
    fn late_rank(&self, wait: &Wait) -> u32 {
        let candidates = match wait.kind {
            WaitKind::LateSender | WaitKind::LateReceiver => &self.partners[wait.rank as usize],
            _ => &self.at_sites[&wait.site].0,
        };
        let late = candidates.other_than(wait.rank).or_else(|| self.anywhere.other_than(wait.rank));
        late.expect("the job has another rank")
    }
}

/// Those of the chosen ranks of one job, or at least the `most` longest. All of its ranks are looked at for the causes.
pub fn estimate<'a>(scope: &Scope<'a>, number: JobId, most: usize) -> Vec<WaitRow<'a>> {
    let job = scope.profile.job(number);
    let ranks: Vec<&Rank> = job.ranks.iter().filter(|rank| rank.mpi().is_some()).collect();
    if ranks.len() < 2 {
        return Vec::new();
    }
    let waiting = Waiting::of(scope, number, &ranks, most);
    let whole_job = if scope.of_job(number).ranks.len() == job.ranks.len() {
        scope.of_job(number)
    } else {
        scope.with_ranks(&ranks)
    };
    let steps = steps::steps(&whole_job);
    let mean = super::mean_activity(scope, &ranks);
    let judge = Judge::new(scope.code());
    let mut causes = Causes { scope, job, steps: &steps, judge, mean, of_rank: FxHashMap::default() };
    let of_sites: FxHashMap<_, _> =
        waiting.at_sites.iter().map(|(&site, &(_, mean))| (site, causes.at_site(site, mean))).collect();
    let in_chains = causes.in_chains();

    let row = |wait: &Wait| {
        let &Wait { time, site, kind, .. } = wait;
        let cause_rank = waiting.late_rank(wait);
        let excess = causes.on_rank(cause_rank);
        let if_enough = excess.filter(|&(_, excess)| excess >= EXPLAINED * waiting.at_sites[&site].1);
        let guesses =
            [of_sites[&site], if_enough.map(|(place, _)| place), in_chains, excess.map(|(place, _)| place)];
        let cause = guesses.into_iter().flatten().find(|&place| causes.has_run(cause_rank, place));
        let rank = &job.ranks[wait.rank as usize];
        WaitRow { kind, rank, site, count: None, time, cause_rank, cause, cause_guessed: true }
    };
    waiting.longest.iter().map(row).collect()
}
