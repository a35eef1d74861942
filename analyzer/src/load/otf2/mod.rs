//! OTF2 traces, as Score-P and EZTrace write them. The regions that a thread enters become its call paths.
//!
//! - `records`: the framing of the files. `codes`: the numbers in them. `definitions`, `locals`, `names`: what ids mean.
//! - `thread`, with `paths` and `counters`: one location's events. `operations`: a rank's messages. `job`: all of them.

pub(crate) mod codes;
mod counters;
mod definitions;
mod job;
mod locals;
mod names;
mod operations;
mod paths;
mod records;
mod thread;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Events, imported};
use crate::base::{Error, Result, progress, text};
use crate::model::timeline::NO_CALL;
use crate::model::{MAX_RANKS, Origin, Profile};
use definitions::Definitions;
use locals::Locals;
use names::Names;
use operations::{Follower, Timed, Traffic};
use records::{Fields, Layout};
use thread::Thread;

/// The whole trace is held in memory, which takes about twice as much as its files.
const MOST_BYTES: u64 = 8 << 30;
const MOST_COUNTERS: usize = 256;
const OPERATIONS_AT_ONCE: usize = 1024;

struct Trace {
    /// That of the locations' files.
    folder: PathBuf,
    events: Layout,
    local_definitions: Layout,
    definitions: Definitions,
    names: Names,
    /// It has regions other than MPI's, which its threads may enter.
    has_functions: bool,
    /// It has `MPI_Init` among its regions.
    has_init: bool,
    /// Totals need none, and so no messages are matched for them.
    needs_timeline: bool,
}

/// A rank. Its main thread comes first.
struct Process {
    host: Option<Arc<str>>,
    has_gpu: bool,
    threads: Vec<Thread>,
    traffic: Traffic,
}

/// Those of the events and of the definitions.
fn read_anchor(path: &Path) -> Result<[Layout; 2]> {
    let bytes = std::fs::read(path).map_err(Error::reading(path))?;
    let mut fields = Fields(&bytes);
    let mut parse = || {
        let (_chunk, byte_order) = (fields.byte()?, fields.byte()?);
        fields.bytes(codes::MAGIC.len()).filter(|&magic| magic == codes::MAGIC)?;
        let (_anchor_format, format, version) = (fields.byte()?, fields.byte()?, fields.bytes(3)?);
        let sizes = [fields.full()?, fields.full()?];
        let problem = match (fields.byte()?, fields.byte()?) {
            _ if byte_order != codes::LITTLE_ENDIAN => "is from a big-endian machine, and those are not read",
            _ if format > codes::TRACE_FORMAT => {
                "is in a newer form of OTF2 than this version of rankscope reads"
            }
            _ if version < &[1, 2][..] => "is older than OTF2 1.2, and those are not read",
            _ if !sizes.iter().all(|size| (codes::SMALLEST_CHUNK..=codes::LARGEST_CHUNK).contains(size)) => {
                "is damaged"
            }
            (codes::PLAIN_FILES, codes::UNCOMPRESSED) => return Some(Ok(sizes)),
            _ => "is compressed or in SION's files; trace again with SCOREP_TRACING_USE_SION=false",
        };
        Some(Err(problem))
    };
    let sizes = parse().unwrap_or(Err("is not the anchor file of an OTF2 trace"));
    let [events, definitions] = sizes.map_err(|problem| Error::input(path, problem))?;
    Ok([
        Layout { chunk_size: events, has_events: true },
        Layout { chunk_size: definitions, has_events: false },
    ])
}

/// The ids of each rank's locations, with that of its main thread first.
fn seat_locations(definitions: &Definitions) -> Result<Vec<Vec<u64>>, &'static str> {
    let mut by_process =
        definitions.locations.iter().map(|(&id, location)| (location.process, id)).into_group_map();
    let is_thread = |id: &u64| definitions.locations[id].kind == codes::CPU_THREAD;
    let Some(world) = &definitions.world else {
        let all = definitions.processes.keys().filter_map(|process| by_process.remove(process));
        return Ok(all.filter(|ids| ids.first().is_some_and(is_thread)).collect());
    };
    let of_rank = |main: &u64| {
        let mut ids = by_process.remove(&definitions.locations.get(main)?.process)?;
        ids.sort_by_key(|id| id != main);
        Some(ids)
    };
    world.iter().map(of_rank).collect::<Option<_>>().ok_or("is damaged: its MPI ranks are not each a process")
}

impl Trace {
    fn file(&self, location: u64, extension: &str) -> PathBuf {
        self.folder.join(format!("{location}.{extension}"))
    }

    /// `after_event` is called after each.
    fn read_thread(
        &self,
        location: u64,
        thread: &mut Thread,
        mut after_event: impl FnMut(&mut Thread) -> Option<()>,
    ) -> Result<()> {
        let mut locals = Locals::default();
        let [own, events] = ["def", "evt"].map(|extension| self.file(location, extension));
        if own.exists() {
            records::read(&own, self.local_definitions, |kind, fields| locals.take(kind, fields))?;
        }
        if self.definitions.locations[&location].events > 0 || events.exists() {
            records::read(&events, self.events, |kind, fields| {
                thread.take(kind, fields, self, &locals)?;
                after_event(thread)
            })?;
        }
        thread.finish(self);
        progress::advance(1);
        Ok(())
    }

    fn read_process(&self, rank: u32, size: u32, locations: &[u64]) -> Result<Process> {
        let kind = |id: &u64| self.definitions.locations[id].kind;
        let own = locations.iter().copied().filter(|id| kind(id) == codes::CPU_THREAD).collect_vec();
        let mut follower = Follower::new(&self.definitions, rank, size);
        let mut threads = Vec::new();
        let mut operations = Vec::new();
        let mut calls = 0;
        for (number, &location) in (0..).zip(&own) {
            let mut thread = Thread::new(self);
            (thread.lane.rank, thread.lane.thread, thread.lane.is_main) = (rank, number, number == 0);
            // Operations take more memory than all else. Those of a lone thread need no merging, and are not kept.
            self.read_thread(location, &mut thread, |thread| {
                if own.len() > 1 || thread.operations.len() < OPERATIONS_AT_ONCE || !thread.is_settled(self) {
                    return Some(());
                }
                follower.follow(thread.operations.drain(..), thread.lane.calls.len())
            })?;
            let (first, count) = (calls as u32, thread.lane.calls.len() as u32);
            let in_rank = move |one: Timed| Timed {
                call: if one.call < count { first + one.call } else { NO_CALL },
                ..one
            };
            operations.push(std::mem::take(&mut thread.operations).into_iter().map(in_rank));
            calls += thread.lane.calls.len();
            threads.push(thread);
        }
        let merged = operations.into_iter().kmerge_by(|one, other| one.at < other.at);
        follower.follow(merged, calls).ok_or_else(|| {
            Error::input(&self.file(locations[0], "evt"), "is damaged: its messages are too large to be true")
        })?;
        Ok(Process {
            host: self.definitions.host(self.definitions.locations[&locations[0]].process).map(Arc::from),
            has_gpu: locations.iter().any(|id| kind(id) == codes::ACCELERATOR_STREAM),
            threads,
            traffic: follower.finish(),
        })
    }

    fn check_limits(&self, ranks: usize) -> Result<(), String> {
        let files = self.definitions.locations.keys().filter_map(|&id| self.file(id, "evt").metadata().ok());
        let bytes = files.map(|file| file.len()).fold(0, u64::saturating_add);
        match ranks {
            0 => Err("has no threads".into()),
            _ if self.definitions.clock.ticks_per_second == 0 => Err("is damaged: it has no clock".into()),
            _ if ranks > MAX_RANKS as usize => {
                Err(format!("has more than the {MAX_RANKS} ranks that can be read"))
            }
            _ if self.definitions.counters.len() > MOST_COUNTERS => {
                Err(format!("has more than the {MOST_COUNTERS} counters that can be read"))
            }
            _ if bytes > MOST_BYTES => {
                let [bytes, most] = [bytes, MOST_BYTES].map(text::bytes);
                Err(format!(
                    "has {bytes} of events, and at most {most} can be read; trace a shorter run, or filter it"
                ))
            }
            _ => Ok(()),
        }
    }
}

/// Whether all sums of times and of bytes fit.
fn has_sound_totals(processes: &[Process]) -> bool {
    let times = processes.iter().flat_map(|process| &process.threads).map(|thread| thread.now);
    let bytes = processes.iter().map(|process| process.traffic.all_bytes);
    times.chain(bytes).fold(0, u64::saturating_add) < 1 << 62
}

/// `path` is that of the anchor file.
pub fn load(path: &Path, wanted: Events, profile: &mut Profile) -> Result<()> {
    let [events, local_definitions] = read_anchor(path)?;
    let shared = path.with_extension("def");
    let mut definitions = Definitions::default();
    records::read(&shared, local_definitions, |kind, fields| definitions.take(kind, fields))?;
    let names = Names::new(&definitions, &mut profile.code).ok_or_else(|| {
        Error::input(&shared, "is damaged: a calling context refers to one that is not defined")
    })?;
    let seats = seat_locations(&definitions).map_err(|problem| Error::input(&shared, problem))?;
    let is_entered = |id: &u32| definitions.regions[id].paradigm != codes::paradigm::SAMPLING;
    let has_functions = names.regions.iter().any(|(id, region)| !region.role.is_mpi() && is_entered(id));
    let has_init = names.regions.values().any(|region| region.role == names::Role::Init);
    let trace = Trace {
        has_init,
        needs_timeline: wanted != Events::None,
        folder: path.with_extension(""),
        events,
        local_definitions,
        definitions,
        names,
        has_functions,
    };
    trace.check_limits(seats.len()).map_err(|problem| Error::input(path, problem))?;

    progress::begin("reading", trace.definitions.locations.len() as u64);
    let read = |(rank, locations): (usize, &Vec<u64>)| {
        trace.read_process(rank as u32, seats.len() as u32, locations)
    };
    let processes: Vec<Result<Process>> = seats.par_iter().enumerate().map(read).collect();
    let processes: Vec<Process> = processes.into_iter().try_collect()?;
    if !has_sound_totals(&processes) {
        return Err(Error::input(path, "is damaged: its times or bytes are too large to be true"));
    }
    let names = trace
        .definitions
        .counters
        .values()
        .map(|&name| imported::counter_name(trace.definitions.string(name)));
    let counters = names.collect_vec();
    profile.formulas = imported::formulas(&counters);
    profile.origin = Origin::Otf2;
    profile.jobs.push(job::job(processes, counters, &trace, &mut profile.code));
    Ok(())
}
