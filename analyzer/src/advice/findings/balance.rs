//! Work that is shared out unevenly: between ranks, because only one does it, or because a host is slow.

use itertools::Itertools;

use super::{Case, Finding, Kind};
use crate::analysis::blame::Blame;
use crate::base::text;
use crate::model::{Measure, Rank, Source};

/// A host is slow if its least busy rank computes this many times as long as most ranks elsewhere.
const SLOW: f64 = 1.1;

fn useful(rank: &Rank) -> u64 {
    rank.mpi().map_or(0, |mpi| mpi.useful())
}

/// The function in which a rank is furthest above the mean, and by how much.
fn excess(case: &Case, rank: &Rank) -> Option<(u64, Source)> {
    if case.scope.profile.sampled != Measure::CpuTime {
        return None;
    }
    let mut blame = Blame::new(case.scope.code());
    let all = blame.functions(&case.scope.ranks);
    let ranks = case.efficiency.as_ref()?.useful.ranks;
    let above = blame
        .functions(&[rank])
        .into_iter()
        .map(|(function, (own, source))| (own.saturating_sub(all[&function].0 / ranks), source));
    above.max_by_key(|&(excess, source)| (excess, source.function))
}

/// The rank's time in bursts, between calls where the other ranks have next to none.
fn alone(case: &Case, rank: &Rank) -> u64 {
    let timeline = &case.job.timeline;
    let code = case.scope.code();
    let lanes = case.scope.lanes(rank.job).filter(|lane| lane.is_main).collect_vec();
    let bursts = lanes.iter().flat_map(|lane| {
        timeline.bursts(lane).map(|burst| {
            (
                (burst.sites.1, lane.rank == rank.number),
                (burst.end - burst.begin) as f64 * f64::from(burst.weight),
            )
        })
    });
    let by_site = bursts.into_grouping_map().sum();
    // Only a collective is the same call on every rank, so only there does its absence elsewhere say anything.
    let is_collective = |site| {
        !matches!(crate::model::timeline::Kind::of(code, site), crate::model::timeline::Kind::Transfer(_))
    };
    let by_line = by_site
        .iter()
        .filter(|((site, _), _)| is_collective(*site))
        .map(|(&(site, own), &time)| ((code.frames(site).collect_vec(), own), time))
        .into_grouping_map()
        .sum();
    let others = |line: &Vec<Source>| {
        by_line.get(&(line.clone(), false)).copied().unwrap_or(0.0) / (lanes.len() - 1).max(1) as f64
    };
    by_line
        .iter()
        .filter(|&((line, own), &time)| *own && others(line) < 0.03 * time)
        .map(|(_, &time)| time as u64)
        .sum()
}

fn slow_host<'a>(case: &Case<'a, '_>, busiest: &'a Rank) -> Option<Finding<'a>> {
    let (here, elsewhere): (Vec<&Rank>, Vec<&Rank>) = case
        .scope
        .ranks
        .iter()
        .filter(|rank| rank.mpi().is_some())
        .partition(|rank| rank.host == busiest.host);
    if here.len() <= 1 || elsewhere.iter().map(|rank| &rank.host).unique().count() <= 1 {
        return None;
    }
    let others = elsewhere.iter().map(|rank| useful(rank)).sorted().collect_vec();
    let usual = others[others.len() * 3 / 4];
    (here.iter().map(|rank| useful(rank)).min()? as f64 > SLOW * usual as f64).then(|| Finding {
        kind: Kind::SlowHost,
        gain: useful(busiest) - usual,
        rank: Some(busiest),
        place: None,
        what: format!(
            "Every rank on {} computes for longer: up to {}, against {} elsewhere",
            busiest.host.as_deref().unwrap_or_default(),
            text::time(useful(busiest)),
            text::time(usual)
        ),
        advice: "Run again without that host; if the same ranks stay slow, they have more work",
        view: "ranks",
    })
}

pub fn uneven_work<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let useful = case.efficiency.as_ref()?.useful;
    let rank = useful.highest?;
    let gain = useful.max.saturating_sub(useful.mean() as u64);
    if !case.matters(gain) {
        return None;
    }
    // Useful time is the main thread's. It says nothing where other threads make the MPI calls.
    let in_calls: u64 = rank.calls.iter().map(|tally| tally.time).sum();
    let times = rank.mpi()?;
    if in_calls.saturating_sub(times.inside + times.init.unwrap_or(0) + times.finalize.unwrap_or(0))
        >= useful.max / 2
    {
        return None;
    }
    if let Some(finding) = slow_host(case, rank) {
        return Some(finding);
    }
    let place = excess(case, rank).filter(|excess| excess.0 > gain / 5).map(|excess| excess.1);
    let label = case.scope.label(rank);
    let alone = alone(case, rank);
    Some(match alone - alone / useful.ranks > gain * 2 / 3 {
        true => Finding {
            kind: Kind::SerialSection,
            what: format!(
                "Rank {label} alone computes for {}{}, while the others wait",
                text::time(alone),
                case.at(place)
            ),
            advice: "Share that work out, or overlap it with the others'",
            view: "functions",
            gain,
            rank: Some(rank),
            place,
        },
        false => Finding {
            kind: Kind::Imbalance,
            what: format!(
                "Rank {label} computes for {}, and the mean rank for {}{}",
                text::time(useful.max),
                text::mean_time(useful.mean()),
                place.map(|_| format!("; its excess is{}", case.at(place))).unwrap_or_default()
            ),
            advice: "Give the ranks equal work",
            view: if place.is_some() { "functions" } else { "ranks" },
            gain,
            rank: Some(rank),
            place,
        },
    })
}
