//! Event counts, and the metrics derived from them.

use exmex::{Express, FlatEx};
use itertools::Itertools;
use rankscope_format::records::{Counts, EventState, Formula, GroupCount};
use rankscope_format::settings::Accounted;

use crate::analysis::regions;
use crate::analysis::spread::ratio;
use crate::model::{Rank, Region, Run};

/// `(compute)` is an estimate if more of the run than this was shared out by time.
const MIXED_LIMIT: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Count<'a> {
    pub event: &'a str,
    /// Scaled up for the time that the event was not on a counter. `None` if it never was.
    pub value: Option<u64>,
    pub running_fraction: Option<f64>,
}

impl Count<'_> {
    /// One rank's count before it was scaled up.
    pub fn raw(&self) -> Option<u64> {
        let value = self.value?;
        let fraction = self.running_fraction?;
        Some(if fraction == 1.0 { value } else { (value as f64 * fraction).round() as u64 })
    }

    pub fn is_scaled(&self) -> bool {
        self.running_fraction.is_some_and(|fraction| fraction < 0.999)
    }
}

/// What was counted over one stretch of one rank, or of several added up.
#[derive(Debug, Clone, Default)]
pub struct Reading<'a> {
    pub groups: Vec<Vec<Count<'a>>>,
    /// The longest over ranks, so that a rate is that of the whole job.
    pub wall: Option<u64>,
    /// The sum over ranks.
    pub rank_wall: Option<u64>,
    pub user: Option<u64>,
    pub cpu: Option<u64>,
    pub estimate: bool,
}

impl<'a> Reading<'a> {
    pub fn new(events: &'a [Vec<EventState>], counts: &Counts, wall: u64) -> Reading<'a> {
        let group = |(index, (events, counts)): (usize, (&'a Vec<EventState>, &GroupCount))| {
            // The first group is the kernel's accounting, which is always running.
            let fraction = if index == 0 {
                Some(1.0)
            } else {
                ratio(counts.running.min(counts.enabled), counts.enabled)
            };
            let count = |(event, &value): (&'a EventState, &u64)| {
                let running_fraction = fraction.filter(|_| event.refused.is_none());
                let scaled = |fraction: f64| {
                    if fraction == 1.0 { value } else { (value as f64 / fraction).round() as u64 }
                };
                Count {
                    event: &event.name,
                    value: running_fraction.filter(|&fraction| fraction > 0.0).map(scaled),
                    running_fraction,
                }
            };
            events.iter().zip(&counts.values).map(count).collect()
        };
        let groups = events.iter().zip(counts).enumerate().map(group).collect();
        let mut reading = Reading { groups, wall: Some(wall), rank_wall: Some(wall), ..Reading::default() };
        reading.cpu = reading.count(Accounted::TaskClock.name()).and_then(|count| count.value);
        reading
    }

    /// Each event once, from the group in which it ran longest.
    pub fn counts(&self) -> impl Iterator<Item = Count<'a>> {
        let events = || self.groups.iter().flatten().map(|count| count.event);
        let firsts = events().enumerate().filter(move |&(at, event)| !events().take(at).contains(&event));
        firsts.filter_map(|(_, event)| self.count(event))
    }

    pub fn count(&self, event: &str) -> Option<Count<'a>> {
        let all = self.groups.iter().flatten().filter(|count| count.event == event).copied();
        all.reduce(|best, count| if count.running_fraction > best.running_fraction { count } else { best })
    }

    /// A count that one rank lacks is lacking in the sum too, as is a sum past 64 bits.
    pub fn sum(readings: impl IntoIterator<Item = Reading<'a>>) -> Option<Reading<'a>> {
        let both = |a: Option<u64>, b: Option<u64>| a?.checked_add(b?);
        readings.into_iter().reduce(|mut sum, other| {
            for (index, group) in sum.groups.iter_mut().enumerate() {
                for (at, count) in group.iter_mut().enumerate() {
                    let added = other
                        .groups
                        .get(index)
                        .and_then(|group| group.get(at))
                        .filter(|added| added.event == count.event);
                    count.value = both(count.value, added.and_then(|added| added.value));
                    count.running_fraction = count
                        .running_fraction
                        .zip(added.and_then(|added| added.running_fraction))
                        .map(|(a, b)| a.min(b));
                }
            }
            Reading {
                groups: sum.groups,
                wall: sum.wall.max(other.wall),
                rank_wall: both(sum.rank_wall, other.rank_wall),
                user: both(sum.user, other.user),
                cpu: both(sum.cpu, other.cpu),
                estimate: sum.estimate || other.estimate,
            }
        })
    }
}

pub fn whole_run(run: &Run) -> Reading<'_> {
    Reading {
        user: run.usage.map(|usage| usage.user),
        cpu: run.cpu(),
        estimate: run.cut_short,
        ..Reading::new(&run.events, &run.counts, run.elapsed)
    }
}

pub fn compute(run: &Run) -> Option<Reading<'_>> {
    let mpi = run.mpi.as_ref()?;
    let estimate = run.cut_short || ratio(mpi.mixed, mpi.measured).is_some_and(|mixed| mixed > MIXED_LIMIT);
    Some(Reading { estimate, ..Reading::new(&run.events, &mpi.compute, mpi.outside()) })
}

/// A rank's readings, by the name of their region.
pub fn readings(rank: &Rank) -> Vec<(&str, Reading<'_>)> {
    let Some(run) = &rank.run else { return Vec::new() };
    let marked = regions::of_rank(rank).into_iter().map(|region| (region.path, region.reading(rank)));
    let all =
        [(Region::RUN, Some(whole_run(run))), (Region::COMPUTE, compute(run))].into_iter().chain(marked);
    all.filter_map(|(name, reading)| Some((name, reading?))).collect()
}

/// The given ranks' readings added up, by the name of their region.
pub fn summed<'a>(ranks: &[&'a Rank]) -> Vec<(&'a str, Reading<'a>)> {
    let mut sums: indexmap::IndexMap<&str, Option<Reading>> = indexmap::IndexMap::new();
    for (region, reading) in ranks.iter().flat_map(|rank| readings(rank)) {
        let sum = sums.entry(region).or_default();
        *sum = Reading::sum(sum.take().into_iter().chain([reading]));
    }
    sums.into_iter().filter_map(|(region, sum)| Some((region, sum?))).collect()
}

#[derive(Debug, Clone, Copy)]
pub struct Metric<'f> {
    pub formula: &'f Formula,
    /// `None` if an event was not counted, or the formula divides by zero.
    pub value: Option<f64>,
    pub estimate: bool,
}

impl<'f> Metric<'f> {
    /// What the value suggests, if it looks bad.
    pub fn suggestion(&self) -> Option<&'f str> {
        let value = self.value?;
        let formula = self.formula;
        let bad = formula.below.is_some_and(|bound| value < bound)
            || formula.above.is_some_and(|bound| value > bound);
        bad.then_some(&formula.suggests)
    }
}

/// Formulas, parsed once.
pub struct Metrics<'f>(Vec<(&'f Formula, Option<FlatEx<f64>>)>);

/// The names in a formula that are neither events nor metrics.
pub const TIMES: [&str; 4] = ["wall_s", "rank_wall_s", "user_s", "cpu_s"];

/// The names that a formula uses. The error says what is wrong with it.
pub fn variables(formula: &str) -> Result<Vec<String>, String> {
    parse(formula).map(|parsed| parsed.var_names().to_vec())
}

fn parse(formula: &str) -> Result<FlatEx<f64>, String> {
    const LONGEST: usize = 2000;
    if formula.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} characters"));
    }
    exmex::parse(formula).map_err(|error| error.to_string())
}

impl<'f> Metrics<'f> {
    pub fn new(formulas: &'f [Formula]) -> Metrics<'f> {
        Metrics(formulas.iter().map(|formula| (formula, parse(&formula.formula).ok())).collect())
    }

    pub fn of(&self, reading: &Reading) -> Vec<Metric<'f>> {
        let mut metrics = Vec::new();
        for (formula, parsed) in &self.0 {
            let (value, estimate) =
                parsed.as_ref().and_then(|parsed| evaluate(parsed, reading, &metrics)).unzip();
            metrics.push(Metric {
                formula,
                value,
                estimate: estimate.is_some_and(|estimate| estimate || reading.estimate || formula.estimate),
            });
        }
        metrics
    }
}

/// The value, and whether anything in it was an estimate.
fn evaluate(formula: &FlatEx<f64>, reading: &Reading, earlier: &[Metric]) -> Option<(f64, bool)> {
    let names = formula.var_names();
    // Events that were on the counters together give a ratio that multiplexing does not blur.
    let events = names.iter().filter(|name| reading.count(name).is_some()).collect_vec();
    fn has<'a>(group: &[Count<'a>], name: &str) -> Option<Count<'a>> {
        group.iter().find(|count| count.event == name && count.value.is_some()).copied()
    }
    let together = reading.groups.iter().find(|group| events.iter().all(|event| has(group, event).is_some()));
    let times = [reading.wall, reading.rank_wall, reading.user, reading.cpu];
    let value = |name: &String| {
        if let Some(time) = TIMES.iter().position(|time| time == name) {
            return Some((times[time]? as f64 / 1e9, false));
        }
        match together.and_then(|group| has(group, name)).or_else(|| reading.count(name)) {
            Some(count) => Some((count.value? as f64, count.is_scaled())),
            None => earlier
                .iter()
                .find(|metric| metric.formula.name == *name)
                .and_then(|metric| Some((metric.value?, metric.estimate))),
        }
    };
    let (values, estimates): (Vec<f64>, Vec<bool>) = names.iter().map(value).collect::<Option<_>>()?;
    formula
        .eval(&values)
        .ok()
        .filter(|value| value.is_finite())
        .map(|value| (value, estimates.contains(&true)))
}
