//! Workers that are threads or processes, of which one has far more to do than the others.

use std::cmp::Reverse;

use itertools::Itertools;
use rankscope_format::records::Reason;

use super::{Case, Finding, Kind};
use crate::analysis::culprit::{self, Culprit, Judge, Weights};
use crate::analysis::ledger::Part;
use crate::analysis::{Scope, ensemble, threads, waiting};
use crate::base::text;
use crate::model::{Measure, Process};

/// The run waits for a worker that is busy for this share of its pool's life.
const ALWAYS_BUSY: f64 = 0.8;
/// The workers of a pool start within this share of its life.
const TOGETHER: f64 = 0.1;
/// A worker with less than this share of the busiest one's work may be a helper of another kind.
const LEAST_WORK: f64 = 0.05;
const ADVICE: &str = "Give the workers equal work: hand out the longest tasks first, or split them";

/// What the first of some workers did beyond their mean.
fn excess(judge: &mut Judge, workers: &[Weights]) -> Option<Culprit> {
    let mut excess = workers[0].clone();
    for worker in workers {
        excess.add_all(worker, -1.0 / workers.len() as f64);
    }
    let whole = judge.totals(&workers[0]);
    judge.culprit(&excess, &whole)
}

fn describe(workers: &str, most: u64, mean: u64, within: &str) -> String {
    format!(
        "Of {workers}, one works for {}{within}, and the mean one for {}",
        text::time(most),
        text::time(mean)
    )
}

/// Threads that start in the same function, or form a pipeline, while the main thread waits for them.
pub fn uneven_threads<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let entry = case.entries.iter().max_by_key(|entry| entry.ledger.time(Part::Blocked))?;
    let rank = entry.rank;
    let waited = entry.ledger.time(Part::Blocked);
    if !case.matters(waited) || !rank.constructs.is_empty() || case.scope.profile.sampled != Measure::CpuTime
    {
        return None;
    }
    let threads = threads::of_rank(&case.scope, rank).into_iter().filter(|thread| thread.cpu.is_some());
    let threads = threads.sorted_by_key(|thread| Reverse(thread.cpu)).collect_vec();
    let busiest = threads.first().filter(|thread| thread.number > 0)?;
    let is_alike =
        |thread: &&threads::Thread| thread.number > 0 && thread.start_function == busiest.start_function;
    let mut pool = threads.iter().filter(is_alike).collect_vec();
    // The stages of a pipeline each have their own function, and wait on conditions for each other.
    let on_conditions = rank.blocked.iter().filter(|blocked| blocked.reason == Reason::Condition);
    let is_pipeline =
        pool.len() == 1 && case.matters(on_conditions.map(|blocked| blocked.sample.weight).sum());
    if is_pipeline {
        pool = threads.iter().collect();
    }
    let most = pool[0].cpu?;
    pool.retain(|thread| thread.cpu.is_some_and(|cpu| cpu as f64 >= LEAST_WORK * most as f64));
    let mean = pool.iter().filter_map(|thread| thread.cpu).sum::<u64>() / pool.len() as u64;
    if (most as f64) < ALWAYS_BUSY * waited as f64 {
        return None;
    }
    let work = |thread: &threads::Thread| {
        rank.samples
            .iter()
            .filter(|sample| sample.thread == thread.number)
            .map(|sample| (sample.stack, sample.weight))
            .collect()
    };
    let culprit = excess(&mut case.judge, &pool.iter().copied().map(work).collect_vec());
    Some(Finding {
        kind: if is_pipeline { Kind::ThreadImbalance } else { Kind::LastTask },
        gain: (most - mean).min(waited),
        rank: Some(rank),
        place: culprit.map(|culprit| culprit.place),
        what: describe(&text::count(pool.len(), "working thread"), most, mean, &case.within(culprit)),
        advice: if is_pipeline {
            "The others wait for it, so share that work among more threads"
        } else {
            ADVICE
        },
        view: "functions",
    })
}

/// Children of one parent that start together and run the same command. It concerns the whole run.
pub fn last_task<'a>(scope: &Scope<'a>) -> Option<Finding<'a>> {
    let all = ensemble::processes(scope);
    let length =
        all.iter().map(|process| process.end()).max()? - all.iter().map(|process| process.start).min()?;
    let is_worker =
        |process: &&Process| process.seat.is_some_and(|seat| !scope.profile.job(seat.job).is_parallel());
    let workers =
        all.into_iter().filter(is_worker).sorted_by_key(|process| (Reverse(process.cpu), process.pid));
    let pools = workers.into_group_map_by(|process| (&process.host, process.parent, &process.command));
    let mut pool = pools.into_values().max_by_key(|pool| (pool[0].cpu, pool[0].pid))?;
    let busiest = pool[0];
    let most = busiest.cpu?;
    let life = busiest.elapsed? as f64;
    pool.retain(|process| process.start.abs_diff(busiest.start) as f64 <= TOGETHER * life);
    let mean = pool.iter().filter_map(|process| process.cpu).sum::<u64>() / pool.len() as u64;
    if (most as f64) < ALWAYS_BUSY * life {
        return None;
    }
    let gain = (most - mean).min(life as u64);
    let ranks = pool.iter().filter_map(|process| Some(scope.profile.rank(process.seat?))).collect_vec();
    let work = ranks.iter().map(|rank| waiting::activity(scope, rank)).collect_vec();
    let work = work.into_iter().zip(&ranks).map(|(mut work, rank)| {
        work.retain(|stack| rank.blocked.iter().all(|blocked| blocked.sample.stack != stack));
        work
    });
    let culprit = excess(&mut Judge::new(scope.code()), &work.collect_vec());
    let within = culprit.map(|culprit| format!(" in {}", culprit::describe(scope.code(), culprit.place)));
    super::matters(gain, length).then(|| Finding {
        kind: Kind::LastTask,
        gain,
        rank: Some(ranks[0]),
        place: culprit.map(|culprit| culprit.place),
        what: describe(&text::count(pool.len(), "worker process"), most, mean, &within.unwrap_or_default()),
        advice: ADVICE,
        view: "functions",
    })
}

/// It concerns the whole run, so it is no rule on one job.
pub fn straggler<'a>(scope: &Scope<'a>) -> Option<Finding<'a>> {
    let found = ensemble::ensemble(scope)?;
    let &(last, usual) = found.stragglers.iter().max_by_key(|straggler| straggler.0.end())?;
    let others = found.processes.iter().filter(|other| {
        other.end() < last.end()
            && other.seat.is_none_or(|seat| {
                scope.profile.job(seat.job).mpi.is_none() || Some(seat.job) != last.seat.map(|seat| seat.job)
            })
    });
    let alone = last.end() - others.map(|other| other.end()).sorted().last()?.max(last.start);
    let gain = alone.min(last.elapsed? - usual).saturating_sub(found.start + found.length - last.end());
    super::matters(gain, found.length).then(|| Finding {
        kind: Kind::Straggler,
        gain,
        rank: None,
        place: None,
        what: format!(
            "\"{}\" takes {} where others like it take {}, and the run waits for it",
            text::clip(&text::command(&last.command), 40),
            text::or_dash(last.elapsed, text::time),
            text::time(usual)
        ),
        advice: "Start the longest first, or split it",
        view: "processes",
    })
}
