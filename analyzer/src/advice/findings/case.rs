//! One job's account, from which the rules take what they explain.
//!
//! The run lasts as long as the mean rank is *busy*, transfers and waits. Removing some busy time shortens the run by
//! what it takes from the busiest rank. If rank 1 computes for 2 s and sleeps for 3, and rank 0 computes for 2 and
//! waits for 3, then the mean rank sleeps for 1.5 s and waits for 1.5 s. Without the sleep the run gains 3 s, so that
//! cause takes all of the waiting along, and none is left to be reported as imbalance.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::calls::Classes;
use super::{Kind, LEAST};
use crate::analysis::culprit::{self, Culprit, Judge, Weights};
use crate::analysis::ledger::{self, Ledger, Part};
use crate::analysis::waiting::calls::{self, Baselines};
use crate::analysis::waiting::steps::{self, Steps};
use crate::analysis::{Scope, waiting};
use crate::base::text;
use crate::model::{Job, Rank, Run, Source, StackId};

/// The parts of the ledger in which a rank keeps others waiting.
const BUSY: [Part; 7] =
    [Part::Compute, Part::System, Part::Io, Part::ThreadWait, Part::Blocked, Part::NoCore, Part::Profiler];

pub struct Entry<'a> {
    pub rank: &'a Rank,
    pub run: &'a Run,
    pub ledger: Ledger,
    /// What no rule has taken yet.
    pub busy: u64,
    /// The time in the kernel that a finding has put down to growing memory.
    pub faults_of_growth: u64,
}

/// What removing some of each rank's busy time would do.
pub struct Relief {
    times: Vec<u64>,
    pub gain: u64,
    /// The index of the entry with most of that time.
    pub worst: usize,
}

impl Relief {
    pub fn most(&self) -> u64 {
        self.times[self.worst]
    }

    pub fn sum(&self) -> u64 {
        self.times.iter().sum()
    }

    pub fn mean(&self) -> u64 {
        self.sum() / self.times.len() as u64
    }
}

pub struct Case<'a> {
    /// All the chosen ranks of the job.
    pub scope: Scope<'a>,
    pub job: &'a Job,
    /// Those that were timed and take part. There is at least one.
    pub entries: Vec<Entry<'a>>,
    /// The measured part, or with no MPI, the whole run.
    pub runtime: u64,
    pub longest_life: u64,
    /// The mean rank's waiting that no rule has explained yet.
    pub waiting: u64,
    /// The part of that which is imbalance within steps, beyond that of the totals.
    pub moving: u64,
    /// The time that a finding has put down to Python's imports, and the part of that which waited for files.
    pub importing: u64,
    pub importing_on_files: u64,
    /// Its ranks take turns on cores, so a message takes as long as its other end waits for one.
    pub is_crowded: bool,
    pub steps: Arc<Steps>,
    pub baselines: Arc<Baselines>,
    /// The tallies of all entries.
    pub calls: Classes<'a>,
    /// The stacks whose time a rule has taken.
    pub explained: FxHashSet<StackId>,
    pub judge: Judge<'a>,
}

/// That of the thread which makes the MPI calls.
fn followed_ledger(scope: &Scope, rank: &Rank) -> Option<Ledger> {
    let ledger = ledger::ledger(scope, rank)?;
    if !waiting::has_delegated(rank) {
        return Some(ledger);
    }
    let threads = u64::from(rank.busy_threads());
    let waited: u64 = calls::baselines(scope, rank.job).split(rank).map(|split| split.waited).sum();
    let transfer = waiting::in_other_threads(rank).saturating_sub(waited);
    Some(ledger.with_delegated(waited / threads, transfer / threads))
}

impl<'a> Case<'a> {
    /// `None` if none of the ranks was timed.
    pub fn new(scope: &Scope<'a>, ranks: &[&'a Rank]) -> Option<Case<'a>> {
        let entry = |&rank: &&'a Rank| {
            let ledger = followed_ledger(scope, rank)?;
            let busy = BUSY.iter().map(|&part| ledger.time(part)).sum();
            Some(Entry { rank, run: rank.run.as_deref()?, ledger, busy, faults_of_growth: 0 })
        };
        let entries: Vec<Entry> = ranks.iter().filter_map(entry).collect();
        let number = entries.first()?.rank.job;
        let longest_life = scope.ranks.iter().filter_map(|rank| Some(rank.run.as_ref()?.elapsed)).max()?;
        let measured = entries.iter().filter_map(|entry| Some(entry.rank.mpi()?.measured)).max();
        let taking_part =
            if ranks.len() == scope.ranks.len() { scope.clone() } else { scope.with_ranks(ranks) };
        let baselines = calls::baselines(scope, number);
        let calls = Classes::of(&baselines, entries.iter().map(|entry| entry.rank));
        let mut case = Case {
            scope: scope.clone(),
            job: scope.profile.job(number),
            entries,
            runtime: measured.unwrap_or(longest_life),
            longest_life,
            waiting: 0,
            moving: 0,
            importing: 0,
            importing_on_files: 0,
            is_crowded: false,
            steps: steps::steps(&taking_part),
            baselines,
            calls,
            explained: FxHashSet::default(),
            judge: Judge::new(scope.code()),
        };
        if measured.is_some() && case.entries.len() > 1 {
            // A rank that is done early waits too, though in `MPI_Finalize`.
            case.waiting = case.mean(|entry| entry.ledger.time(Part::MpiWait)).max(case.uneven());
            case.moving = case.steps.imbalance().min(case.waiting).saturating_sub(case.uneven());
        }
        Some(case)
    }

    pub fn mean(&self, value: impl Fn(&Entry) -> u64) -> u64 {
        self.entries.iter().map(value).sum::<u64>() / self.entries.len() as u64
    }

    pub fn busiest(&self) -> &Entry<'a> {
        self.entries.iter().rev().max_by_key(|entry| entry.busy).expect("a case has an entry")
    }

    /// The imbalance of the totals.
    pub fn uneven(&self) -> u64 {
        self.busiest().busy - self.mean(|entry| entry.busy)
    }

    /// The waiting that no imbalance explains.
    pub fn waiting_in_balance(&self) -> u64 {
        self.waiting.saturating_sub(self.uneven() + self.moving)
    }

    pub fn relief(&self, time: impl Fn(&Entry) -> u64) -> Relief {
        let times: Vec<u64> = self.entries.iter().map(|entry| time(entry).min(entry.busy)).collect();
        let after = self.entries.iter().zip(&times).map(|(entry, time)| entry.busy - time).max().unwrap_or(0);
        let worst = (0..times.len()).rev().max_by_key(|&index| times[index]).unwrap_or(0);
        Relief { gain: self.busiest().busy - after, worst, times }
    }

    /// What some stacks add to the late rank of each step, beyond what the totals show.
    pub fn moving_in(&self, stacks: &FxHashSet<StackId>, relief: &Relief) -> u64 {
        let excess = self.steps.meetings.iter().flat_map(|meeting| meeting.excess.iter());
        let excess: f64 = excess.filter(|(stack, _)| stacks.contains(stack)).map(|(_, weight)| weight).sum();
        (excess as u64).saturating_sub(relief.gain.saturating_sub(relief.mean())).min(self.moving)
    }

    /// Takes the time out of the account, with this much of the imbalance that moves.
    pub fn take(&mut self, relief: &Relief, moving: u64) {
        for (entry, time) in self.entries.iter_mut().zip(&relief.times) {
            entry.busy -= time;
        }
        self.moving -= moving;
        if self.entries.len() > 1 {
            self.waiting = (self.waiting + relief.mean()).saturating_sub(relief.gain + moving);
        }
    }

    /// Takes up to this much of the waiting that no imbalance explains, and returns how much that is.
    pub fn take_waiting(&mut self, most: u64) -> u64 {
        let taken = most.min(self.waiting_in_balance());
        self.waiting -= taken;
        taken
    }

    pub fn matters(&self, gain: u64) -> bool {
        super::matters(gain, self.runtime)
    }

    pub fn is_worth_telling(&self, kind: Kind, gain: u64) -> bool {
        gain >= LEAST && gain as f64 >= kind.least_share() * self.runtime as f64
    }

    /// What a rank's main thread did, without what has been explained.
    pub fn activity(&self, rank: &Rank) -> Weights {
        let mut activity = waiting::activity(&self.scope, rank);
        activity.retain(|stack| !self.explained.contains(&stack));
        activity
    }

    /// The culprit of a loss among all that a rank did.
    pub fn culprit(&mut self, rank: &Rank, loss: &Weights) -> Option<Culprit> {
        let whole = self.judge.totals(&waiting::activity(&self.scope, rank));
        self.judge.culprit(loss, &whole)
    }

    /// `Rank 3`, or what stands for it where there are no ranks.
    pub fn who(&self, rank: &Rank) -> String {
        match self.scope.ranks.len() {
            _ if self.job.is_parallel() => format!("Rank {}", self.scope.label(rank)),
            1 => "The program".into(),
            _ => format!("Process {}", self.scope.label(rank)),
        }
    }

    /// The same, or that all ranks have about as much.
    pub fn who_has(&self, relief: &Relief) -> String {
        const ALIKE: f64 = 0.75;
        if relief.times.len() > 1
            && relief.times.iter().all(|&time| time as f64 >= ALIKE * relief.most() as f64)
        {
            return "Every rank".into();
        }
        self.who(self.entries[relief.worst].rank)
    }

    /// Says so, if the gain is mostly more than the mean rank's own time.
    pub fn and_others_wait(&self, relief: &Relief, gain: u64) -> &'static str {
        if gain > relief.mean() + relief.mean() / 2 { ", while other ranks wait" } else { "" }
    }

    /// ` in solve (solver.c:88)`, or nothing.
    pub fn at(&self, place: Option<Source>) -> String {
        place.map(|place| format!(" in {}", culprit::describe(self.scope.code(), place))).unwrap_or_default()
    }

    /// The same, with the culprit's hot callee.
    pub fn within(&self, culprit: Option<Culprit>) -> String {
        culprit.map(|culprit| format!(" in {}", culprit.describe(self.scope.code()))).unwrap_or_default()
    }

    pub fn share(&self, time: u64) -> String {
        text::percent(time as f64 / self.runtime as f64)
    }

    /// Whether any rank calls a routine whose name starts so.
    pub fn calls_any(&self, starts: &[&str]) -> bool {
        let mut routines = self.baselines.routines().map(|routine| self.scope.code().text(routine));
        routines.any(|routine| starts.iter().any(|start| routine.starts_with(start)))
    }
}
