//! Reads host files into what each writer said. A writer is one program in one process, or the
//! `rankscope` command.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use indexmap::IndexMap;
use rankscope_format::chunk::{self, Piece, Unreadable};
use rankscope_format::records::{
    self, Account, ConstructTally, Defined, End, EventState, FileTally, Formula, Launch, Outcome, Record,
    Sizing, Status, Symbols, World,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::events::{Names, Recorded};
use super::ids::ById;
use super::totals::Totals;
use crate::base::{Error, Result, progress};
use crate::model::{
    Blocked, CallTally, Code, Crash, DefinitionId, Measure, ModuleId, Place, Quickest, Region, Renumbering,
    Sample, StackId, sums,
};

/// Deeper stacks and regions than the collector ever writes.
const MAX_DEPTH: u16 = 4096;

pub type Writers = IndexMap<u64, Writer, FxBuildHasher>;

/// One file. Its stacks are its own, so that files can be read at the same time.
#[derive(Default)]
pub struct Contents {
    pub writers: Writers,
    pub code: Code,
    pub symbols: Vec<Symbols>,
    pub formulas: Option<Vec<Formula>>,
    pub sampled: Measure,
    pub damaged: u64,
    pub totals: Totals,
}

#[derive(Default)]
pub struct Writer {
    pub launch: Option<Box<Launch>>,
    pub outcome: Option<Box<Outcome>>,
    pub process: Option<records::Process>,
    pub pid_namespace: Option<u64>,
    pub events: Arc<Vec<Vec<EventState>>>,
    pub world: Option<World>,
    pub status: Option<Box<Status>>,
    pub last_call: Option<StackId>,
    pub samples: Vec<Sample>,
    pub spins: Vec<Sample>,
    pub blocked: Vec<Blocked>,
    /// Those of the checkpoint that is being read, and of the last whole one.
    still_blocked: Vec<Blocked>,
    last_still_blocked: Vec<Blocked>,
    pub thread_names: Vec<(u32, String)>,
    pub account: Option<Box<Account>>,
    pub messages: Vec<records::Messages>,
    pub calls: Vec<CallTally>,
    pub recorded: Option<Box<Recorded>>,
    pub constructs: IndexMap<(StackId, [u32; 4]), ConstructTally>,
    pub files: IndexMap<u32, FileTally>,
    pub mappings: Vec<records::Mapping>,
    pub crash: Option<Crash>,
    pub deaths: Vec<(u32, i32)>,
    pub dismissals: Vec<(u32, i32)>,
    pub lost_chunks: u64,
    pub regions: ById<Region>,
    /// When its file was last written to.
    pub modified: Option<SystemTime>,
    pub next_sequence: u32,
    modules: FxHashMap<u32, ModuleId>,
    definitions: FxHashMap<u32, DefinitionId>,
    /// Each with its depth.
    stacks: ById<(StackId, u16)>,
    kinds: ById<Option<(Sizing, CallTally)>>,
    /// How long the lists that `merge` joins were when last merged.
    merged: usize,
}

pub fn read(file: &Path) -> Result<Contents> {
    let bytes = std::fs::read(file).map_err(Error::reading(file))?;
    let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
    let mut contents = Contents::default();
    let mut writers = Writers::default();
    for piece in chunk::pieces(&bytes) {
        let chunk = match piece {
            Piece::Sound(chunk) => chunk,
            Piece::Damaged(length) => {
                contents.damaged += length as u64;
                continue;
            }
        };
        let writer = writers.entry(chunk.writer).or_insert_with(|| Writer { modified, ..Writer::default() });
        // An earlier number means that the file has been appended to a copy of itself.
        let Some(gap) = chunk.sequence.checked_sub(writer.next_sequence) else { continue };
        writer.lost_chunks += u64::from(gap);
        writer.next_sequence = chunk.sequence.saturating_add(1);
        match chunk.record() {
            Ok(record) => {
                contents.totals.add(&record, &contents.sampled).ok_or_else(|| Totals::refusal(file))?;
                writer.take(record, &mut contents).ok_or_else(|| {
                    Error::input(file, format!("nests stacks or regions over {MAX_DEPTH} deep"))
                })?;
            }
            Err(Unreadable::Malformed) => writer.lost_chunks += 1,
            Err(Unreadable::Newer) => {
                return Err(Error::input(file, "was written by a newer rankscope; upgrade to read it"));
            }
        }
    }
    let mut events = Arc::default();
    for writer in writers.values_mut() {
        writer.finish(&mut contents.code);
        // Nearly all processes have the same list.
        if writer.events == events {
            writer.events = Arc::clone(&events)
        } else {
            events = writer.events.clone()
        }
    }
    progress::advance(bytes.len() as u64);
    Ok(Contents { writers, ..contents })
}

impl Names for (&mut Writer, &mut Code) {
    fn stack(&mut self, id: u32) -> StackId {
        self.0.stack(id, self.1)
    }

    fn gap(&mut self) -> StackId {
        self.1.add_stack(None, Place::Mark(records::Mark::Paused))
    }

    fn edge(&mut self, name: &str) -> StackId {
        let name = self.1.add_text(name);
        self.1.add_stack(None, Place::Routine(name))
    }

    fn region(&mut self, id: u32) -> Arc<str> {
        self.0.regions.get(id).map_or("(lost)".into(), |region| region.path.clone())
    }
}

impl Writer {
    /// `None` if the record nests too deeply.
    fn take(&mut self, record: Record, contents: &mut Contents) -> Option<()> {
        let code = &mut contents.code;
        match record {
            Record::Launch(launch) => self.launch = Some(Box::new(launch)),
            Record::Outcome(outcome) => self.outcome = Some(Box::new(outcome)),
            Record::Formulas(formulas) => contents.formulas = Some(formulas),
            Record::Symbols(found) => contents.symbols.push(found),
            Record::Events(events) => {
                let mut recorded = self.recorded.take().unwrap_or_default();
                // After a loss, later messages would be matched wrongly.
                if self.lost_chunks == 0 && recorded.add(&events, &mut (&mut *self, code)).is_none() {
                    self.lost_chunks += 1;
                }
                self.recorded = Some(recorded);
            }
            Record::Constructs(tallies) => self.add_constructs(tallies, code),
            Record::Files(tallies) => tallies.into_iter().for_each(|tally| {
                _ = self.files.entry(tally.id).and_modify(|sum| sums::add_file(sum, &tally)).or_insert(tally)
            }),
            Record::Crash(crash) => {
                self.crash = Some(Crash { signal: crash.signal, stack: self.stack(crash.stack, code) });
            }
            Record::PidNamespace(namespace) => self.pid_namespace = Some(namespace),
            Record::Mappings(mappings) => self.mappings.extend(mappings),
            Record::Deaths(deaths) => self.deaths.extend(deaths),
            Record::Process(mut process) => {
                if let Some(event) = process.sample_on.take() {
                    contents.sampled = Measure::Event(event);
                }
                self.events = Arc::new(std::mem::take(&mut process.events));
                self.process = Some(process);
            }
            Record::World(world) => self.world = Some(world),
            Record::Modules(modules) => {
                self.modules.extend(modules.into_iter().map(|(id, module)| (id, code.add_module(module))))
            }
            Record::Functions(functions) => self
                .definitions
                .extend(functions.into_iter().map(|(id, function)| (id, code.add_definition(function)))),
            Record::Frames(frames) => self.define_frames(frames, code)?,
            Record::CallKinds(kinds) => self.define_kinds(kinds, code),
            Record::Samples(samples) => {
                let samples = self.samples_from(samples, contents);
                self.samples.extend(samples);
            }
            Record::Spins(samples) => {
                let samples = self.samples_from(samples, contents);
                self.spins.extend(samples);
            }
            Record::Blocked(waits) => {
                let waits = self.blocked_from(waits, code);
                self.blocked.extend(waits);
            }
            Record::StillBlocked(waits) => self.still_blocked = self.blocked_from(waits, code),
            Record::Account(account) => self.account = Some(account),
            Record::ThreadNames(names) => self.thread_names.extend(names),
            Record::Dismissals(dismissals) => self.dismissals.extend(dismissals),
            Record::CallTimes(times) => {
                for times in times {
                    self.set_quickest(times);
                }
            }
            Record::Calls(calls) => calls.into_iter().for_each(|calls| self.add_calls(calls)),
            Record::Messages(messages) => self.messages.extend(messages),
            Record::RegionKinds(kinds) => self.define_regions(kinds)?,
            Record::Regions(regions) => {
                for totals in regions {
                    if let Some(region) = self.regions.get(totals.kind) {
                        region.totals = totals;
                    }
                }
            }
            Record::Status(status) => {
                self.last_call = status.mpi.as_ref().and_then(|mpi| Some(self.stacks.get(mpi.last_call?)?.0));
                self.status = Some(status);
                self.last_still_blocked = std::mem::take(&mut self.still_blocked);
                // Memory should follow the number of different stacks and peers, not the run's length.
                if self.entries() > 2 * self.merged + 1000 {
                    self.merge();
                }
            }
        }
        Some(())
    }

    fn stack(&mut self, id: u32, code: &mut Code) -> StackId {
        self.stacks.get(id).map(|known| known.0).unwrap_or_else(|| code.add_stack(None, Place::Lost))
    }

    fn samples_from(&mut self, samples: Vec<records::Sample>, contents: &mut Contents) -> Vec<Sample> {
        let unit = contents.sampled.unit();
        let sample = |records::Sample { thread, stack, count, weight }| Sample {
            thread,
            stack: self.stack(stack, &mut contents.code),
            count,
            weight: weight.saturating_mul(unit),
        };
        samples.into_iter().map(sample).collect()
    }

    fn blocked_from(&mut self, waits: Vec<records::Blocked>, code: &mut Code) -> Vec<Blocked> {
        let wait = |records::Blocked { thread, stack, reason, count, time }| Blocked {
            sample: Sample { thread, stack: self.stack(stack, code), count, weight: time },
            reason,
        };
        waits.into_iter().map(wait).collect()
    }

    fn set_quickest(&mut self, times: records::CallTimes) {
        let short = |time: u64| u32::try_from(time).unwrap_or(u32::MAX);
        if let Some(Some((_, tally))) = self.kinds.get(times.kind) {
            tally.quickest = Some(Quickest {
                median: short(times.median),
                above: times
                    .above
                    .map(|time| u16::try_from(time.saturating_sub(times.median)).unwrap_or(u16::MAX)),
                least: short(times.least),
            });
        }
    }

    fn define_frames(&mut self, frames: Defined<records::Frame>, code: &mut Code) -> Option<()> {
        for (id, frame) in (frames.first..=u32::MAX).zip(frames.items) {
            let caller = (frame.caller != 0).then(|| self.stack(id.wrapping_sub(frame.caller), code));
            let place = match frame.place {
                records::Place::Code { module, address } => self
                    .modules
                    .get(&module)
                    .filter(|_| address < 1 << 62)
                    .map_or(Place::Lost, |&module| Place::Code(module, address)),
                records::Place::Routine(name) => Place::Routine(code.add_text(&name)),
                records::Place::Mark(mark) => Place::Mark(mark),
                records::Place::Line { function, line } => self
                    .definitions
                    .get(&function)
                    .map_or(Place::Lost, |&function| Place::Line(function, line)),
            };
            let depth =
                caller.and(self.stacks.get(id.wrapping_sub(frame.caller))).map_or(1, |caller| caller.1 + 1);
            self.stacks.define(id, (code.add_stack(caller, place), (depth <= MAX_DEPTH).then_some(depth)?));
        }
        Some(())
    }

    fn define_kinds(&mut self, kinds: Defined<records::CallKind>, code: &mut Code) {
        for (id, kind) in (kinds.first..=u32::MAX).zip(kinds.items) {
            let site = self.stack(kind.stack, code);
            let tally = match code.places(site).next() {
                Some(Place::Routine(routine)) => {
                    Some(CallTally::empty(site, routine, kind.bin, kind.sizing != Sizing::Sent))
                }
                _ => None,
            };
            self.kinds.define(id, tally.map(|tally| (kind.sizing, tally)));
        }
    }

    fn define_regions(&mut self, kinds: Defined<records::RegionKind>) -> Option<()> {
        for (id, kind) in (kinds.first..=u32::MAX).zip(kinds.items) {
            let parent =
                kind.parent.map(|parent| self.regions.get(parent).map_or("(lost)", |parent| &parent.path));
            if parent.is_some_and(|parent| parent.matches('/').count() >= MAX_DEPTH.into()) {
                return None;
            }
            let path = Region::path(parent, &kind.name).into();
            self.regions.define(id, Region { path, totals: Default::default() });
        }
        Some(())
    }

    fn add_calls(&mut self, calls: records::Calls) {
        if let Some(Some((_, tally))) = self.kinds.get(calls.kind) {
            tally.calls += calls.calls;
            tally.sent += calls.sent;
            tally.received += calls.received;
            tally.time += calls.time;
        }
    }

    fn add_constructs(&mut self, tallies: Vec<ConstructTally>, code: &mut Code) {
        for tally in tallies {
            let key = (
                self.stack(tally.site, code),
                [tally.is_task.into(), tally.member, tally.measured.into(), tally.team],
            );
            self.constructs.entry(key).and_modify(|sum| sums::add_construct(sum, &tally)).or_insert(tally);
        }
    }

    /// Drops what was needed only for reading.
    fn finish(&mut self, code: &mut Code) {
        let unfinished = self.status.as_mut().map(|status| std::mem::take(&mut status.constructs));
        self.add_constructs(unfinished.unwrap_or_default(), code);
        let open = self
            .status
            .as_deref()
            .filter(|status| matches!(status.end, None | Some(End::Signal(_))))
            .and_then(|status| Some((self.last_call?, status.elapsed, status.mpi.clone()?)));
        self.recorded = self.recorded.take().map(|mut recorded| {
            for (site, elapsed, mpi) in open.iter() {
                recorded.add_open_call(*site, *elapsed, mpi);
            }
            recorded.finish(&mut (&mut *self, &mut *code));
            recorded
        });
        self.blocked.append(&mut self.last_still_blocked);
        self.merge();
        self.calls = self.take_calls();
        // A call that never returned has moved no bytes, but it has taken time.
        self.calls.extend(open.and_then(|(site, elapsed, mpi)| {
            let Some(Place::Routine(routine)) = code.places(site).next() else { return None };
            Some(CallTally {
                calls: 1,
                time: mpi.in_call?.min(elapsed),
                ..CallTally::empty(site, routine, 0, false)
            })
        }));
        (self.modules, self.definitions, self.stacks) = Default::default();
        self.calls.shrink_to_fit();
        self.samples.shrink_to_fit();
    }

    /// Changes the ids of the file's own `Code` to those of the profile's.
    pub fn renumber(&mut self, ids: &Renumbering) {
        for recorded in self.recorded.iter_mut() {
            recorded.renumber(ids);
        }
        self.constructs = std::mem::take(&mut self.constructs)
            .into_iter()
            .map(|(key, tally)| ((ids.stack(key.0), key.1), tally))
            .collect();
        self.last_call = self.last_call.map(|stack| ids.stack(stack));
        self.crash = self.crash.map(|crash| Crash { stack: ids.stack(crash.stack), ..crash });
        let blocked = self.blocked.iter_mut().map(|blocked| &mut blocked.sample);
        for sample in self.samples.iter_mut().chain(&mut self.spins).chain(blocked) {
            sample.stack = ids.stack(sample.stack);
        }
        for tally in &mut self.calls {
            tally.site = ids.stack(tally.site);
            tally.routine = ids.text(tally.routine);
        }
    }

    fn entries(&self) -> usize {
        self.samples.len() + self.spins.len() + self.blocked.len() + self.messages.len()
    }

    /// Joins the entries of each list that have the same key.
    fn merge(&mut self) {
        for samples in [&mut self.samples, &mut self.spins] {
            samples.sort_unstable_by_key(|sample| (sample.thread, sample.stack));
            samples.dedup_by(|next, kept| sums::join_samples(kept, next));
        }
        self.blocked
            .sort_unstable_by_key(|blocked| (blocked.sample.thread, blocked.sample.stack, blocked.reason));
        self.blocked.dedup_by(|next, kept| {
            next.reason == kept.reason && sums::join_samples(&mut kept.sample, &next.sample)
        });
        self.messages.sort_unstable_by_key(|messages| messages.destination);
        self.messages.dedup_by(|next, kept| {
            let same = next.destination == kept.destination;
            if same {
                kept.messages += next.messages;
                kept.bytes += next.bytes;
            }
            same
        });
        self.merged = self.entries();
    }

    /// One tally for each site and bin, with each completed receive moved out of bin 0.
    fn take_calls(&mut self) -> Vec<CallTally> {
        let kinds = std::mem::take(&mut self.kinds).into_items().flatten();
        let mut tallies: IndexMap<(StackId, u8, bool), CallTally, FxBuildHasher> = IndexMap::default();
        let mut moved = Vec::new();
        for (sizing, new) in kinds {
            let empty = CallTally::empty(new.site, new.routine, new.bin, new.by_received);
            let tally = tallies.entry((new.site, new.bin, new.by_received)).or_insert(empty);
            tally.calls += new.calls;
            tally.sent += new.sent;
            tally.received += new.received;
            tally.time += new.time;
            tally.quickest = tally.quickest.into_iter().chain(new.quickest).min();
            moved.extend((sizing == Sizing::Completed).then_some(new));
        }
        for completed in moved {
            if let Some(posted) = tallies.get_mut(&(completed.site, 0, true)) {
                posted.calls = posted.calls.saturating_sub(completed.calls);
                posted.time = posted.time.saturating_sub(completed.time);
            }
        }
        tallies.into_values().filter(|tally| tally.calls > 0 || tally.received > 0).collect()
    }
}
