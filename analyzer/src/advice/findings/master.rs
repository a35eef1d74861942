//! Farms, in which one rank hands out work and the others ask for it.

use itertools::Itertools;

use super::{Case, Finding, Kind};
use crate::analysis::Scope;
use crate::analysis::culprit::Weights;
use crate::analysis::ledger::{self, Part};
use crate::analysis::waiting::{self, calls};
use crate::base::text;
use crate::model::Rank;

/// The mean worker gets at least this many messages, and sends as many.
const FEWEST_TASKS: u64 = 3;
/// So few ranks make a star by chance, as the middle one of three in a row does.
const FEWEST_FOR_A_STAR: usize = 4;
/// A master that works for less than this share of the mean worker's work only hands it out.
const IDLE: f64 = 0.25;
/// A master runs other code than its workers if they have less than this share of their time in common.
const IN_COMMON: f64 = 0.5;

/// The rank that exchanges messages with every other, none of which has another partner.
fn master<'a>(scope: &Scope<'a>) -> Option<&'a Rank> {
    let partners = |rank: &Rank| rank.sent().count();
    let master = scope.ranks.iter().copied().rev().max_by_key(|rank| partners(rank))?;
    let workers = scope.each_rank().filter(|rank| rank.number != master.number).collect_vec();
    let least = FEWEST_TASKS * workers.len() as u64;
    let sent = |rank: &Rank| rank.sent().map(|sent| sent.messages).sum::<u64>();
    let asks_master = |rank: &&Rank| rank.sent().map(|sent| sent.destination).eq([master.number]);
    let is_star = !workers.is_empty()
        && partners(master) >= workers.len()
        && workers.iter().all(asks_master)
        && sent(master) >= least
        && workers.iter().map(|rank| sent(rank)).sum::<u64>() >= least;
    if !is_star {
        return None;
    }
    // Ranks that do the same work send at the same lines, and wait for each other in collectives.
    let baselines = calls::baselines(scope, master.job);
    let sends = |rank: &'a Rank| {
        let sends = rank.calls.iter().filter(|tally| tally.sent > 0 && !baselines.is_collective(tally));
        sends.map(|tally| scope.code().caller(tally.site)).collect_vec()
    };
    let theirs = sends(workers[0]);
    let has_own_code =
        scope.ranks.len() >= FEWEST_FOR_A_STAR || !sends(master).iter().any(|line| theirs.contains(line));
    let (collective, other): (Vec<_>, Vec<_>) = [master, workers[0]]
        .into_iter()
        .flat_map(|rank| baselines.split(rank))
        .partition(|split| split.role.is_collective());
    let waited = |splits: &[calls::Split]| splits.iter().map(|split| split.waited).sum::<u64>();
    (has_own_code && waited(&other) > waited(&collective)).then_some(master)
}

/// A master that idles by design is no imbalance, and its waiting is no loss.
pub fn without_idle_master<'a>(scope: &Scope<'a>) -> Vec<&'a Rank> {
    let work = |ranks: &[&Rank]| {
        let parts = [Part::Compute, Part::System, Part::Io];
        ledger::mean(scope, ranks).map_or(0, |mean| parts.iter().map(|&part| mean.time(part)).sum()) as f64
    };
    let Some(master) = master(scope) else { return scope.ranks.to_vec() };
    let workers = scope.each_rank().filter(|rank| rank.number != master.number).collect_vec();
    // With many workers, even a little work for each is what they wait for.
    let workers_wait = ledger::mean(scope, &workers).map_or(0, |mean| mean.time(Part::MpiWait));
    let measured = master.mpi().map_or(0, |mpi| mpi.measured);
    let holds_them_up = super::matters(workers_wait.min(work(&[master]) as u64), measured);
    if work(&[master]) < IDLE * work(&workers) && !holds_them_up { workers } else { scope.ranks.to_vec() }
}

pub fn overloaded_master<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let master = master(&case.scope)?;
    let busy = case.entries.iter().find(|entry| entry.rank.number == master.number)?.busy;
    let workers = case.entries.iter().filter(|entry| entry.rank.number != master.number).collect_vec();
    let waited = workers.iter().map(|entry| entry.ledger.time(Part::MpiWait)).sum::<u64>()
        / workers.len().max(1) as u64;
    let theirs = waiting::mean_activity(&case.scope, &workers.iter().map(|entry| entry.rank).collect_vec());
    let own = case.activity(master);

    let mut both = Weights::clone(&theirs);
    both.add_all(&own, 1.0);
    let whole = case.judge.totals(&both);
    let [own_work, their_work] = [&own, &theirs].map(|weights| case.judge.by_owner(weights, &whole));
    let in_common: f64 = own_work
        .iter()
        .map(|(function, &time)| time.min(their_work.get(function).copied().unwrap_or(0.0)))
        .sum();
    if in_common >= IN_COMMON * own_work.values().sum::<f64>() {
        return None;
    }
    let culprit = case.judge.culprit(&own, &whole);
    // What the master waits for is work that is meant to be done elsewhere.
    case.entries.retain(|entry| entry.rank.number != master.number);
    case.waiting = case.uneven();
    case.moving = 0;
    Some(Finding {
        kind: Kind::OverloadedMaster,
        gain: waited.min(busy),
        rank: Some(master),
        place: culprit.map(|culprit| culprit.place),
        what: format!(
            "{} hands out the work, and computes for {}{}, while each worker waits {} for its reply",
            case.who(master),
            text::time(busy),
            case.within(culprit),
            text::time(waited)
        ),
        advice: "Reply with the next task first, or move that work to the workers",
        view: "functions",
    })
}
