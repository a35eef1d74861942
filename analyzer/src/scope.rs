//! A profile together with the user's choice of what to look at.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;

use crate::calls::Filter;
use crate::error::refuse;
use crate::network::{self, Network};
use crate::profile::{Code, Job, Rank};
use crate::{Profile, Result};

/// Numbers written as `0-3,8`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NumberSet(Vec<RangeInclusive<u32>>);

impl NumberSet {
    pub fn of(numbers: impl IntoIterator<Item = u32>) -> NumberSet {
        NumberSet::of_ranges(numbers.into_iter().map(|number| number..=number))
    }

    fn of_ranges(ranges: impl Iterator<Item = RangeInclusive<u32>>) -> NumberSet {
        let joined = ranges.sorted_by_key(|range| *range.start()).coalesce(|a, b| {
            match *b.start() <= a.end().saturating_add(1) {
                true => Ok(*a.start()..=*a.end().max(b.end())),
                false => Err((a, b)),
            }
        });
        NumberSet(joined.collect())
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.iter().map(|range| u64::from(range.end() - range.start()) + 1).sum()
    }

    pub fn ranges(&self) -> &[RangeInclusive<u32>] {
        &self.0
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0
            .get(self.0.partition_point(|range| *range.end() < number))
            .is_some_and(|range| range.contains(&number))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    /// `rank 3` or `ranks 0-3,8`, cut short after a few ranges.
    pub fn as_ranks(&self) -> String {
        const MOST: usize = 6;
        let shown = NumberSet(self.0.iter().take(MOST).cloned().collect());
        let plural = if self.iter().nth(1).is_some() { "s" } else { "" };
        format!("rank{plural} {shown}{}", if self.0.len() > MOST { ",…" } else { "" })
    }
}

impl std::fmt::Display for NumberSet {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let range = |range: &RangeInclusive<u32>| match range.start() == range.end() {
            true => range.start().to_string(),
            false => format!("{}-{}", range.start(), range.end()),
        };
        write!(out, "{}", self.0.iter().map(range).format(","))
    }
}

impl FromStr for NumberSet {
    type Err = String;

    fn from_str(text: &str) -> Result<NumberSet, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!RangeInclusive::<u32>::is_empty(&range)).then_some(range)
        };
        let ranges: Option<Vec<_>> = text.trim().trim_end_matches(',').split(',').map(range).collect();
        ranges
            .map(|ranges| NumberSet::of_ranges(ranges.into_iter()))
            .ok_or_else(|| "expected numbers and rising ranges, such as 0-3,8".into())
    }
}

#[derive(Default, Clone)]
pub struct Options {
    pub job: Option<u32>,
    pub ranks: Option<NumberSet>,
    pub network: network::Options,
    pub filter: Filter,
    /// Where source trees have been moved to.
    pub source_paths: Vec<std::path::PathBuf>,
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub profile: &'a Profile,
    pub options: Options,
    /// The chosen ranks, missing ones included, by job and rank.
    pub ranks: Vec<&'a Rank>,
    /// By job. `None` for jobs that are not chosen or use no MPI.
    networks: Arc<[Option<Network>]>,
}

impl<'a> Scope<'a> {
    pub fn new(profile: &'a Profile, options: Options) -> Result<Scope<'a>> {
        if let Some(job) = options.job.filter(|&job| job as usize >= profile.jobs.len()) {
            refuse!(
                "there is no job {job}: the profile has {}, numbered from 0",
                crate::text::count(profile.jobs.len(), "job")
            );
        }
        options.filter.check(&profile.code)?;
        let in_job = |job: u32| options.job.is_none_or(|chosen| chosen == job);
        let jobs = || (0..).zip(&profile.jobs).map(|(number, job)| Some(job).filter(|_| in_job(number)));
        let size = jobs().flatten().map(|job| job.ranks.len()).max().unwrap_or(0);
        if let Some(chosen) = options.ranks.as_ref().filter(|chosen| chosen.0[0].start() >= &(size as u32)) {
            refuse!(
                "there is no {}: the job has {}, numbered from 0",
                chosen.as_ranks(),
                crate::text::count(size, "rank")
            );
        }
        let chosen = |rank: &&Rank| options.ranks.as_ref().is_none_or(|chosen| chosen.contains(rank.number));
        let ranks = jobs().flatten().flat_map(|job| &job.ranks).filter(chosen).collect();
        let network = |job: Option<&Job>| {
            job.filter(|job| job.mpi.is_some()).map(|job| Network::new(job, &options.network)).transpose()
        };
        let networks = jobs().map(network).collect::<Result<_>>()?;
        Ok(Scope { profile, options, ranks, networks })
    }

    /// The same options, on some of the chosen ranks.
    pub fn with_ranks(&self, ranks: Vec<&'a Rank>) -> Scope<'a> {
        Scope { profile: self.profile, options: self.options.clone(), ranks, networks: self.networks.clone() }
    }

    pub fn has(&self, rank: &Rank) -> bool {
        self.ranks
            .binary_search_by_key(&(rank.job, rank.number), |chosen| (chosen.job, chosen.number))
            .is_ok()
    }

    /// The lanes of one job's chosen ranks.
    pub fn lanes(&self, job: u32) -> impl Iterator<Item = &'a crate::profile::timeline::Lane> {
        let job = &self.profile.jobs[job as usize];
        job.timeline.lanes.iter().filter(|lane| self.has(&job.ranks[lane.rank as usize]))
    }

    /// The chosen ranks of one job.
    pub fn of_job(&self, job: u32) -> Scope<'a> {
        let start = |job: u32| self.ranks.partition_point(|rank| rank.job < job);
        self.with_ranks(self.ranks[start(job)..start(job + 1)].to_vec())
    }

    pub fn code(&self) -> &'a Code {
        &self.profile.code
    }

    /// A weight of samples, as people read it.
    pub fn weight(&self, weight: u64) -> String {
        self.profile.weight.show(weight as f64)
    }

    pub fn network(&self, job: u32) -> Option<&Network> {
        self.networks.get(job as usize)?.as_ref()
    }

    /// The jobs that have a chosen rank, with their numbers.
    pub fn jobs(&self) -> impl Iterator<Item = (u32, &'a Job)> {
        self.ranks.iter().map(|rank| rank.job).dedup().map(|job| (job, &self.profile.jobs[job as usize]))
    }

    /// For results that describe one job.
    pub fn only_job(&self) -> Result<(u32, &'a Job)> {
        match self.jobs().exactly_one() {
            Ok(job) => Ok(job),
            Err(_) => refuse!(
                "the profile has {}; choose one with --job",
                crate::text::count(self.profile.jobs.len(), "job")
            ),
        }
    }

    /// `3`, or `1:3` (job and rank) where more than one job is chosen.
    pub fn label(&self, rank: &Rank) -> String {
        match self.ranks.first().map(|first| first.job) == self.ranks.last().map(|last| last.job) {
            true => rank.number.to_string(),
            false => format!("{}:{}", rank.job, rank.number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_are_read_as_people_type_them() {
        let set: NumberSet = " 8, 0 - 3 ,2-4,".parse().unwrap();
        assert_eq!(set.to_string(), "0-4,8");
        assert_eq!((0..10).filter(|&number| set.contains(number)).collect_vec(), [0, 1, 2, 3, 4, 8]);
        for bad in ["", "3-1", "a", "1,,2", "-1"] {
            assert!(bad.parse::<NumberSet>().is_err(), "{bad:?}");
        }
    }
}
