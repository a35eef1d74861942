//! Time in which a rank's main thread was asleep outside MPI.

use rankscope_format::records::Reason;
use rustc_hash::FxHashSet;

use super::case::{Entry, Relief};
use super::rest::UNEXPLAINED;
use super::{Case, Finding, Kind};
use crate::analysis::culprit::{self, Weights};
use crate::analysis::ledger::Part;
use crate::analysis::waiting::calls::Role;
use crate::analysis::{blocked, waiting};
use crate::base::text;
use crate::model::{Blocked, Rank, Source, StackId};

/// A rank that reads the disk for this many pages is taken to have waited for them.
const MANY_MAJOR_FAULTS: u64 = 100;

/// Those of the main thread that the ledger counts as blocked.
fn waits<'a>(case: &Case<'a>, rank: &'a Rank) -> impl Iterator<Item = &'a Blocked> + use<'a> {
    let code = case.scope.code();
    let thread = if rank.blocked.is_empty() { 0 } else { waiting::main_thread(&case.scope, rank) };
    rank.blocked.iter().filter(move |blocked| {
        blocked.sample.thread == thread
            && blocked.reason != Reason::File
            && code.blame(blocked.sample.stack).is_some()
    })
}

/// The computation of its other threads and of its children, and with no MPI, of the run's other processes.
fn others_work(case: &Case, rank: &Rank) -> u64 {
    let code = case.scope.code();
    let main = waiting::main_thread(&case.scope, rank);
    let of_threads = if rank.constructs.is_empty() && case.scope.profile.sampled.is_time() {
        let beside =
            rank.samples.iter().filter(|sample| sample.thread != main && code.blame(sample.stack).is_some());
        beside.map(|sample| sample.weight).sum()
    } else {
        0
    };
    let unsampled = rank.run.as_ref().map_or(0, |run| run.unsampled_beside_main);
    if case.job.mpi.is_some() {
        return of_threads + unsampled;
    }
    let others = case.scope.profile.ranks().filter(|other| other.seat() != rank.seat());
    of_threads + unsampled + others.filter_map(|other| cpu_during(other, rank)).sum::<u64>()
}

/// A process's CPU time is taken to be spread evenly over its life.
fn cpu_during(worker: &Rank, waiter: &Rank) -> Option<u64> {
    let [worker, waiter] = [worker.run.as_deref()?, waiter.run.as_deref()?];
    let together = worker.ended().min(waiter.ended()).saturating_sub(worker.started.max(waiter.started));
    Some((worker.cpu()? as f64 * together as f64 / worker.elapsed.max(1) as f64) as u64)
}

/// The waits for some reasons, once they have been taken out of the case.
struct Taken<'a> {
    relief: Relief,
    gain: u64,
    rank: &'a Rank,
    place: Option<Source>,
    /// The longest of that rank's.
    longest: &'a Blocked,
}

impl Taken<'_> {
    /// `Rank 1 sleeps for 2.25 s in usleep, called in wait (heat.c:12), while other ranks wait`.
    fn describe(&self, case: &Case, verb: &str) -> String {
        let code = case.scope.code();
        format!(
            "{} {verb} {} in {}{}{}",
            case.who_has(&self.relief),
            text::time(self.relief.most()),
            blocked::call_name(code, self.longest.sample.stack),
            self.place.map(|place| format!(", under {}", culprit::describe(code, place))).unwrap_or_default(),
            case.and_others_wait(&self.relief, self.gain)
        )
    }
}

fn take<'a>(case: &mut Case<'a>, is_chosen: impl Fn(Reason) -> bool) -> Option<Taken<'a>> {
    let time = |entry: &Entry| {
        let all: u64 = waits(case, entry.rank).map(|blocked| blocked.sample.weight).sum();
        let chosen: u64 = waits(case, entry.rank)
            .filter(|blocked| is_chosen(blocked.reason))
            .map(|blocked| blocked.sample.weight)
            .sum();
        if chosen == 0 {
            return 0;
        }
        // The samples cover start-up too, and the wait for a core after waking.
        let time = (chosen as f64 * (entry.ledger.time(Part::Blocked) as f64 / all as f64).min(1.0)) as u64;
        // A thread that waits while its helpers work loses nothing, unless they keep it from a lock.
        if is_chosen(Reason::Lock) { time } else { time.saturating_sub(others_work(case, entry.rank)) }
    };
    let relief = case.relief(time);
    if relief.most() == 0 {
        return None;
    }
    let all = case.entries.iter().flat_map(|entry| waits(case, entry.rank));
    let stacks: FxHashSet<StackId> =
        all.filter(|blocked| is_chosen(blocked.reason)).map(|blocked| blocked.sample.stack).collect();
    let moving = case.moving_in(&stacks, &relief);
    case.take(&relief, moving);
    case.explained.extend(stacks);

    let rank = case.entries[relief.worst].rank;
    let own: Vec<&Blocked> = waits(case, rank).filter(|blocked| is_chosen(blocked.reason)).collect();
    let loss: Weights = own.iter().map(|blocked| (blocked.sample.stack, blocked.sample.weight)).collect();
    let code = case.scope.code();
    Some(Taken {
        gain: relief.gain + moving,
        relief,
        rank,
        place: case
            .culprit(rank, &loss)
            .map(|culprit| culprit.place)
            .filter(|&place| code.is_programs(place)),
        longest: own.into_iter().max_by_key(|blocked| blocked.sample.weight)?,
    })
}

fn finding<'a>(kind: Kind, taken: &Taken<'a>, what: String, advice: &'static str) -> Finding<'a> {
    Finding {
        kind,
        gain: taken.gain,
        rank: Some(taken.rank),
        place: taken.place,
        what,
        advice,
        view: "blocked",
    }
}

pub fn sleeps<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let taken = take(case, |reason| reason == Reason::Sleep)?;
    // A nap between two polls is a way to wait for a message, and whatever delays the message is the cause.
    let code = case.scope.code();
    let polls = taken.rank.calls.iter().filter(|tally| case.baselines.role(tally) == Role::Poll);
    let sleeper = taken.place.map(|place| place.function);
    if polls.filter_map(|tally| code.caller(tally.site)).any(|caller| Some(caller.function) == sleeper) {
        case.waiting += taken.gain;
        return None;
    }
    let advice = "Remove the sleep, or wait for the event itself in place of a fixed time";
    Some(finding(Kind::Sleep, &taken, taken.describe(case, "sleeps for"), advice))
}

pub fn locks<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let taken = take(case, |reason| reason == Reason::Lock)?;
    let advice = "Have the lock's holder let go of it before it sleeps, writes or computes at length";
    Some(finding(Kind::Lock, &taken, taken.describe(case, "waits for a lock for"), advice))
}

pub fn other_waits<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    // Waiting for a GPU looks the same, and may be all that the program is meant to do.
    if case.entries[0].run.gpu {
        return None;
    }
    let taken = take(case, |reason| !matches!(reason, Reason::Sleep | Reason::Lock | Reason::Gil))?;
    let advice = match taken.longest.reason {
        Reason::Child => "That child uses little CPU time, so see what it waits for, or go on while it runs",
        Reason::Thread | Reason::Condition => "No other thread computes meanwhile, so see what they wait for",
        _ => "Make the other end answer sooner, or go on while it is on its way",
    };
    Some(finding(Kind::Blocked, &taken, taken.describe(case, "is blocked for"), advice))
}

/// All that a profile with no account says of a rank's time off the CPU, outside start-up and shut-down.
fn unaccounted(entry: &Entry) -> u64 {
    let around = entry.ledger.time(Part::StartUp) + entry.ledger.time(Part::ShutDown);
    let off_cpu = entry.run.off_cpu.filter(|_| entry.run.account.is_none() && entry.run.mpi.is_some());
    off_cpu.unwrap_or(0).saturating_sub(around)
}

/// Sleep that no wrapper saw.
pub fn unplaced_waits<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let unplaced = |entry: &Entry| {
        let placed: u64 = waits(case, entry.rank).map(|blocked| blocked.sample.weight).sum();
        match entry.ledger.time(Part::Blocked).saturating_sub(placed).max(unaccounted(entry)) {
            time if time == 0 || entry.run.gpu => 0,
            time => time.saturating_sub(others_work(case, entry.rank)),
        }
    };
    let relief = case.relief(unplaced);
    case.take(&relief, 0);
    let rank = case.entries[relief.worst].rank;
    let faults = rank.usage().map_or(0, |usage| usage.major_faults);
    let is_large = relief.gain as f64 > UNEXPLAINED * case.runtime as f64;
    let (clue, advice) = if rank.account().is_none() {
        // If it had no core, any waiting may be the symptom of that.
        if is_large {
            case.moving = 0;
            case.take_waiting(u64::MAX);
        }
        (String::new(), "Run it again: a new profile tells sleep from waiting for a core")
    } else if faults >= MANY_MAJOR_FAULTS {
        let clue = format!(", and reads the disk for {}", text::count(faults, "page fault"));
        (clue, "Check that the host has memory to spare, and that mapped files are on a fast disk")
    } else {
        (String::new(), "Run it under \"strace -f -T\" to see which system calls take that long")
    };
    is_large.then(|| Finding {
        kind: Kind::Unexplained,
        gain: relief.gain,
        rank: Some(rank),
        place: None,
        what: format!(
            "{} is off the CPU for {} in no known call{clue}",
            case.who_has(&relief),
            text::time(relief.most())
        ),
        advice,
        view: "time",
    })
}
