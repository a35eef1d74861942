//! Waits by call site, each with the rank and the code that it most likely waited for.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::calls::{self, Split};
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
        let mut samples = rank.samples.iter().chain(rank.blocked.iter().map(|blocked| &blocked.sample));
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

/// A rank's waiting, by kind and by the first site on each line.
fn by_site<'a>(
    splits: impl Iterator<Item = Split<'a>>,
    lines: &SiteLines,
) -> Box<[((WaitKind, StackId), u64)]> {
    let mut sums = IndexMap::<_, u64, FxBuildHasher>::default();
    for split in splits {
        if let Some(kind) = split.role.wait_kind(split.tally) {
            *sums.entry((kind, lines.first_on_line(split.tally.site))).or_default() += split.waited;
        }
    }
    sums.into_iter().collect()
}

/// Those of the chosen ranks of one job. All of its ranks are looked at for the causes.
pub fn estimate<'a>(scope: &Scope<'a>, number: JobId) -> Vec<WaitRow<'a>> {
    let job = scope.profile.job(number);
    let ranks: Vec<&Rank> = job.ranks.iter().filter(|rank| rank.mpi().is_some()).collect();
    if ranks.len() < 2 {
        return Vec::new();
    }
    let baselines = calls::baselines(scope, number);
    let lines = SiteLines::new(scope.code());
    let waits = ranks.iter().map(|rank| by_site(baselines.split(rank), &lines)).collect_vec();

    let mut at_sites = FxHashMap::<StackId, (Latest, f64)>::default();
    let mut partners = FxHashMap::<u32, Latest>::default();
    let mut anywhere = Latest::default();
    for (rank, waits) in ranks.iter().zip(&waits) {
        for &((_, site), waited) in waits {
            let (latest, mean) = at_sites.entry(site).or_default();
            latest.add(waited, rank.number);
            *mean += waited as f64 / ranks.len() as f64;
        }
        let in_all = waits.iter().map(|(_, waited)| waited).sum();
        anywhere.add(in_all, rank.number);
        for messages in rank.messages.iter().flatten() {
            partners.entry(messages.destination).or_default().add(in_all, rank.number);
        }
    }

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
        at_sites.iter().map(|(&site, &(_, mean))| (site, causes.at_site(site, mean))).collect();
    let in_chains = causes.in_chains();

    let mut rows = Vec::with_capacity(waits.iter().flatten().filter(|(_, time)| *time > 0).count());
    for (&rank, waits) in ranks.iter().zip(waits).filter(|(rank, _)| scope.has(rank)) {
        for ((kind, site), time) in waits.into_iter().filter(|&(_, time)| time > 0) {
            let candidates = match kind {
                WaitKind::LateSender | WaitKind::LateReceiver => partners.get(&rank.number),
                _ => Some(&at_sites[&site].0),
            };
            let late =
                candidates.into_iter().chain([&anywhere]).find_map(|latest| latest.other_than(rank.number));
            let cause_rank = late.expect("the job has another rank");
            let excess = causes.on_rank(cause_rank);
            let if_enough = excess.filter(|&(_, excess)| excess >= EXPLAINED * at_sites[&site].1);
            let guesses = [
                of_sites[&site],
                if_enough.map(|(place, _)| place),
                in_chains,
                excess.map(|(place, _)| place),
            ];
            let cause = guesses.into_iter().flatten().find(|&place| causes.has_run(cause_rank, place));
            rows.push(WaitRow {
                kind,
                rank,
                site,
                count: None,
                time,
                cause_rank,
                cause,
                cause_guessed: true,
            });
        }
    }
    rows
}
