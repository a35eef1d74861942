//! Resident memory: each host's against its limit, and whether it grows.

use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::memory::Limit;

use super::phases::{self, loops};
use super::{Scope, series};
use crate::model::series::Stretch;
use crate::model::{JobId, Rank};

/// Less growth is within what buffers and caches take as a run warms up: in bytes, and as one part of the peak.
const LEAST_GROWTH: (u64, u64) = (16 << 20, 20);
/// A run that is shorter than these nanoseconds may still be setting itself up, unless it grows by these bytes.
const SHORT_RUN: (u64, u64) = (10_000_000_000, 100 << 20);
const FEWEST_POINTS: usize = 8;
/// Programs fill their arrays at first, so one part in this many of the time is left out.
const WARM_UP: usize = 5;

/// A steady rise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Growth {
    pub bytes_per_nanosecond: f64,
}

impl Growth {
    /// The time after the warm-up is cut into four, and the median of each part must lie well above that of the one
    /// before. So neither one step nor a saw is growth.
    pub fn of(bytes_at: impl Fn(u64) -> u64, life: Stretch) -> Option<Growth> {
        const PARTS: usize = 4;
        const PROBES: usize = 9;
        /// Each rise is at least this share of their mean.
        const STEADY: f64 = 0.5;
        let settled = Stretch { from: life.at(1, WARM_UP), to: life.to };
        let medians: [f64; PARTS] = std::array::from_fn(|part| {
            let probes =
                (1..=PROBES).map(|probe| bytes_at(settled.at(part * PROBES + probe, PARTS * PROBES)));
            probes.sorted().nth(PROBES / 2).unwrap_or(0) as f64
        });
        let mean_rise = (medians[PARTS - 1] - medians[0]) / (PARTS - 1) as f64;
        let is_steady =
            medians.iter().tuple_windows().all(|(before, after)| after - before >= STEADY * mean_rise);
        (mean_rise > 0.0 && is_steady)
            .then(|| Growth { bytes_per_nanosecond: mean_rise * PARTS as f64 / settled.length() as f64 })
    }

    pub fn over(self, time: u64) -> u64 {
        (self.bytes_per_nanosecond * time as f64) as u64
    }
}

/// The part of a rank's life that is looked at. `None` if it has too few points to show growth.
pub fn life(scope: &Scope, rank: &Rank) -> Option<Stretch> {
    let times = series::intervals(scope, rank).map(|interval| interval.time).collect_vec();
    (times.len() >= FEWEST_POINTS).then(|| times[0].around(times[times.len() - 1]))
}

pub fn growth(scope: &Scope, rank: &Rank) -> Option<Growth> {
    let life = life(scope, rank)?;
    let points = &rank.series.points;
    // Between two points it is taken to change evenly.
    let own_at = |moment| {
        let next = points.partition_point(|point| point.at < moment).clamp(1, points.len() - 1);
        let [before, after] = [next - 1, next].map(|at| (points[at].resident - points[at].shared) as f64);
        let length = (points[next].at - points[next - 1].at).max(1) as f64;
        (after - (after - before) * (points[next].at.saturating_sub(moment) as f64 / length).min(1.0)) as u64
    };
    let (bytes, parts) = LEAST_GROWTH;
    let (short, large) = SHORT_RUN;
    let bytes = if life.length() < short { large } else { bytes };
    let least = bytes.max(rank.usage()?.max_rss_bytes / parts);
    Growth::of(own_at, life).filter(|growth| growth.over(life.length()) >= least)
}

/// The mean length of a job's time step after the warm-up, if it has one.
pub fn iteration(scope: &Scope, job: JobId) -> Option<u64> {
    let scope = scope.of_job(job);
    let phases = phases::phases(&scope).filter(|found| !found.phases.is_empty())?;
    let found = loops::loops(&scope, &phases);
    let turns = &found.levels.get(found.step)?.found.iterations;
    let last = turns.last()?;
    let first = turns.iter().find(|turn| turn.start >= last.start / WARM_UP as u64)?;
    Some((last.start + last.duration - first.start) / (last.number + 1).saturating_sub(first.number).max(1))
}

/// The ranks of one host that share one limit.
#[derive(Clone)]
pub struct Pool {
    pub host: Arc<str>,
    pub job: JobId,
    pub ranks: Vec<u32>,
    pub limit: Option<Limit>,
    /// The most that they held at one time. Pages that several may share count once, so it is an estimate.
    pub peak: u64,
    pub growth: Option<Growth>,
}

impl Pool {
    pub fn share_of_limit(&self) -> Option<f64> {
        super::spread::ratio(self.peak, self.limit?.bytes)
    }

    /// How much longer the run could have gone on before it reached the limit.
    pub fn time_left(&self) -> Option<u64> {
        Some((self.limit?.bytes.saturating_sub(self.peak) as f64 / self.growth?.bytes_per_nanosecond) as u64)
    }
}

fn peak_at_once(scope: &Scope, ranks: &[&Rank]) -> u64 {
    let mut changes = Vec::new();
    let mut shared = 0;
    for rank in ranks {
        let is_known = rank.series.points.iter().any(|point| point.resident > 0);
        let whole = rank.usage().map_or(0, |usage| usage.max_rss_bytes);
        for interval in series::intervals(scope, rank) {
            let own = if is_known { interval.end.resident - interval.end.shared } else { whole };
            shared = shared.max(interval.end.shared);
            changes.extend([(interval.time.from, i128::from(own)), (interval.time.to, -i128::from(own))]);
        }
    }
    changes.sort_unstable();
    let mut held = 0;
    let mut most = 0;
    for (_, change) in changes {
        held += change;
        most = most.max(held);
    }
    let largest = ranks.iter().filter_map(|rank| rank.usage()).map(|usage| usage.max_rss_bytes).max();
    match largest {
        Some(alone) if ranks.len() == 1 => alone,
        _ => u64::try_from(most).unwrap_or(u64::MAX).saturating_add(shared).max(largest.unwrap_or(0)),
    }
}

/// The fullest first.
pub fn pools(scope: &Scope) -> Arc<Vec<Pool>> {
    scope.cached(|| {
        let mut groups = indexmap::IndexMap::<_, Vec<&Rank>>::new();
        for rank in scope.each_rank().filter(|rank| !rank.series.points.is_empty()) {
            if let Some(host) = &rank.host {
                groups.entry((host, rank.memory_limit.map(|limit| limit.group))).or_default().push(rank);
            }
        }
        let pool = |((host, _), ranks): ((&Arc<str>, _), Vec<&Rank>)| {
            let growths = ranks.iter().filter_map(|rank| growth(scope, rank));
            let together = growths.map(|one| one.bytes_per_nanosecond).reduce(|sum, one| sum + one);
            Pool {
                host: host.clone(),
                job: ranks[0].job,
                ranks: ranks.iter().map(|rank| rank.number).collect(),
                limit: ranks[0].memory_limit,
                peak: peak_at_once(scope, &ranks),
                growth: together.map(|bytes_per_nanosecond| Growth { bytes_per_nanosecond }),
            }
        };
        let fullness = |pool: &Pool| pool.share_of_limit().unwrap_or(0.0);
        groups
            .into_iter()
            .map(pool)
            .sorted_by(|one, other| fullness(other).total_cmp(&fullness(one)))
            .collect()
    })
}

pub fn pool_of(scope: &Scope, rank: &Rank) -> Option<Pool> {
    let holds = |pool: &&Pool| Some(&pool.host) == rank.host.as_ref() && pool.ranks.contains(&rank.number);
    pools(scope).iter().find(holds).cloned()
}

/// `the cgroup's limit of 4.00 GiB`, or `the host's 256 GiB`.
pub fn describe_limit(limit: Limit) -> String {
    let bytes = crate::base::text::bytes(limit.bytes);
    match limit.group {
        Some(_) => format!("the cgroup's limit of {bytes}"),
        None => format!("the host's {bytes}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ramp_and_a_staircase_grow_but_a_step_a_saw_and_a_warm_up_do_not() {
        let life = Stretch { from: 0, to: 18_000 };
        let rate = |bytes_at: fn(u64) -> u64| Growth::of(bytes_at, life).map(|one| one.over(18_000));
        assert_eq!(rate(|at| 500 + 3 * at), Some(54_000));
        assert_eq!(rate(|at| at / 1800 * 1800), Some(18_000));
        assert_eq!(rate(|at| if at > 9000 { 1 << 30 } else { 0 }), None);
        assert_eq!(rate(|at| at % 1800), None);
        assert_eq!(rate(|at| at.min(9000)), None);
    }
}
