//! Reads host files into what each writer said. A writer is one program in one process, or the
//! `rankscope` command.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use indexmap::IndexMap;
use rankscope_format::chunk::{self, Piece, Unreadable};
use rankscope_format::records::{self, Defined, EventState, Launch, Outcome, Record, Sizing, Status, World};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::ids::ById;
use crate::profile::{CallTally, Code, ModuleId, Place, Region, Sample, StackId, Weight};
use crate::{Error, Profile, Result, regions, symbols};

#[derive(Default)]
pub struct Contents {
    pub writers: IndexMap<u64, Writer, FxBuildHasher>,
    /// The few different lists of events, so that ranks can share them.
    event_lists: Vec<Arc<Vec<Vec<EventState>>>>,
}

#[derive(Default)]
pub struct Writer {
    pub launch: Option<Box<Launch>>,
    pub outcome: Option<Box<Outcome>>,
    pub process: Option<records::Process>,
    pub events: Arc<Vec<Vec<EventState>>>,
    pub world: Option<World>,
    pub status: Option<Box<Status>>,
    pub last_call: Option<StackId>,
    pub samples: Vec<Sample>,
    pub messages: Vec<records::Messages>,
    pub lost_chunks: u64,
    pub regions: ById<Region>,
    /// When its file was last written to.
    pub modified: Option<SystemTime>,
    next_sequence: u32,
    modules: FxHashMap<u32, ModuleId>,
    stacks: ById<StackId>,
    kinds: ById<Option<(Sizing, CallTally)>>,
    /// How long `samples` and `messages` were when last merged.
    merged: usize,
}

impl Contents {
    pub fn is_empty(&self) -> bool {
        self.writers.is_empty()
    }

    pub fn read(&mut self, file: &Path, profile: &mut Profile) -> Result<()> {
        let bytes = std::fs::read(file).map_err(Error::reading(file))?;
        let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
        let mut damaged = 0;
        for piece in chunk::pieces(&bytes) {
            let chunk = match piece {
                Piece::Sound(chunk) => chunk,
                Piece::Damaged(length) => {
                    damaged += length as u64;
                    continue;
                }
            };
            let writer =
                self.writers.entry(chunk.writer).or_insert_with(|| Writer { modified, ..Writer::default() });
            // An earlier number means that the same file is there twice, under two names.
            let Some(gap) = chunk.sequence.checked_sub(writer.next_sequence) else { continue };
            writer.lost_chunks += u64::from(gap);
            writer.next_sequence = chunk.sequence.saturating_add(1);
            match chunk.record() {
                Ok(Record::Process(mut process)) => {
                    profile.weight = process.sample_on.take().map_or(profile.weight.clone(), Weight::Event);
                    let events = std::mem::take(&mut process.events);
                    if !self.event_lists.iter().any(|list| **list == events) {
                        self.event_lists.push(Arc::new(events.clone()));
                    }
                    writer.events =
                        self.event_lists.iter().find(|list| ***list == events).cloned().unwrap_or_default();
                    writer.process = Some(process);
                }
                Ok(record) => writer.take(record, profile),
                Err(Unreadable::Malformed) => writer.lost_chunks += 1,
                Err(Unreadable::Newer) => {
                    return Err(Error::input(file, "was written by a newer rankscope; upgrade to read it"));
                }
            }
        }
        if damaged > 0 {
            profile.damage.push((file.to_owned(), damaged));
        }
        Ok(())
    }
}

impl Writer {
    fn take(&mut self, record: Record, profile: &mut Profile) {
        let code = &mut profile.code;
        match record {
            Record::Launch(launch) => self.launch = Some(Box::new(launch)),
            Record::Outcome(outcome) => self.outcome = Some(Box::new(outcome)),
            Record::Formulas(formulas) => profile.formulas = formulas,
            Record::Symbols(found) => symbols::apply(&found, code),
            Record::Process(process) => self.process = Some(process),
            Record::World(world) => self.world = Some(world),
            Record::Modules(modules) => {
                self.modules.extend(modules.into_iter().map(|(id, module)| (id, code.add_module(module))))
            }
            Record::Frames(frames) => self.define_frames(frames, code),
            Record::CallKinds(kinds) => self.define_kinds(kinds, code),
            Record::Samples(samples) => {
                let unit = if profile.weight == Weight::Time { 1000 } else { 1 };
                for records::Sample { thread, stack, count, weight } in samples {
                    let stack = self.stack(stack, code);
                    self.samples.push(Sample { thread, stack, count, weight: weight.saturating_mul(unit) });
                }
            }
            Record::Calls(calls) => calls.into_iter().for_each(|calls| self.add_calls(calls)),
            Record::Messages(messages) => self.messages.extend(messages),
            Record::RegionKinds(kinds) => self.define_regions(kinds),
            Record::Regions(regions) => {
                for totals in regions {
                    if let Some(region) = self.regions.get(totals.kind) {
                        region.totals = totals;
                    }
                }
            }
            Record::Status(status) => {
                self.last_call = status.mpi.as_ref().and_then(|mpi| self.stacks.get(mpi.last_call?).copied());
                self.status = Some(status);
                // Memory should follow the number of different stacks and peers, not the run's length.
                if self.samples.len() + self.messages.len() > 2 * self.merged + 1000 {
                    self.merge();
                }
            }
        }
    }

    fn stack(&mut self, id: u32, code: &mut Code) -> StackId {
        self.stacks.get(id).copied().unwrap_or_else(|| code.add_stack(None, Place::Lost))
    }

    fn define_frames(&mut self, frames: Defined<records::Frame>, code: &mut Code) {
        for (id, frame) in (frames.first..=u32::MAX).zip(frames.items) {
            let caller = (frame.caller != 0).then(|| self.stack(id.wrapping_sub(frame.caller), code));
            let place = match frame.place {
                records::Place::Code { module, address } => {
                    self.modules.get(&module).map_or(Place::Lost, |&module| Place::Code(module, address))
                }
                records::Place::Routine(name) => Place::Routine(code.add_text(&name)),
                records::Place::Mark(mark) => Place::Mark(mark),
            };
            self.stacks.define(id, code.add_stack(caller, place));
        }
    }

    fn define_kinds(&mut self, kinds: Defined<records::CallKind>, code: &mut Code) {
        for (id, kind) in (kinds.first..=u32::MAX).zip(kinds.items) {
            let site = self.stack(kind.stack, code);
            let tally = match code.places(site).next() {
                Some(Place::Routine(routine)) => {
                    let by_received = kind.sizing != Sizing::Sent;
                    Some(CallTally {
                        site,
                        routine,
                        bin: kind.bin,
                        by_received,
                        calls: 0,
                        sent: 0,
                        received: 0,
                        time: 0,
                    })
                }
                _ => None,
            };
            self.kinds.define(id, tally.map(|tally| (kind.sizing, tally)));
        }
    }

    fn define_regions(&mut self, kinds: Defined<records::RegionKind>) {
        for (id, kind) in (kinds.first..=u32::MAX).zip(kinds.items) {
            let parent =
                kind.parent.map(|parent| self.regions.get(parent).map_or("(lost)", |parent| &parent.path));
            let path = regions::path(parent, &kind.name).into();
            self.regions.define(id, Region { path, totals: Default::default() });
        }
    }

    fn add_calls(&mut self, calls: records::Calls) {
        if let Some(Some((_, tally))) = self.kinds.get(calls.kind) {
            tally.calls += calls.calls;
            tally.sent += calls.sent;
            tally.received += calls.received;
            tally.time += calls.time;
        }
    }

    /// Joins the entries of `samples`, and of `messages`, that have the same key.
    pub fn merge(&mut self) {
        self.samples.sort_unstable_by_key(|sample| (sample.thread, sample.stack));
        self.samples.dedup_by(|next, kept| {
            let same = (next.thread, next.stack) == (kept.thread, kept.stack);
            if same {
                kept.count += next.count;
                kept.weight += next.weight;
            }
            same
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
        self.merged = self.samples.len() + self.messages.len();
    }

    /// One tally for each site and bin, with each completed receive moved out of bin 0.
    pub fn take_calls(&mut self) -> Vec<CallTally> {
        let kinds = std::mem::take(&mut self.kinds).into_items().flatten();
        let mut tallies: IndexMap<(StackId, u8, bool), CallTally, FxBuildHasher> = IndexMap::default();
        let mut moved = Vec::new();
        for (sizing, new) in kinds {
            let empty = CallTally { calls: 0, sent: 0, received: 0, time: 0, ..new };
            let tally = tallies.entry((new.site, new.bin, new.by_received)).or_insert(empty);
            tally.calls += new.calls;
            tally.sent += new.sent;
            tally.received += new.received;
            tally.time += new.time;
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
