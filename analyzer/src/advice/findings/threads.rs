//! Time lost among the threads of a rank.

use itertools::Itertools;
use rankscope_format::records::Reason;
use rustc_hash::FxHashMap;

use super::{Case, Finding, Kind};
use crate::analysis::blame::Blame;
use crate::analysis::culprit::Weights;
use crate::analysis::ledger::Part;
use crate::analysis::openmp;
use crate::base::text;
use crate::model::{Code, Measure, Packed, Rank, Sample, Source, StackId};

/// A function whose own samples land this often on a spin hint is a wait loop, in all of its samples.
const HINTED: f64 = 0.3;
/// So is one whose name ends like these, in its own samples. Physics has spins and barriers, so those words do not do.
const WAITING_NAMES: [&str; 5] = ["wait", "Wait", "spin_lock", "Spinlock_lock", "sched_yield"];

pub fn thread_imbalance<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let code = case.scope.code();
    let regions = case
        .entries
        .iter()
        .map(|entry| entry.rank)
        .filter(|rank| openmp::threads(rank).is_some())
        .flat_map(|rank| openmp::constructs(code, rank));
    let waits = regions.filter_map(|region| {
        Some((((region.at_barriers()? + region.at_locks) as f64 / region.threads()?) as u64, region))
    });
    let (gain, region) = waits.max_by_key(|(gain, _)| *gain)?;
    let place = region.describe(code);
    let waited = text::time(region.at_barriers()? + region.at_locks);
    let (kind, what, advice) = match (
        // Those that get a lock first wait as long again at the barrier.
        Some(2 * region.at_locks) > region.at_barriers(),
        region.time / region.calls,
    ) {
        (true, _) => (
            Kind::ThreadLocks,
            format!("Threads wait {waited} because of locks in the parallel region in {place}"),
            "Use a reduction or private data, and hold locks for less time",
        ),
        (_, ..20_000) => (
            Kind::SmallRegions,
            format!(
                "The parallel region in {place} runs {} times, and threads wait {waited} in it",
                text::integer(region.calls)
            ),
            "Open one region around more work",
        ),
        _ => (
            Kind::ThreadImbalance,
            format!(
                "Threads wait {waited} at the barriers of the parallel region in {place}, whose balance is {}",
                text::or_dash(region.load_balance(), text::percent)
            ),
            "Share its work out more evenly: in smaller chunks if iterations differ, and with less in any single or master section",
        ),
    };
    Some(Finding {
        kind,
        gain,
        rank: Some(region.rank),
        place: Some(region.place),
        what,
        advice,
        view: "openmp",
    })
}

/// The hottest function among some of a rank's samples.
fn hottest(case: &Case, rank: &Rank, keep: impl Fn(&Sample) -> bool) -> Option<Source> {
    let chosen = Rank { samples: rank.samples.iter().filter(keep).collect(), ..Rank::default() };
    Blame::new(case.scope.code()).hottest(&[&chosen]).map(|hottest| hottest.1)
}

pub fn serial_threads<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let hybrid = case
        .entries
        .iter()
        .map(|entry| entry.rank)
        .filter(|rank| !rank.constructs.is_empty())
        .filter_map(|rank| Some((rank, openmp::threads(rank)?)));
    let (rank, threads) =
        hybrid.max_by_key(|(_, threads)| threads.useful).filter(|(_, threads)| threads.count > 1)?;
    let code = case.scope.code();
    let place = hottest(case, rank, |sample| !code.frames(sample.stack).any(|frame| code.is_openmp(frame)));
    // What sleeps or waits for a file gains nothing from more threads, and has its own finding.
    let entry = case.entries.iter().find(|entry| entry.rank.seat() == rank.seat())?;
    let serial =
        threads.serial.saturating_sub(entry.ledger.time(Part::Blocked) + entry.ledger.time(Part::Io));
    Some(Finding {
        kind: Kind::SerialSection,
        gain: serial - serial / threads.count,
        rank: Some(rank),
        place,
        what: format!(
            "{} computes for {} on one of its {} threads{}",
            case.who(rank),
            text::time(serial),
            threads.count,
            place.map(|_| format!(", most{}", case.at(place))).unwrap_or_default()
        ),
        advice: "Put that in a parallel region",
        view: "functions",
    })
}

/// The samples of a rank that fell in wait loops of the program's own.
fn spins(code: &Code, rank: &Rank) -> Vec<Sample> {
    let leaf = |stack: StackId| code.places(stack).next().map(|place| code.sources(place)[0].function);
    let by_leaf = |samples: &Packed<Sample>| {
        samples.iter().map(|sample| (leaf(sample.stack), sample.weight)).into_grouping_map().sum()
    };
    let hinted = by_leaf(&rank.spins);
    let all = if hinted.is_empty() { Default::default() } else { by_leaf(&rank.samples) };
    let is_spinning = |sample: &Sample| {
        let function = leaf(sample.stack);
        let name = code.innermost(sample.stack);
        let is_hinted = hinted
            .get(&function)
            .zip(all.get(&function))
            .is_some_and(|(&hinted, &all)| hinted as f64 >= HINTED * all as f64);
        is_hinted || WAITING_NAMES.iter().any(|word| name.ends_with(word))
    };
    let found = rank.samples.iter().filter(is_spinning);
    // A function that both works and waits counts only where it was seen to wait.
    let seen_only = rank.spins.iter().filter(|sample| !is_spinning(sample));
    found.chain(seen_only).filter(|sample| code.blame(sample.stack).is_some()).collect()
}

pub fn spinning<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let code = case.scope.code();
    // A thread that waits for a GPU spins too.
    if case.scope.profile.sampled != Measure::CpuTime || case.entries[0].run.gpu {
        return None;
    }
    let threaded = case
        .entries
        .iter()
        .map(|entry| entry.rank)
        .filter(|rank| rank.samples.iter().any(|sample| sample.thread > 0));
    let time = |samples: &[Sample]| samples.iter().map(|sample| sample.weight).sum::<u64>();
    let (rank, spins) =
        threaded.map(|rank| (rank, spins(code, rank))).max_by_key(|(_, spins)| time(spins))?;
    let threads = rank.busy_threads();
    let gain = time(&spins) / u64::from(threads);
    if !case.matters(gain) {
        return None;
    }
    let all: Weights = rank.samples.iter().map(|sample| (sample.stack, sample.weight)).collect();
    let whole = case.judge.totals(&all);
    let waiter =
        case.judge.culprit(&spins.iter().map(|sample| (sample.stack, sample.weight)).collect(), &whole);

    // The thread that works most is the one that the others wait for.
    let mut work = FxHashMap::<u32, Weights>::default();
    let waiting = spins.iter().map(|&sample| (sample, -1.0));
    for (sample, sign) in rank.samples.iter().map(|sample| (sample, 1.0)).chain(waiting) {
        work.entry(sample.thread).or_default().add(sample.stack, sign * sample.weight as f64);
    }
    let (&thread, busiest) = work.iter().max_by_key(|&(&thread, work)| (work.total() as u64, thread))?;
    let mut excess = busiest.clone();
    for work in work.values() {
        excess.add_all(work, -1.0 / f64::from(threads));
    }
    let own = case.judge.totals(busiest);
    let cause = case.judge.culprit(&excess, &own).filter(|_| excess.total() > gain as f64 / 2.0);
    let because = cause.map(|_| format!(", while thread {thread} has more to do{}", case.within(cause)));
    let waiter = waiter.map(|culprit| culprit.place);
    Some(Finding {
        kind: Kind::Spinning,
        gain,
        rank: Some(rank),
        place: cause.map(|culprit| culprit.place).or(waiter),
        what: format!(
            "{} has {} that spin for {} in a wait loop{}{}",
            case.who(rank),
            text::count(threads, "thread"),
            text::time(time(&spins)),
            case.at(waiter),
            because.unwrap_or_default()
        ),
        advice: "That is waiting, not work: give the threads equal work between the points where they meet",
        view: "functions",
    })
}

/// The main thread's waits for locks are in the ledger. These are those of its workers.
pub fn contended_locks<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let code = case.scope.code();
    let waits = |rank: &'a Rank| {
        let at_locks = rank
            .blocked
            .iter()
            .filter(|blocked| blocked.reason == Reason::Lock)
            .map(|blocked| blocked.sample);
        at_locks.filter(|sample| sample.thread > 0 && code.blame(sample.stack).is_some())
    };
    let time = |rank| waits(rank).map(|sample| sample.weight).sum::<u64>();
    let entry = case.entries.iter().max_by_key(|entry| time(entry.rank))?;
    let rank = entry.rank;
    let threads = waits(rank).map(|sample| sample.thread).unique().count() as u64;
    // Workers that a busy main thread does not wait for cost the run nothing.
    let gain = time(rank)
        .checked_div(threads.max(rank.busy_threads().into()))?
        .min(entry.ledger.time(Part::Blocked))
        .min(entry.busy);
    let loss: Weights = waits(rank).map(|sample| (sample.stack, sample.weight)).collect();
    let place = case.culprit(rank, &loss)?.place;
    Some(Finding {
        kind: Kind::ThreadLocks,
        gain,
        rank: Some(rank),
        place: Some(place),
        what: format!("Threads wait {} for locks, most{}", text::time(time(rank)), case.at(Some(place))),
        advice: "Use private data, and hold locks for less time",
        view: "blocked",
    })
}
