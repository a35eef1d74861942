//! Makes a job of one application's threads and messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::records::{EventState, GroupCount, Messages};
use rustc_hash::FxHashMap;

use super::counters::Counted;
use super::lanes::{Built, MpiCall};
use super::records::{Application, Message as Recorded};
use crate::load::ends::Ends;
use crate::load::imported::{self, CallBytes};
use crate::load::matching::{Outlook, Party, match_collectives};
use crate::model::timeline::{Kind, Message, Part, Timeline};
use crate::model::{CallTally, Code, Job, JobId, MpiLibrary, MpiTimes, Rank, Run, Sample, StackId, State};

/// By task and thread.
pub type Lanes = BTreeMap<(u32, u32), Built>;

/// What all applications of a trace share.
pub struct Trace<'a> {
    pub code: &'a Code,
    pub end: u64,
    pub counters: Vec<String>,
    pub nodes: &'a [String],
}

pub fn job(number: JobId, application: &Application, mut lanes: Lanes, trace: &Trace) -> Job {
    let mut timeline = Timeline {
        traced: true,
        events: trace.counters.clone(),
        kinds: trace.code.stacks().map(|stack| Kind::of(trace.code, stack)).collect(),
        unmatched: application.messages_to_others,
        ..Timeline::default()
    };
    let events = imported::event_groups(&trace.counters);
    let matrix = place_messages(&application.messages, &mut lanes, &mut timeline);
    let mut ends = Vec::new();
    let mut ranks = Vec::new();
    for (task, &node) in (0..).zip(&application.tasks) {
        let of_task = (task, 0)..=(task, u32::MAX);
        let threads = lanes.range(of_task.clone()).map(|(_, built)| built).collect_vec();
        ends.push((task, collectives(&threads, &application.communicators)));
        let missing = Rank { job: number, number: task, ..Rank::default() };
        let Some(run) = run(&threads, &events, trace.end) else {
            ranks.push(missing);
            continue;
        };
        let mut rank = Rank {
            state: State::Finished,
            host: Some(trace.nodes.get(node).cloned().unwrap_or_else(|| format!("node{node}")).into()),
            run: Some(run.into()),
            calls: tallies(&threads, trace.code).into_iter().collect(),
            samples: samples(&threads).into_iter().collect(),
            messages: Some(matrix.range(of_task.clone()).map(|(_, &messages)| messages).collect()),
            ..missing
        };
        rank.regions =
            lanes.range_mut(of_task).flat_map(|(_, built)| std::mem::take(&mut built.regions)).collect();
        ranks.push(rank);
    }
    timeline.lanes = lanes.into_values().map(|built| built.lane).collect();
    let parties = ends.iter().map(|(rank, ends)| Party { rank: *rank, first: 0, ends }).collect_vec();
    match_collectives(&parties, &mut timeline, Outlook::Nothing);
    Job { mpi: Some(MpiLibrary::UNNAMED), ranks, timeline, is_by_launcher: false }
}

fn run(threads: &[&Built], events: &Arc<Vec<Vec<EventState>>>, end: u64) -> Option<Run> {
    let main = threads.iter().find(|built| built.lane.is_main).filter(|main| main.untraced < end)?;
    let inside: u64 = main.mpi_calls().map(|(call, _)| call.duration()).sum();
    let useful = threads.iter().map(|built| built.useful).fold(0, u64::saturating_add);
    let mut compute = vec![GroupCount::default()];
    let mut counts = vec![GroupCount::default()];
    for column in 0..events.len() - 1 {
        let mut counted = Counted::default();
        for built in threads {
            counted.add(built.compute[column]);
        }
        // Extrae changes between sets of counters. A last burst with no record is not that.
        let running = if counted.time >= useful - useful / 100 { useful } else { counted.time };
        let group = |value| GroupCount { enabled: useful, running, values: vec![value] };
        compute.push(group(counted.sum));
        counts.push(group(threads.iter().map(|built| built.totals[column]).fold(0, u64::saturating_add)));
    }
    let mpi = MpiTimes {
        measured: end - main.untraced,
        paused: main.untraced,
        inside,
        other: (end - inside - main.useful).saturating_sub(main.untraced),
        useful_by_thread: threads.iter().map(|built| built.useful).collect(),
        compute,
        ..MpiTimes::default()
    };
    Some(Run { elapsed: end, mpi: Some(mpi), events: events.clone(), counts, ..Run::default() })
}

fn samples(threads: &[&Built]) -> Vec<Sample> {
    let all =
        threads.iter().flat_map(|built| built.lane.samples.iter().map(|sample| (built.lane.thread, sample)));
    let counts = all.map(|(thread, sample)| (thread, sample.stack, sample.weight)).counts();
    let sample = |((thread, stack, weight), count): ((u32, StackId, u64), usize)| Sample {
        thread,
        stack,
        count: count as u64,
        weight: weight * count as u64,
    };
    counts.into_iter().sorted().map(sample).collect()
}

fn tallies(threads: &[&Built], code: &Code) -> Vec<CallTally> {
    let with_bytes = |(call, MpiCall { collective, sent, received })| {
        (call, CallBytes { sent, received, is_collective: collective.is_some() })
    };
    imported::tallies(threads.iter().flat_map(|built| built.mpi_calls()).map(with_bytes), code)
}

fn collectives(threads: &[&Built], sizes: &FxHashMap<u64, u32>) -> Ends {
    let mut ends = Ends::default();
    for (call, details) in threads.iter().flat_map(|built| (built.lane.first..).zip(&built.details)) {
        if let Some(part) = details.and_then(|details| details.collective)
            && let Some(id) = part.communicator
        {
            let bytes = part.sent.max(part.received);
            let own = Part { call, done: call, is_root: part.is_root, bytes, collective: 0 };
            Ends::push(&mut ends.collectives, (id, sizes.get(&id).copied().unwrap_or(0)), own);
        }
    }
    ends
}

/// Returns what each task sent to each.
fn place_messages(
    records: &[Recorded],
    lanes: &mut Lanes,
    timeline: &mut Timeline,
) -> BTreeMap<(u32, u32), Messages> {
    let mut matrix = BTreeMap::new();
    for message in records {
        let destination = message.to.0;
        let sum = matrix.entry((message.from.0, destination)).or_insert(Messages {
            destination,
            messages: 0,
            bytes: 0,
        });
        sum.messages += 1;
        sum.bytes += message.bytes;
        let mut side = |object, [began, ended]: [u64; 2], sends: bool| {
            let built: &mut Built = lanes.get_mut(&object)?;
            let ended = built.call_at(ended, true);
            let began = built.call_at(began, false).or(ended)?;
            if let Some(call) = &mut built.details[began as usize] {
                *if sends { &mut call.sent } else { &mut call.received } += message.bytes;
            }
            Some((built.lane.first + began, built.lane.first + ended.unwrap_or(began).max(began)))
        };
        let [sent, left, posted, arrived] = message.times;
        match side(message.from, [sent, left], true).zip(side(message.to, [posted, arrived], false)) {
            Some(((send, sent), (post, received))) => timeline.messages.push(Message {
                send,
                sent,
                post,
                received,
                bytes: message.bytes,
                tag: message.tag,
            }),
            None => timeline.unmatched += 1,
        }
    }
    matrix
}
