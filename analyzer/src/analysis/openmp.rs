//! OpenMP's parallel regions and tasks, and the efficiency of the threads.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_format::records::ConstructTally;

use crate::analysis::Scope;
use crate::analysis::efficiency::Factor;
use crate::analysis::spread::ratio;
use crate::model::{Code, Rank, Source, StackId};

/// The function that a construct is written in, from the name of the one that the compiler made of it.
pub fn as_written(function: &str) -> &str {
    function.split("._omp_fn").next().unwrap_or_default()
}

/// One region or task of one rank. Times leave out MPI calls.
pub struct Construct<'a> {
    pub rank: &'a Rank,
    pub place: Source,

    pub is_task: bool,
    pub calls: u64,
    /// A region's wall time, or the time in the tasks.
    pub time: u64,
    /// These three are summed over threads. `team` is all their time in the region.
    pub team: u64,
    pub busy: u64,
    pub at_locks: u64,
    /// The busiest thread's time.
    pub most: u64,
}

impl Construct<'_> {
    /// The mean size of its team.
    pub fn threads(&self) -> Option<f64> {
        ratio(self.team, self.time).filter(|_| !self.is_task).map(|threads| (threads * 100.0).round() / 100.0)
    }

    pub fn at_barriers(&self) -> Option<u64> {
        (!self.is_task).then(|| self.team.saturating_sub(self.busy + self.at_locks))
    }

    pub fn load_balance(&self) -> Option<f64> {
        Some((ratio(self.busy, self.most)? / self.threads()?).min(1.0))
    }

    pub fn function<'c>(&self, code: &'c Code) -> &'c str {
        as_written(code.name(self.place.function))
    }

    pub fn describe(&self, code: &Code) -> String {
        format!(
            "{}{}",
            self.function(code),
            code.position(self.place).map(|position| format!(" ({position})")).unwrap_or_default()
        )
    }
}

/// At the start of an outlined function, other code may be inlined already.
fn place(code: &Code, site: StackId) -> Option<Source> {
    code.frames(site)
        .find(|frame| {
            ["._omp_fn", ".omp_outlined", ".omp_task_entry"]
                .iter()
                .any(|mark| code.name(frame.function).contains(mark))
        })
        .or_else(|| code.frames(site).next())
}

/// Where the construct at one of a rank's sites is written.
pub fn written_at(code: &Code, rank: &Rank, site: StackId) -> Option<Source> {
    let place = place(code, site)?;
    let tallies = rank.constructs.iter().filter(|(own, _)| *own == site).map(|(_, tally)| tally);
    Some(in_named_function(code, place, tallies))
}

/// The runtime may have told which function a construct is written in.
fn in_named_function<'a>(
    code: &Code,
    place: Source,
    mut tallies: impl Iterator<Item = &'a ConstructTally>,
) -> Source {
    let named = tallies.find_map(|tally| code.stand_in(tally.function.as_ref()?));
    Source { function: named.unwrap_or(place.function), ..place }
}

/// By falling time.
pub fn constructs<'a>(code: &Code, rank: &'a Rank) -> Vec<Construct<'a>> {
    let mut by_place: IndexMap<_, Vec<&ConstructTally>> = IndexMap::new();
    for (place, site, tally) in
        rank.constructs.iter().filter_map(|(site, tally)| Some((place(code, *site)?, site, tally)))
    {
        by_place.entry((place, tally.is_task, place.line.is_none().then_some(site))).or_default().push(tally);
    }
    let constructs = by_place.into_iter().map(|((place, is_task, _), tallies)| {
        let sum = |value: fn(&ConstructTally) -> u64| tallies.iter().map(|tally| value(tally)).sum();
        Construct {
            rank,
            place: in_named_function(code, place, tallies.iter().copied()),
            is_task,
            calls: sum(|tally| tally.calls),
            time: if is_task { sum(|tally| tally.busy) } else { sum(|tally| tally.wall) },
            team: sum(|tally| tally.wall * u64::from(tally.team)),
            busy: sum(|tally| tally.busy),
            at_locks: sum(|tally| tally.at_locks),
            most: tallies
                .iter()
                .map(|tally| (tally.member, tally.busy))
                .into_grouping_map()
                .sum()
                .into_values()
                .max()
                .unwrap_or(0),
        }
    });
    constructs
        .filter(|construct| construct.calls > 0)
        .sorted_by_key(|construct| Reverse(construct.time))
        .collect()
}

/// One region or task over several ranks.
pub struct Total<'a> {
    /// By rank.
    pub parts: Vec<Construct<'a>>,
}

impl<'a> Total<'a> {
    pub fn first(&self) -> &Construct<'a> {
        &self.parts[0]
    }

    /// `None` where a part has no such figure.
    pub fn sum(&self, value: impl Fn(&Construct<'a>) -> Option<u64>) -> Option<u64> {
        self.parts.iter().map(value).sum()
    }

    /// That of the rank with the largest team.
    pub fn threads(&self) -> Option<f64> {
        self.parts.iter().filter_map(Construct::threads).reduce(f64::max)
    }

    /// That of the least balanced rank.
    pub fn load_balance(&self) -> Option<f64> {
        self.parts.iter().filter_map(Construct::load_balance).reduce(f64::min)
    }
}

/// Over the chosen ranks, by falling time.
pub fn totals<'a>(scope: &Scope<'a>) -> Vec<Total<'a>> {
    let all = scope.ranks.iter().flat_map(|rank| constructs(scope.code(), rank));
    let by_place = all.into_group_map_by(|construct| (construct.place, construct.is_task));
    let totals = by_place.into_values().map(|parts| Total { parts });
    totals
        .sorted_by_key(|total| (Reverse(total.sum(|part| Some(part.time))), total.first().place.line))
        .collect()
}

/// One rank's time outside MPI, over its measured part.
pub struct Threads {
    pub count: u64,
    pub useful: u64,
    /// The part of that outside parallel regions.
    pub serial: u64,
    /// The time that all threads work, and that the busiest does.
    pub working: u64,
    pub most: u64,
}

/// `None` too where several threads had regions open at once, which the model has no place for.
pub fn threads(rank: &Rank) -> Option<Threads> {
    let run = rank.run.as_ref()?;
    let tallies = || {
        rank.constructs
            .iter()
            .map(|(_, tally)| tally)
            .filter(|tally| !tally.is_task && (tally.measured || run.mpi.is_none()))
    };
    let useful = run.mpi.as_ref().map_or(run.elapsed - run.unobserved, |mpi| mpi.outside());
    let parallel =
        Some(tallies().map(|tally| tally.wall).sum::<u64>()).filter(|&time| time <= useful + useful / 50)?;
    let serial = useful.saturating_sub(parallel);
    let busy =
        tallies().map(|tally| (tally.member, tally.busy)).chain([(0, serial)]).into_grouping_map().sum();
    Some(Threads {
        count: tallies().map(|tally| tally.team).fold(1, u32::max).into(),
        useful,
        serial,
        working: busy.values().sum(),
        most: busy.into_values().max()?,
    })
}

/// The POP factors over all threads, each divided by that over the ranks. Empty with no OpenMP. The scope is of one job.
pub fn factors(scope: &Scope) -> Vec<Factor> {
    if scope.ranks.iter().all(|rank| rank.constructs.is_empty()) {
        return Vec::new();
    }
    let ranks = scope.ranks.iter().filter(|rank| rank.run.is_some()).map(|rank| threads(rank));
    let ranks: Vec<_> = ranks.collect::<Option<_>>().unwrap_or_default();
    let sum = |value: fn(&Threads) -> u64| ranks.iter().map(|rank| value(rank) as f64).sum::<f64>();
    let max = |value: fn(&Threads) -> u64| ranks.iter().map(value).max().unwrap_or(0) as f64;
    let parallel =
        sum(|rank| rank.working) / sum(|rank| rank.count) / (sum(|rank| rank.useful) / ranks.len() as f64);
    let communication = max(|rank| rank.most) / max(|rank| rank.useful);
    let hybrid = crate::analysis::efficiency::efficiency(scope).map(|model| {
        (0, "hybrid_parallel_efficiency", model.parallel() * parallel, "the mean thread's time at work")
    });
    let factors = [
        (0, "openmp_parallel_efficiency", parallel, "the mean thread's work, in its rank's time outside MPI"),
        (1, "openmp_load_balance", parallel / communication, "the mean thread's work, against the busiest's"),
        (
            1,
            "openmp_communication_efficiency",
            communication,
            "the busiest thread's time outside OpenMP's waits",
        ),
        (
            0,
            "serial_share",
            sum(|rank| rank.serial) / sum(|rank| rank.useful),
            "the computation outside parallel regions",
        ),
    ];
    factors
        .into_iter()
        .chain(hybrid)
        .map(|(depth, name, value, meaning)| Factor {
            depth,
            name,
            value: Some(value).filter(|value| value.is_finite()).map(|value| value.min(1.0)),
            meaning,
        })
        .collect()
}
