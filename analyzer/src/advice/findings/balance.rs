//! Work that is shared out unevenly: over the run or in each step, because only one rank has it, or because a rank or
//! a host is slow.

use itertools::Itertools;

use super::case::Entry;
use super::rest::UNEXPLAINED;
use super::{Case, Finding, Kind};
use crate::analysis::culprit::{Culprit, Weights};
use crate::analysis::waiting;
use crate::base::text;
use crate::model::{Rank, Source, timeline};

/// A host is slow if its least busy rank computes this many times as long as most ranks elsewhere.
const SLOW: f64 = 1.1;
/// One function is the work if it has this share of it.
const DOMINANT: f64 = 0.8;
/// A function with this share of the work has enough samples to show whether it is slower.
const LARGE: f64 = 0.2;
/// Such a function is not slower if it has less than this much of its share of the excess.
const UNTOUCHED: f64 = 0.15;
/// A function stands out if it is this many times as much slower as the rest is.
const STANDS_OUT: f64 = 3.0;
/// Samples show where an excess lies if they hold this share of it.
const SAMPLED: f64 = 0.3;

/// What the late ranks ran, and by how much that is more than the mean.
struct Evidence {
    late: Weights,
    excess: Weights,
}

enum Verdict {
    In(Culprit),
    InEveryFunction,
    Unknown,
}

fn of_totals(case: &Case, rank: &Rank) -> Evidence {
    let late = case.activity(rank);
    let mut excess = late.clone();
    for entry in &case.entries {
        excess.add_all(&case.activity(entry.rank), -1.0 / case.entries.len() as f64);
    }
    Evidence { late, excess }
}

fn of_steps(case: &Case) -> Evidence {
    let mut late = case.steps.sum(|meeting| &meeting.late);
    let mut excess = case.steps.sum(|meeting| &meeting.excess);
    for weights in [&mut late, &mut excess] {
        weights.retain(|stack| !case.explained.contains(&stack));
    }
    Evidence { late, excess }
}

fn judge(case: &mut Case, evidence: &Evidence, gain: u64) -> Verdict {
    let whole = case.judge.totals(&evidence.late);
    let lost = case.judge.totals(&evidence.excess).all;
    let culprit = case.judge.culprit(&evidence.excess, &whole).filter(|_| lost >= SAMPLED * gain as f64);
    let Some(culprit) = culprit else { return Verdict::Unknown };

    // Were every function slower alike, each would have the same share of the excess as of the rest.
    let late = case.judge.by_owner(&evidence.late, &whole);
    let excess = case.judge.by_owner(&evidence.excess, &whole);
    let shares = late.iter().map(|(function, time)| {
        let over = excess.get(function).copied().unwrap_or(0.0);
        ((time - over) / (whole.all - lost), over / lost)
    });
    let large = shares.filter(|&(usual, _)| usual >= LARGE).collect_vec();
    let odds = |share: f64| share / (1.0 - share);
    let stands_out =
        culprit.usual_share < DOMINANT && odds(culprit.recall) >= STANDS_OUT * odds(culprit.usual_share);
    let is_proportional = whole.all > lost
        && large.iter().all(|&(usual, of_excess)| usual < DOMINANT && of_excess >= UNTOUCHED * usual);
    if is_proportional && !stands_out { Verdict::InEveryFunction } else { Verdict::In(culprit) }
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
    let is_collective = |site| !matches!(timeline::Kind::of(code, site), timeline::Kind::Transfer(_));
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

fn slow_host<'a>(case: &Case<'a>, busiest: &Entry<'a>) -> Option<Finding<'a>> {
    let (here, elsewhere): (Vec<&Entry>, Vec<&Entry>) =
        case.entries.iter().partition(|entry| entry.rank.host == busiest.rank.host);
    if here.len() <= 1 || elsewhere.iter().map(|entry| &entry.rank.host).unique().count() <= 1 {
        return None;
    }
    let others = elsewhere.iter().map(|entry| entry.busy).sorted().collect_vec();
    let usual = others[others.len() * 3 / 4];
    (here.iter().map(|entry| entry.busy).min()? as f64 > SLOW * usual as f64).then(|| Finding {
        kind: Kind::SlowHost,
        gain: busiest.busy - usual,
        rank: Some(busiest.rank),
        place: None,
        what: format!(
            "Every rank on {} computes for longer: up to {}, against {} elsewhere",
            busiest.rank.host.as_deref().unwrap_or_default(),
            text::time(busiest.busy),
            text::time(usual)
        ),
        advice: "Run again without that host; if the same ranks stay slow, they have more work",
        view: "ranks",
    })
}

/// The same rank is the late one in most steps.
fn staying<'a>(case: &mut Case<'a>, gain: u64) -> Option<Finding<'a>> {
    if let Some(finding) = slow_host(case, case.busiest()) {
        return Some(finding);
    }
    let Entry { rank, busy, .. } = *case.busiest();
    let who = case.who(rank);
    let totals = format!(
        "{who} computes for {}, and the mean rank for {}",
        text::time(busy),
        text::time(case.mean(|entry| entry.busy))
    );
    let found = |kind, place: Option<Source>, what, advice| {
        let view = if place.is_some() { "functions" } else { "ranks" };
        Finding { kind, gain, rank: Some(rank), place, what, advice, view }
    };
    let culprit = match judge(case, &of_totals(case, rank), case.uneven()) {
        Verdict::In(culprit) => Some(culprit),
        Verdict::Unknown => None,
        Verdict::InEveryFunction => {
            let advice = "Swap the ranks' cores: if the same rank stays slow, give it less data, and if not, its core is slow";
            let slow =
                found(Kind::SlowRank, None, format!("{totals}; it takes longer in every function"), advice);
            return (gain as f64 > UNEXPLAINED * case.runtime as f64).then_some(slow);
        }
    };
    let place = culprit.map(|culprit| culprit.place);
    let alone = alone(case, rank);
    Some(if alone - alone / case.entries.len() as u64 > gain * 2 / 3 {
        let what = format!(
            "{who} alone computes for {}{}, while the others wait",
            text::time(alone),
            case.within(culprit)
        );
        found(Kind::SerialSection, place, what, "Share that work out, or overlap it with the others'")
    } else if let Some(Culprit { usual_share, .. }) = culprit {
        // With nothing else to compare it with, more work and a slower core look alike.
        let advice = match usual_share {
            DOMINANT.. => {
                "Give the ranks equal shares of that work; if they have those, this rank's core is slower"
            }
            _ => "Give the ranks equal shares of that work",
        };
        found(Kind::Imbalance, place, format!("{totals}; its excess is{}", case.within(culprit)), advice)
    } else {
        let what = format!(
            "{who} is outside MPI for {} longer than the mean rank, and no sample shows where",
            text::time(gain)
        );
        found(
            Kind::Unexplained,
            None,
            what,
            "Run again with the default sampling, or with --rate 1000 if the run is short",
        )
    })
}

/// Each step has its own late rank.
fn moving<'a>(case: &mut Case<'a>, gain: u64) -> Option<Finding<'a>> {
    let latest =
        case.steps.lateness.iter().max_by_key(|&(&rank, &time)| (time as i64, std::cmp::Reverse(rank)));
    let rank = latest.map(|(&rank, _)| &case.job.ranks[rank as usize]);
    let uneven = format!(
        "The late rank changes from step to step, and is {} behind the mean in all",
        text::time(gain)
    );
    match judge(case, &of_steps(case), gain) {
        Verdict::In(culprit) => Some(Finding {
            kind: Kind::Imbalance,
            gain,
            rank,
            place: Some(culprit.place),
            what: format!("{uneven}; its excess is{}", case.within(Some(culprit))),
            advice: "Give the ranks equal shares of that work in each step, or balance it again as it moves",
            view: "functions",
        }),
        _ => (gain as f64 > UNEXPLAINED * case.runtime as f64).then(|| Finding {
            kind: Kind::Unexplained,
            gain,
            rank: None,
            place: None,
            what: format!("{uneven}, with no one function to blame, as on a noisy machine"),
            advice: "Run again on cores that are yours alone, with --trace and --rate 1000",
            view: "waits",
        }),
    }
}

pub fn uneven_work<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let uneven = case.uneven();
    let in_steps = case.moving.min(case.waiting.saturating_sub(uneven));
    let gain = uneven + in_steps;
    // A ledger says nothing where several threads share the MPI calls.
    let is_shared = |entry: &Entry| {
        !waiting::has_delegated(entry.rank) && waiting::in_other_threads(entry.rank) >= entry.busy / 2
    };
    if case.job.mpi.is_none() || !case.matters(gain) || is_shared(case.busiest()) {
        return None;
    }
    if uneven >= in_steps { staying(case, gain) } else { moving(case, gain) }
}
