//! Puts processes together into the ranks of jobs.

use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::records::{self, Exit, Reason};
use rankscope_format::settings::Accounted;
use rustc_hash::{FxHashMap, FxHashSet};

use super::processes::{Pid, apply_deaths, apply_dismissals, join_programs};
use super::recording::Marks;
use super::timelines::Trace;
use super::writers::Writers;
use super::{kills, seats, series, stretch};
use crate::base::Result;
use crate::model::series::{Figure, Point};
use crate::model::sums::add_counts;
use crate::model::timeline::Kind;
use crate::model::{Blocked, Measure, Process, Profile, Rank, Sample, Seat, WorldRank};

pub fn assemble(writers: Writers, profile: &mut Profile, most_calls: u32) -> Result<()> {
    let Writers { commands, programs, .. } = writers;
    let exits: FxHashMap<Pid, Exit> = commands
        .iter()
        .filter_map(|command| {
            let launch = command.launch.as_ref()?;
            let outcome = command.outcome.as_ref()?;
            let host = Some(launch.host.as_str().into());
            Some((Pid { host, namespace: command.pid_namespace, number: outcome.pid }, outcome.exit))
        })
        .collect();
    profile.commands_ended = commands.iter().filter(|command| command.outcome.is_some()).count() as u32;
    let first = commands
        .iter()
        .filter(|command| command.launch.is_some())
        .min_by_key(|command| command.launch.as_ref().map(|launch| launch.started));
    profile.launch = first.and_then(|command| command.launch.as_deref().cloned());
    let whole = first.filter(|_| profile.launch.as_ref().is_some_and(|launch| launch.rank.is_none()));
    profile.outcome = whole.and_then(|command| command.outcome.as_deref().cloned());

    let mut processes = join_programs(programs, &exits, profile.outcome.is_some());
    apply_deaths(&mut processes);
    apply_dismissals(&mut processes);
    let limits = commands.iter().filter_map(|command| Some((command.launch.as_ref()?, &command.limits)));
    let limits =
        limits.flat_map(|(launch, limits)| limits.iter().map(|&limit| (launch.host.as_str().into(), limit)));
    kills::apply(&mut processes, limits.collect());
    let metered = processes.iter_mut().filter(|process| !process.energy.is_empty());
    for (host, parts) in
        metered.filter_map(|process| Some((process.rank.host.clone()?, std::mem::take(&mut process.energy))))
    {
        profile.energy.entry(host).or_default().extend(parts);
    }
    for parts in profile.energy.values_mut() {
        *parts = series::without_overlaps(std::mem::take(parts));
    }
    if let ([alone], Some(outcome)) = (&mut processes[..], &profile.outcome) {
        complete_from_outcome(&mut alone.rank, outcome);
    }
    let parents = seats::parents(&processes);
    let seats = seats::seat(&processes, &parents, profile)?;
    let owners = seats::owners(&seats, &parents);
    if let Some(chosen) = profile.stretch {
        for process in &mut processes {
            stretch::narrow(&mut process.rank, std::mem::take(&mut process.edges), chosen);
        }
    }
    let with_children: FxHashSet<usize> = parents.into_iter().flatten().collect();
    let is_alone = processes.len() == 1 && profile.outcome.is_some();
    let began = profile
        .launch
        .iter()
        .map(|launch| launch.started)
        .chain(processes.iter().map(|p| p.identity.started).filter(|&at| at > 0))
        .min();
    for (index, (process, &seat)) in processes.iter_mut().zip(&owners).enumerate() {
        let identity = &mut process.identity;
        let run = process.rank.run.as_ref();
        profile.processes.extend(process.rank.host.clone().filter(|_| !process.rank.is_outside_stretch).map(
            |host| Process {
                pid: identity.pid,
                parent: identity.parent,
                has_children: with_children.contains(&index),
                host,
                command: std::mem::take(&mut identity.command),
                seat,
                start: identity.started.saturating_sub(began.unwrap_or(0)),
                elapsed: run.map(|run| run.elapsed),
                cpu: run.and_then(|run| run.cpu()),
                cpus: run.map(|run| run.cpus.clone()).unwrap_or_default(),
                exit: process.rank.exit,
                was_dismissed: process.rank.was_dismissed,
                cut_short: run.is_some_and(|run| run.cut_short) && !is_alone,
            },
        ));
    }
    let mut timelines: Vec<Vec<_>> = profile.jobs.iter().map(|_| Vec::new()).collect();
    let mut children = FxHashMap::<Seat, Vec<Rank>>::default();
    for ((process, seat), owner) in processes.into_iter().zip(seats).zip(owners) {
        if let Some(Seat { job, rank: WorldRank(number) }) = seat {
            timelines[job.index()].extend(process.recording.map(|recording| (number, *recording)));
            profile.jobs[job.index()].ranks[number as usize] = Rank { job, number, ..process.rank };
        } else if let Some(owner) = owner {
            children.entry(owner).or_default().push(process.rank);
        }
    }
    for rank in profile.jobs.iter_mut().flat_map(|job| &mut job.ranks) {
        if let Some(children) = children.remove(&rank.seat()) {
            add_children(rank, children);
        }
        drop_idle_helpers(rank, &profile.sampled);
    }
    if timelines.iter().any(|ranks| !ranks.is_empty()) {
        crate::base::progress::begin("matching messages", 0);
        let marks = Marks::add_to(&mut profile.code);
        let kinds: Arc<[Kind]> = profile.code.stacks().map(|stack| Kind::of(&profile.code, stack)).collect();
        for (job, mut ranks) in profile.jobs.iter_mut().zip(timelines) {
            ranks.sort_by_key(|rank| rank.0);
            Trace::new(job, ranks, marks, kinds.clone()).assemble(job, most_calls);
        }
    }
    Ok(())
}

/// A lone program whose data ends early has its true totals from the command that waited for it.
fn complete_from_outcome(rank: &mut Rank, outcome: &records::Outcome) {
    let Some(run) = rank.run.as_mut().filter(|run| run.cut_short) else { return };
    run.unobserved = outcome.elapsed.saturating_sub(run.elapsed);
    run.elapsed = outcome.elapsed;
    run.usage = Some(outcome.usage);
    run.off_cpu = None;
    let counts = run.counts.iter_mut().take(1).flat_map(|group| &mut group.values);
    for (event, count) in run.events.iter().take(1).flatten().zip(counts) {
        if let Some(accounted) = Accounted::ALL.iter().find(|accounted| accounted.name() == event.name) {
            *count = accounted.of(&outcome.usage);
        }
    }
    if let Some(last) = rank.series.points.last() {
        let mut end = Point { at: last.at + run.unobserved, ..last.clone() };
        end.totals[Figure::Cpu.index()] = outcome.usage.user + outcome.usage.system;
        rank.series.points.push(end);
    }
}

/// A thread that works for less than one part in this many of the time that it waits only stands by.
const STANDING_BY: u64 = 50;

/// Their waits would swamp those that matter. A thread that waits for a file or the GIL has work to do.
fn drop_idle_helpers(rank: &mut Rank, sampled: &Measure) {
    if rank.blocked.iter().all(|blocked| blocked.sample.thread == 0) {
        return;
    }
    let by_thread = |measure| {
        rank.samples_of(measure).map(|sample| (sample.thread, sample.weight)).into_grouping_map().sum()
    };
    let working = by_thread(sampled);
    let waiting = by_thread(&Measure::BlockedTime);
    let works = |thread| match working.get(&thread) {
        Some(&time) if sampled.is_time() => time >= waiting[&thread] / STANDING_BY,
        events => events.is_some(),
    };
    rank.blocked.retain(|blocked| {
        blocked.sample.thread == 0
            || matches!(blocked.reason, Reason::File | Reason::Gil)
            || works(blocked.sample.thread)
    });
}

fn last_thread(rank: &Rank) -> Option<u32> {
    rank.running_and_blocked().map(|sample| sample.thread).max()
}

/// A child's work counts as its rank's, as it does for `time`. Its threads are numbered on from those before.
fn add_children(rank: &mut Rank, children: Vec<Rank>) {
    let mut last = last_thread(rank).unwrap_or(0);
    let mut samples = Vec::new();
    let mut spins = Vec::new();
    for child in children {
        let first = last.saturating_add(1);
        last = last_thread(&child).map_or(last, |thread| thread.saturating_add(first));
        let renumbered = |sample: Sample| Sample { thread: sample.thread.saturating_add(first), ..sample };
        samples.extend(child.samples.iter().map(renumbered));
        spins.extend(child.spins.iter().map(renumbered));
        rank.blocked.extend(
            child.blocked.iter().map(|&blocked| Blocked { sample: renumbered(blocked.sample), ..blocked }),
        );
        rank.thread_names.extend(
            child.thread_names.iter().map(|(thread, name)| (thread.saturating_add(first), name.clone())),
        );
        add_totals(rank, child);
    }
    rank.samples.extend(samples);
    rank.spins.extend(spins);
}

fn add_totals(rank: &mut Rank, child: Rank) {
    rank.series.add(&child.series);
    if let Some(heap) = child.heap {
        rank.heap.get_or_insert_default().add(*heap);
    }
    rank.ran_out_of_memory |= child.ran_out_of_memory;
    rank.is_outside_stretch &= child.is_outside_stretch;
    rank.regions.extend(child.regions);
    rank.files.extend(child.files);
    rank.mappings.extend(child.mappings);
    rank.lost_chunks += child.lost_chunks;
    if let (Some(run), Some(child)) = (&mut rank.run, child.run) {
        run.usage = run.usage.zip(child.usage).map(|(own, child)| records::Usage {
            max_rss_bytes: own.max_rss_bytes.max(child.max_rss_bytes),
            ..own + child
        });
        if run.events == child.events {
            add_counts(&mut run.counts, &child.counts);
        }
        run.problems.extend(child.problems);
        run.unsampled_beside_main += child.unsampled_beside_main;
        // A script that a launcher started is off the CPU just because its children work.
        run.off_cpu = run.off_cpu.filter(|_| run.mpi.is_some());
    }
}
