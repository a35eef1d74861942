//! Makes a job of the ranks that have been read.

use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::records::{EventState, GroupCount, RegionTotals};
use rayon::prelude::*;

use super::names::Role;
use super::operations::{self, Traffic};
use super::thread::Thread;
use super::{Process, Trace};
use crate::load::clocks;
use crate::load::imported;
use crate::load::matching::{self, Outlook, Party};
use crate::model::timeline::{Call, Kind, Span, TimedSample, Timeline};
use crate::model::{
    CallTally, Code, Job, MpiLibrary, MpiTimes, Place, Rank, Region, Run, Sample, StackId, State,
};

/// With more unmatched operations than this share of the others, a trace does not show who waits for whom.
const MOST_UNMATCHED: f64 = 0.02;

/// Each sample weighs the thread's usual time between two. The samples then take the place of the regions' own times.
fn use_samples(thread: &mut Thread) {
    let weight = imported::sampling_period(thread.samples.iter().map(|&(at, _)| at));
    for path in thread.paths.all.iter_mut().filter(|path| !path.role.is_mpi()) {
        path.own_time = 0;
    }
    thread.lane.samples.clear();
    for &(at, path) in &thread.samples {
        thread.paths.all[path].own_time += weight;
        thread.lane.samples.push(TimedSample { at, stack: StackId::at(path), weight });
    }
}

/// `stacks` has that of each of the thread's paths.
fn renumber(thread: &mut Thread, stacks: &[StackId]) {
    if !thread.samples.is_empty() {
        use_samples(thread);
    }
    for call in &mut thread.lane.calls {
        *call = Call::new(call.begin(), call.end(), stacks[call.site().index()]);
    }
    for sample in &mut thread.lane.samples {
        sample.stack = stacks[sample.stack.index()];
    }
}

/// Also gives the lane the spans of its marked regions.
fn regions(thread: &mut Thread, stacks: &[StackId], code: &Code) -> Vec<Region> {
    let mut names: Vec<Option<Arc<str>>> = vec![None; stacks.len()];
    let mut regions = Vec::new();
    for (number, caller, path) in thread.paths.entered() {
        let outer = caller.and_then(|caller| names[caller].as_deref());
        let name: Arc<str> = Region::path(outer, code.innermost(stacks[number])).into();
        names[number] = Some(name.clone());
        let totals = RegionTotals {
            calls: path.visits,
            time: path.time,
            own_time: path.own_time,
            span: path.span,
            // It has the first group of counts, which a trace leaves empty.
            counts: vec![GroupCount::default()],
            ..RegionTotals::default()
        };
        regions.push(Region { path: name, totals });
    }
    for &(interval, path) in &thread.marked {
        let span =
            names[path].clone().map(|region| Span { begin: interval.begin, end: interval.end, region });
        thread.lane.regions.extend(span);
    }
    thread.lane.regions.sort_by_key(|span| (span.begin, std::cmp::Reverse(span.end)));
    regions
}

/// Those of `MPI_Init` and `MPI_Finalize`, which lie outside the lane.
fn lifetime_tallies(thread: &Thread, stacks: &[StackId], code: &Code) -> Vec<CallTally> {
    let mut tallies = Vec::new();
    for (path, &site) in thread.paths.all.iter().zip(stacks).filter(|(path, _)| path.visits > 0) {
        if let (Role::Init | Role::Finalize, Some(Place::Routine(routine))) =
            (path.role, code.places(site).next())
        {
            tallies.push(CallTally {
                calls: path.visits,
                time: path.time,
                ..CallTally::empty(site, routine, 0, false)
            });
        }
    }
    tallies
}

fn run(threads: &[Thread], events: &Arc<Vec<Vec<EventState>>>, trace: &Trace) -> Option<Run> {
    let main = threads.first()?;
    let elapsed = main.now - main.first?;
    let time_in = |is_wanted: &dyn Fn(StackId) -> bool| -> u64 {
        main.lane.calls.iter().filter(|call| is_wanted(call.site())).map(|call| call.duration()).sum()
    };
    let paused = time_in(&|site| site == trace.names.paused);
    let other = time_in(&|site| site == trace.names.flush);
    let counts = |figure: fn(&Thread, usize) -> u64| {
        let group = |column: usize| {
            let is_read = threads.iter().any(|thread| thread.counters.latest[column].is_some());
            let sum = threads.iter().map(|thread| figure(thread, column)).fold(0, u64::saturating_add);
            GroupCount { enabled: elapsed, running: if is_read { elapsed } else { 0 }, values: vec![sum] }
        };
        std::iter::once(GroupCount::default()).chain((0..events.len() - 1).map(group)).collect()
    };
    let mpi = MpiTimes {
        init: main.init.map(|init| init.end - init.begin),
        finalize: main.finalize.map(|finalize| finalize.end - finalize.begin),
        measured: main.lane.end - main.lane.start - paused,
        inside: time_in(&|_| true) - paused - other,
        paused,
        other,
        compute: counts(|thread, column| thread.counters.compute[column]),
        ..MpiTimes::default()
    };
    Some(Run {
        elapsed,
        mpi: trace.definitions.world.is_some().then_some(mpi),
        events: events.clone(),
        counts: counts(|thread, column| thread.counters.latest[column].unwrap_or(0)),
        ..Run::default()
    })
}

fn rank(
    number: u32,
    process: &mut Process,
    stacks: &[Vec<StackId>],
    events: &Arc<Vec<Vec<EventState>>>,
    trace: &Trace,
    code: &Code,
) -> Rank {
    let mut rank = Rank { number, ..Rank::default() };
    let mut lifetime = Vec::new();
    for (thread, stacks) in process.threads.iter_mut().zip(stacks) {
        rank.regions.extend(regions(thread, stacks, code));
        renumber(thread, stacks);
        lifetime.extend(lifetime_tallies(thread, stacks, code));
        let timed = thread.paths.all.iter().zip(stacks).filter(|(path, _)| path.own_time > 0);
        rank.samples.extend(timed.map(|(path, &stack)| Sample {
            thread: thread.lane.thread,
            stack,
            count: path.visits.max(1),
            weight: path.own_time,
        }));
    }
    let Some(run) = run(&process.threads, events, trace) else { return rank };
    let calls = process.threads.iter().flat_map(|thread| thread.lane.calls.iter().copied());
    let bytes = std::mem::take(&mut process.traffic.bytes);
    let calls = calls.zip(bytes.iter().copied()).filter(|(call, _)| call.site() != trace.names.flush);
    let mut tallies = imported::tallies(calls.clone(), code);
    if process.traffic.has_untold_receives {
        imported::add_quickest(&mut tallies, calls);
    }
    Rank {
        state: State::Finished,
        host: process.host.clone(),
        calls: lifetime.into_iter().chain(tallies).collect(),
        messages: run
            .mpi
            .is_some()
            .then(|| std::mem::take(&mut process.traffic.matrix).into_iter().collect()),
        run: Some(Run { gpu: process.has_gpu, ..run }.into()),
        ..rank
    }
}

fn join(processes: Vec<Process>, timeline: &mut Timeline) {
    let mut firsts = Vec::new();
    let mut all: Vec<Traffic> = Vec::new();
    for process in processes {
        firsts.push(timeline.call_count() as u32);
        timeline.unmatched += process.traffic.unknown;
        all.push(process.traffic);
        for mut thread in process.threads.into_iter().filter(|thread| thread.first.is_some()) {
            thread.lane.first = timeline.call_count() as u32;
            timeline.lanes.push(thread.lane);
        }
    }
    operations::drop_doubtful_receives(&mut all);
    let parties = itertools::izip!(0.., firsts, &all).map(|(rank, first, traffic)| Party {
        rank,
        first,
        ends: &traffic.ends,
    });
    let parties = parties.collect_vec();
    matching::match_messages(&parties, timeline, Outlook::Nothing);
    matching::match_collectives(&parties, timeline, Outlook::Nothing);
    timeline.lacks_messages =
        timeline.unmatched as f64 > MOST_UNMATCHED * (timeline.messages.len() + timeline.parts.len()) as f64;
    // A tracer may give each process a clock of its own.
    if !clocks::is_in_order(timeline) {
        let clocks = timeline.lanes.iter().map(|lane| lane.rank as usize).collect_vec();
        clocks::correct(timeline, &clocks);
    }
}

pub fn job(mut processes: Vec<Process>, counters: Vec<String>, trace: &Trace, code: &mut Code) -> Job {
    let stacks_of =
        |process: &Process| process.threads.iter().map(|thread| thread.paths.stacks(code)).collect_vec();
    let stacks = processes.iter().map(stacks_of).collect_vec();
    code.name_the_rest();
    let events = imported::event_groups(&counters);
    let numbered = processes.par_iter_mut().zip(stacks).enumerate();
    let ranks = numbered
        .map(|(number, (process, stacks))| rank(number as u32, process, &stacks, &events, trace, code))
        .collect();
    let mut timeline = Timeline::default();
    if trace.needs_timeline {
        let kinds = code.stacks().map(|stack| Kind::of(code, stack)).collect();
        timeline = Timeline { traced: true, events: counters, kinds, ..timeline };
        join(processes, &mut timeline);
    }
    let mpi = trace.definitions.world.is_some().then_some(MpiLibrary::UNNAMED);
    Job { mpi, ranks, timeline, is_by_launcher: false }
}
