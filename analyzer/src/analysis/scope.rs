//! A profile together with the user's choice of what to look at.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::Filter;
use super::cache::Cache;
use crate::base::error::refuse;
use crate::base::{NumberSet, Result, text};
use crate::model::timeline::Lane;
use crate::model::{Code, Job, JobId, Measure, Profile, Rank};
use crate::network::{self, Network};

#[derive(Default, Clone)]
pub struct Options {
    pub job: Option<JobId>,
    pub ranks: Option<NumberSet>,
    pub network: network::Options,
    /// The name of what stacks are weighed by, if that is not what the run sampled.
    pub measure: Option<String>,
    pub filter: Filter,
    /// The level whose iterations are shown, if that is not the time step's.
    pub loop_level: Option<usize>,
    /// Where source trees have been moved to.
    pub source_paths: Vec<PathBuf>,
}

/// What every choice of a job's ranks shares.
struct OfJob {
    /// `None` for a job that is not chosen or uses no MPI.
    network: Option<Network>,
    cache: Cache,
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub profile: &'a Profile,
    pub options: Arc<Options>,
    pub measure: Measure,
    /// The chosen ranks, missing ones included, by job and rank.
    pub ranks: Arc<[&'a Rank]>,
    jobs: Arc<[OfJob]>,
    cache: Arc<Cache>,
}

fn chosen_measure(profile: &Profile, name: Option<&str>) -> Result<Measure> {
    let Some(name) = name else { return Ok(profile.sampled.clone()) };
    let measures = profile.measures();
    match measures.iter().find(|measure| measure.name().eq_ignore_ascii_case(name.trim())) {
        Some(measure) => Ok(measure.clone()),
        None => {
            let known = measures.iter().map(Measure::name).join(", ");
            refuse!("the profile has no measure \"{name}\"; it has {known}")
        }
    }
}

impl<'a> Scope<'a> {
    pub fn new(profile: &'a Profile, options: Options) -> Result<Scope<'a>> {
        if let Some(job) = options.job.filter(|job| job.index() >= profile.jobs.len()) {
            let jobs = text::count(profile.jobs.len(), "job");
            refuse!("there is no job {job}: the profile has {jobs}, numbered from 0");
        }
        options.filter.check(&profile.code)?;
        let measure = chosen_measure(profile, options.measure.as_deref())?;
        if matches!(measure, Measure::BytesSent | Measure::Heap(_)) && options.filter.threads.is_some() {
            refuse!("bytes are not counted by thread, so --threads does not apply to them");
        }

        let mut ranks = Vec::new();
        let mut jobs = Vec::new();
        let mut largest_job = 0;
        for (number, job) in (0..).map(JobId).zip(&profile.jobs) {
            let mut network = None;
            if options.job.is_none_or(|chosen| chosen == number) {
                let is_chosen = |rank: &&Rank| {
                    !rank.is_outside_stretch
                        && options.ranks.as_ref().is_none_or(|set| set.contains(rank.number))
                };
                ranks.extend(job.ranks.iter().filter(is_chosen));
                largest_job = largest_job.max(job.ranks.len());
                if job.mpi.is_some() {
                    network = Some(Network::new(job, &options.network)?);
                }
            }
            jobs.push(OfJob { network, cache: Cache::default() });
        }
        if profile.stretch.is_some() && ranks.iter().all(|rank| rank.run.is_none()) {
            let end = profile.ranks().map(|rank| rank.series.life().to).max().unwrap_or(0);
            refuse!(
                "no chosen rank has a checkpoint in that stretch of the run's {}; choose a wider one",
                text::time(end)
            );
        }
        if let Some(chosen) = options.ranks.as_ref().filter(|_| ranks.is_empty()) {
            let size = text::count(largest_job, "rank");
            refuse!("there is no {}: the job has {size}, numbered from 0", chosen.as_ranks());
        }
        Ok(Scope {
            profile,
            options: options.into(),
            measure,
            ranks: ranks.into(),
            jobs: jobs.into(),
            cache: Arc::default(),
        })
    }

    /// The same options, on some of the chosen ranks.
    pub fn with_ranks(&self, ranks: &[&'a Rank]) -> Scope<'a> {
        Scope { ranks: ranks.into(), cache: Arc::default(), ..self.clone() }
    }

    pub fn with_measure(&self, measure: Measure) -> Scope<'a> {
        Scope { measure, cache: Arc::default(), ..self.clone() }
    }

    /// The chosen ranks of one job.
    pub fn of_job(&self, job: JobId) -> Scope<'a> {
        let start = self.ranks.partition_point(|rank| rank.job < job);
        let end = self.ranks.partition_point(|rank| rank.job <= job);
        if end - start == self.ranks.len() { self.clone() } else { self.with_ranks(&self.ranks[start..end]) }
    }

    /// A result for this choice of ranks, which is worked out only once.
    pub(crate) fn cached<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        self.cache.get_or_make(make)
    }

    /// The same for a result that covers a whole job, whichever of its ranks are chosen.
    pub(crate) fn cached_for_job<T: Any + Send + Sync>(
        &self,
        job: JobId,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        self.jobs[job.index()].cache.get_or_make(make)
    }

    /// The chosen ranks, in an iterator that outlives the scope.
    pub fn each_rank(&self) -> impl Iterator<Item = &'a Rank> + use<'a> {
        let ranks = self.ranks.clone();
        (0..ranks.len()).map(move |index| ranks[index])
    }

    pub fn has(&self, rank: &Rank) -> bool {
        // Mostly all the ranks of one job are chosen.
        let is_in_its_place =
            self.ranks.get(rank.number as usize).is_some_and(|&chosen| std::ptr::eq(chosen, rank));
        is_in_its_place || self.ranks.binary_search_by_key(&rank.seat(), |chosen| chosen.seat()).is_ok()
    }

    /// The lanes of one job's chosen ranks.
    pub fn lanes(&self, job: JobId) -> impl Iterator<Item = &'a Lane> {
        let job = self.profile.job(job);
        job.timeline.lanes.iter().filter(|lane| self.has(&job.ranks[lane.rank as usize]))
    }

    pub fn code(&self) -> &'a Code {
        &self.profile.code
    }

    /// A weight of samples, as people read it.
    pub fn weight(&self, weight: u64) -> String {
        self.measure.show(weight)
    }

    pub fn network(&self, job: JobId) -> Option<&Network> {
        self.jobs.get(job.index())?.network.as_ref()
    }

    /// The jobs that have a chosen rank, with their numbers.
    pub fn jobs(&self) -> impl Iterator<Item = (JobId, &'a Job)> {
        self.ranks.iter().map(|rank| rank.job).dedup().map(|job| (job, self.profile.job(job)))
    }

    pub fn has_several_jobs(&self) -> bool {
        self.ranks.first().map(|first| first.job) != self.ranks.last().map(|last| last.job)
    }

    /// For results that describe one job.
    pub fn only_job(&self) -> Result<(JobId, &'a Job)> {
        match self.ranks.first().filter(|_| !self.has_several_jobs()) {
            Some(rank) => Ok((rank.job, self.profile.job(rank.job))),
            None => {
                let jobs = text::count(self.profile.jobs.len(), "job");
                refuse!("the profile has {jobs}; choose one with --job")
            }
        }
    }

    /// `3`, or `1:3` (job and rank) where more than one job is chosen.
    pub fn label(&self, rank: &Rank) -> String {
        if self.has_several_jobs() {
            format!("{}:{}", rank.job, rank.number)
        } else {
            rank.number.to_string()
        }
    }
}
