//! Paraver traces. All the time that was traced counts as measured, and state 1 is the useful time.

pub(crate) mod codes;
mod names;
mod records;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::records::{EventState, Formula, GroupCount, Mark, Messages, Module, size_bin};
use rustc_hash::FxHashMap;

use super::matching::{Ends, match_collectives};
use crate::base::{Error, Result};
use crate::load::paraver::codes::*;
use crate::model::timeline::{Call, Kind, Lane, Message, Part, Timeline};
use crate::model::{
    CallTally, Code, Job, MpiLibrary, MpiTimes, Origin, Place, Profile, Rank, Run, Source, StackId, State,
};
use crate::symbols;
use names::Names;
use records::{Records, Site, Thread};

fn stack_of(site: &Site, names: &Names, code: &mut Code) -> StackId {
    let module = code.add_module(Module::default());
    let mut stack = None;
    for (level, &(function, line)) in
        (1..).zip(&site.callers).collect_vec().into_iter().rev().filter(|(_, caller)| caller.0 != 0)
    {
        let Some(name) =
            names.whole(CALLER + level, function).filter(|name| !["Unresolved", "_NOT_Found"].contains(name))
        else {
            continue;
        };
        // A line reads `71 (balance.F90, epoch2d)`.
        let position =
            names.whole(CALLER_LINE + level, line).and_then(|text| text.strip_suffix(')')?.split_once(" ("));
        let (file, binary) = position.map(|(_, place)| place.split_once(", ").unwrap_or((place, ""))).unzip();
        let line_number = position.and_then(|(number, _)| number.parse().ok()).filter(|&number| number > 0);
        let source = Source {
            function: code.add_function(&symbols::readable(name), binary.unwrap_or_default()),
            file: line_number.and(file).map(|file| code.add_text(file)),
            line: line_number,
        };
        let place = Place::Code(module, function << 32 ^ line);
        code.name_place(place, [source].into());
        stack = Some(code.add_stack(stack, place));
    }
    let routine =
        names.values.get(&site.call).cloned().unwrap_or_else(|| format!("MPI call {}", site.call.1));
    let routine = Place::Routine(code.add_text(&routine));
    code.add_stack(stack, routine)
}

/// A thread's calls, and what they add up to.
#[derive(Default)]
struct Built {
    lane: Lane,
    /// By call: its collective, and its bytes sent and received. `None` for what is no MPI call.
    details: Vec<Option<(Option<records::Part>, u64, u64)>>,
    useful: u64,
    untraced: u64,
    /// By counter: its sum over bursts, and the time in those that have it.
    compute: Vec<(u64, u64)>,
}

fn build(
    thread: &mut Thread,
    sites: &[StackId],
    width: usize,
    mut state_site: impl FnMut(u64) -> StackId,
) -> Built {
    let mut built = Built { compute: vec![(0, 0); width], ..Built::default() };
    thread.states.sort_by_key(|state| (state.0, state.1));
    thread.entries.sort_by_key(|entry| entry.at);
    let mut entries = thread.entries.iter().peekable();
    let mut reached = 0;
    for &(begin, end, state) in &thread.states {
        let begin = begin.max(reached);
        let end = end.max(reached);
        if begin > reached {
            built.lane.calls.push(Call::new(reached, begin, state_site(0)));
            built.details.push(None);
        }
        reached = end;
        built.untraced += if state == NOT_TRACED { end - begin } else { 0 };
        if state != RUNNING {
            while entries.next_if(|entry| entry.at < begin).is_some() {}
            let entry = entries.next_if(|entry| entry.at == begin);
            built.lane.calls.push(Call::new(
                begin,
                end,
                entry.map_or_else(|| state_site(state), |entry| sites[entry.site as usize]),
            ));
            let part = entry.map(|entry| entry.collective.map(|index| thread.parts[index as usize]));
            built.details.push(
                part.map(|part| {
                    (part, part.map_or(0, |part| part.sent), part.map_or(0, |part| part.received))
                }),
            );
            continue;
        }
        built.useful += end - begin;
        let reading = thread
            .readings
            .binary_search_by_key(&end, |reading| reading.0)
            .ok()
            .filter(|_| built.lane.counted.last() != Some(&end));
        if let Some(at) = reading {
            let row = built.lane.counts.len();
            built.lane.counted.push(end);
            built.lane.counts.resize(row + width, 0);
            for &(column, count) in &thread.counts[thread.readings[at].1
                ..thread.readings.get(at + 1).map_or(thread.counts.len(), |next| next.1)]
            {
                let (sum, time) = built.compute[usize::from(column)];
                built.compute[usize::from(column)] = (sum.saturating_add(count), time + (end - begin));
                built.lane.counts[row + usize::from(column)] = count;
            }
        }
    }
    built.lane.end = reached;
    built
}

/// The call that a moment falls in. Where two touch, a start belongs to the later and an end to the earlier.
fn call_at(lane: &Lane, moment: u64, is_end: bool) -> Option<u32> {
    let at = if is_end {
        lane.calls.partition_point(|call| call.end() < moment)
    } else {
        lane.calls.partition_point(|call| call.begin() <= moment).checked_sub(1)?
    };
    lane.calls.get(at).filter(|call| (call.begin()..=call.end()).contains(&moment)).map(|_| at as u32)
}

fn run(lanes: &[(&Built, &Thread)], events: &Arc<Vec<Vec<EventState>>>, end: u64) -> Option<Run> {
    let main = lanes
        .iter()
        .map(|lane| lane.0)
        .find(|built| built.lane.is_main)
        .filter(|main| main.untraced < end)?;
    let inside = main
        .lane
        .calls
        .iter()
        .zip(&main.details)
        .filter(|(_, details)| details.is_some())
        .map(|(call, _)| call.duration())
        .sum::<u64>();
    let useful = lanes.iter().map(|lane| lane.0.useful).fold(0, u64::saturating_add);
    let group = |column: usize, whole: bool| {
        let add =
            |value: &dyn Fn(&(&Built, &Thread)) -> u64| lanes.iter().map(value).fold(0, u64::saturating_add);
        let counted = add(&|lane| lane.0.compute[column].1);
        let value = if whole {
            add(&|lane| lane.1.totals.get(column).copied().unwrap_or(0))
        } else {
            add(&|lane| lane.0.compute[column].0)
        };
        // Extrae changes between sets of counters. A last burst with no record is not that.
        GroupCount {
            enabled: useful,
            running: if counted >= useful - useful / 100 { useful } else { counted },
            values: vec![value],
        }
    };
    let counts = |whole| {
        std::iter::once(GroupCount::default())
            .chain((0..events.len() - 1).map(|column| group(column, whole)))
            .collect()
    };
    let mpi = MpiTimes {
        measured: end - main.untraced,
        paused: main.untraced,
        inside,
        other: (end - inside - main.useful).saturating_sub(main.untraced),
        compute: counts(false),
        ..MpiTimes::default()
    };
    Some(Run { elapsed: end, mpi: Some(mpi), events: events.clone(), counts: counts(true), ..Run::default() })
}

fn tallies(lanes: &[(&Built, &Thread)], code: &Code) -> Vec<CallTally> {
    let mut tallies: BTreeMap<(StackId, u8, bool), CallTally> = BTreeMap::new();
    for (call, details) in lanes.iter().flat_map(|(built, _)| built.lane.calls.iter().zip(&built.details)) {
        let (Some((part, sent, received)), Some(Place::Routine(routine))) =
            (*details, code.places(call.site()).next())
        else {
            continue;
        };
        let by_received = sent == 0 && received > 0 && part.is_none();
        let site = call.site();
        let bin = size_bin(if by_received { received } else { sent });
        let tally = tallies.entry((site, bin, by_received)).or_insert(CallTally {
            site,
            routine,
            bin,
            by_received,
            calls: 0,
            sent: 0,
            received: 0,
            time: 0,
        });
        tally.calls += 1;
        tally.sent += sent;
        tally.received += received;
        tally.time += call.duration();
    }
    tallies.into_values().collect()
}

/// Returns the messages and bytes that each task sent to each.
fn place_messages(
    records: &[records::Message],
    built: &mut BTreeMap<(u32, u32), Built>,
    timeline: &mut Timeline,
) -> BTreeMap<(u32, u32), (u64, u64)> {
    let mut matrix: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for message in records {
        let sum = matrix.entry((message.from.0, message.to.0)).or_default();
        *sum = (sum.0 + 1, sum.1 + message.bytes);
        let mut side = |object, [began, ended]: [u64; 2], sends: bool| {
            let built: &mut Built = built.get_mut(&object)?;
            let began = call_at(&built.lane, began, false);
            let ended = call_at(&built.lane, ended, true);
            let began = began.or(ended)?;
            if let Some((_, sent, received)) = &mut built.details[began as usize] {
                *if sends { sent } else { received } += message.bytes;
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

fn formulas() -> Vec<Formula> {
    let formula = |name: &str, formula: &str, unit: &str| Formula {
        name: name.into(),
        formula: formula.into(),
        unit: unit.into(),
        estimate: false,
        below: None,
        above: None,
        suggests: String::new(),
    };
    vec![
        formula("ipc", "{instructions} / {cycles}", "instructions per cycle"),
        formula("cache_mpki", "1000 * {cache-misses} / {instructions}", "misses per 1,000 instructions"),
        formula("branch_miss_rate", "{branch-misses} / {branches}", "fraction"),
    ]
}

pub fn load(path: &Path, profile: &mut Profile) -> Result<()> {
    let mut records = Records::read(path)?;
    let names = Names::read(path)?;
    let code = &mut profile.code;
    if records.threads.values().all(|thread| thread.states.is_empty()) {
        return Err(Error::input(path, "has no state records, so its useful time is not known"));
    }
    let reached =
        records.threads.values().flat_map(|thread| &thread.states).map(|state| state.1).max().unwrap_or(0);
    if reached < records.end - records.end / 100 {
        let [reached, end] = [reached, records.end].map(crate::base::text::time);
        return Err(Error::input(
            path,
            format!("is cut short: its records end at {reached}, and its header at {end}"),
        ));
    }
    let sites = records.sites.iter().map(|site| stack_of(site, &names, code)).collect_vec();
    let mut states = FxHashMap::default();
    let mut state_site = |state: u64| {
        *states.entry(state).or_insert_with(|| {
            let name = names
                .states
                .get(&state)
                .map_or("(no state)".into(), |name| format!("({})", name.to_lowercase()));
            let place = if state == NOT_TRACED {
                Place::Mark(Mark::Paused)
            } else {
                Place::Routine(code.add_text(&name))
            };
            code.add_stack(None, place)
        })
    };
    let mut built = BTreeMap::new();
    let mut first = 0;
    for (&(rank, number), thread) in &mut records.threads {
        let mut one = build(thread, &sites, records.counters.len(), &mut state_site);
        one.lane = Lane { rank, thread: number, is_main: number == 0, first, ..one.lane };
        first += one.lane.calls.len() as u32;
        built.insert((rank, number), one);
    }
    code.name_the_rest();
    let counter = |kind: &u64| {
        let named = names.types.get(kind).and_then(|name| name.split_whitespace().next());
        KNOWN_COUNTERS
            .iter()
            .find(|known| known.0 == *kind)
            .map(|known| known.1)
            .or(named)
            .map_or(kind.to_string(), String::from)
    };
    let mut timeline = Timeline {
        traced: true,
        events: records.counters.iter().map(counter).collect(),
        kinds: code.stacks().map(|stack| Kind::of(code, stack)).collect(),
        ..Timeline::default()
    };
    let events = Arc::new(
        std::iter::once(Vec::new())
            .chain(timeline.events.iter().map(|name| vec![EventState { name: name.clone(), refused: None }]))
            .collect(),
    );
    let matrix = place_messages(&records.messages, &mut built, &mut timeline);
    let mut ends = Vec::new();
    let rank = |(number, &node): (u32, &usize)| {
        let threads = (number, 0)..=(number, u32::MAX);
        let lanes = built
            .range(threads.clone())
            .map(|(object, built)| (built, &records.threads[object]))
            .collect_vec();
        let mut own = Ends::default();
        for (call, details) in lanes.iter().flat_map(|(built, _)| (built.lane.first..).zip(&built.details)) {
            if let Some((Some(part @ records::Part { communicator: Some(id), .. }), ..)) = *details {
                let key = (id, records.communicators.get(&id).copied().unwrap_or(0));
                Ends::push(
                    &mut own.collectives,
                    key,
                    Part {
                        call,
                        done: call,
                        is_root: part.is_root,
                        bytes: part.sent.max(part.received),
                        collective: 0,
                    },
                );
            }
        }
        ends.push((number, own));
        let Some(run) = run(&lanes, &events, records.end) else { return Rank { number, ..Rank::default() } };
        Rank {
            number,
            state: State::Finished,
            host: Some(names.nodes.get(node).cloned().unwrap_or_else(|| format!("node{node}")).into()),
            run: Some(run.into()),
            calls: tallies(&lanes, code),
            messages: Some(
                matrix
                    .range(threads)
                    .map(|(&(_, destination), &(messages, bytes))| Messages { destination, messages, bytes })
                    .collect(),
            ),
            ..Rank::default()
        }
    };
    let ranks = (0..).zip(&records.tasks).map(rank).collect();
    timeline.lanes = built.into_values().map(|built| built.lane).collect();
    match_collectives(ends, &mut timeline);
    profile.origin = Origin::Paraver;
    profile.formulas = formulas();
    profile.jobs.push(Job { mpi: Some(MpiLibrary::UNNAMED), ranks, timeline });
    Ok(())
}
