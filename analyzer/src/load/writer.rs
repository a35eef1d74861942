//! What one writer has said. A writer is one program in one process, or the `rankscope` command.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use indexmap::IndexMap;
use rankscope_format::memory::Limit;
use rankscope_format::records::{
    self, ConstructTally, Defined, End, EventState, FileTally, Launch, Outcome, Record, Status, World,
};

use super::calls::Kinds;
use super::chunks::Extent;
use super::files::Contents;
use super::heap::HeapSoFar;
use super::ids::ById;
use super::recording::{Edge, Recording};
use super::series::Follower;
use super::stacks::{MAX_DEPTH, Stacks};
use super::stretch::{self, Narrowing, Side, Standing};
use crate::model::series::Stretch;
use crate::model::{
    Blocked, CallTally, Code, Communicator, Crash, Measure, Place, Region, Renumbering, Sample, StackId, sums,
};

#[derive(Default)]
pub struct Writer {
    pub launch: Option<Box<Launch>>,
    pub outcome: Option<Box<Outcome>>,
    pub process: Option<records::Process>,
    pub pid_namespace: Option<u64>,
    pub events: Arc<Vec<Vec<EventState>>>,
    pub world: Option<World>,
    /// As of its latest checkpoint.
    pub standing: Standing,
    /// `None` unless only a stretch is read.
    pub narrowing: Option<Box<Narrowing>>,
    pub follower: Follower,
    pub heap: Option<Box<HeapSoFar>>,
    pub limits: Vec<Limit>,
    pub samples: Vec<Sample>,
    pub spins: Vec<Sample>,
    pub blocked: Vec<Blocked>,
    /// Those of the checkpoint that is being read.
    still_blocked: Vec<Blocked>,
    pub thread_names: Vec<(u32, String)>,
    pub messages: Vec<records::Messages>,
    pub calls: Vec<CallTally>,
    pub communicators: Vec<Communicator>,
    pub recording: Option<Box<Recording>>,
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
    pub stacks: Stacks,
    kinds: Kinds,
    pub is_finished: bool,
    /// How long the lists that `merge` joins were when last merged.
    merged: usize,
}

impl Writer {
    pub fn new(modified: Option<SystemTime>) -> Writer {
        Writer { modified, ..Writer::default() }
    }

    /// It comes after the last checkpoint, and puts back what the checkpoints before that had shown.
    pub fn restore(&mut self, condensed: records::Condensed) {
        if let Some(heap) = &mut self.heap {
            heap.restore(&condensed.held, self.follower.series.start);
        }
        self.follower.restore(condensed);
    }

    /// They are decoded later. After a loss, later messages would be matched wrongly.
    pub fn note_events(&mut self, file: &Arc<Path>, id: u64, extent: Extent) {
        if self.lost_chunks == 0 {
            self.recording.get_or_insert_with(|| Recording::new(file.clone(), id).into()).chunks.push(extent);
        }
    }

    /// The follower has seen the record. `None` if it nests too deeply.
    pub fn read(&mut self, record: Record, stretch: Option<Stretch>, contents: &mut Contents) -> Option<()> {
        let Some(stretch) = stretch.filter(|_| self.process.is_some()) else {
            return self.take(record, contents);
        };
        let narrowing = self.narrowing.get_or_insert_default();
        narrowing.pending.push(record);
        let Some(Record::Status(status)) = narrowing.pending.last() else { return Some(()) };
        // A program's first checkpoint may come long after its process began.
        let now = self.follower.now();
        let covered =
            self.standing.status.as_ref().map_or(0, |last| status.elapsed.saturating_sub(last.elapsed));
        self.move_to(Side::of(now.saturating_sub(covered / 2), stretch), contents)
    }

    /// Takes the records that wait, as those of a checkpoint on that side of the stretch.
    fn move_to(&mut self, side: Side, contents: &mut Contents) -> Option<()> {
        let narrowing = self.narrowing.as_mut()?;
        if narrowing.side == Side::Before && side > Side::Before {
            narrowing.at_start = self.standing.clone();
            narrowing.regions_at_start = self.regions.iter().map(|region| region.totals.clone()).collect();
            if let Some(heap) = &mut self.heap {
                heap.enter_stretch();
            }
            narrowing.side = Side::Inside;
        }
        if narrowing.side == Side::Inside && side == Side::After {
            narrowing.at_end = self.standing.clone();
            narrowing.side = Side::After;
        }
        let side = narrowing.side;
        if let Some(recording) = &mut self.recording {
            match side {
                Side::Before => recording.hidden = recording.chunks.len(),
                Side::Inside => narrowing.chunks_to_end = recording.chunks.len(),
                Side::After => recording.chunks.truncate(narrowing.chunks_to_end.max(recording.hidden)),
            }
        }
        for record in
            std::mem::take(&mut narrowing.pending).into_iter().filter_map(|record| side.filter(record))
        {
            self.take(record, contents)?;
        }
        Some(())
    }

    fn take(&mut self, record: Record, contents: &mut Contents) -> Option<()> {
        let code = &mut contents.code;
        match record {
            Record::Launch(launch) => self.launch = Some(Box::new(launch)),
            Record::Outcome(outcome) => self.outcome = Some(Box::new(outcome)),
            Record::Formulas(formulas) => contents.formulas = Some(formulas),
            Record::Symbols(found) => contents.symbols.push(found),
            Record::Constructs(tallies) => self.add_constructs(tallies, code),
            Record::Files(tallies) => tallies.into_iter().for_each(|tally| {
                _ = self.files.entry(tally.id).and_modify(|sum| sums::add_file(sum, &tally)).or_insert(tally)
            }),
            Record::Crash(crash) => {
                self.crash =
                    Some(Crash { signal: crash.signal, stack: self.stacks.or_lost(crash.stack, code) });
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
            Record::Modules(_) | Record::Functions(_) | Record::Frames(_) => {
                self.stacks.define(record, code)?
            }
            Record::SharedFrames(shared) => match contents.shared_stacks.get(&shared.writer) {
                Some(stacks) => self.stacks.borrow(shared.ids, stacks),
                None => self.lost_chunks += 1,
            },
            Record::CallKinds(kinds) => self.kinds.define(kinds, &self.stacks, code),
            Record::Communicators(communicators) => {
                for (label, records::Communicator { made_by, name, size, leaders }) in communicators {
                    let made_by = made_by.map(|stack| self.stacks.or_lost(stack, code));
                    self.kinds.define_communicator(
                        label,
                        Communicator { made_by, name: code.add_text(&name), size, leaders },
                    );
                }
            }
            Record::CallLabels(labels) => {
                for (id, label) in labels {
                    self.kinds.set_label(id, label);
                }
            }
            Record::Heap(changes) => {
                let mut heap = self.heap.take().unwrap_or_default();
                heap.update(changes, |stack| self.stacks.or_lost(stack, code));
                self.heap = Some(heap);
            }
            Record::MemoryLimit(limit) => self.limits.push(limit),
            Record::Resident(_) | Record::Energy(_) | Record::Condensed(_) | Record::Events(_) => {}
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
            Record::Account(account) => self.standing.account = Some(account),
            Record::ThreadNames(names) => self.thread_names.extend(names),
            Record::Dismissals(dismissals) => self.dismissals.extend(dismissals),
            Record::CallTimes(times) => {
                for times in times {
                    self.kinds.set_quickest(times);
                }
            }
            Record::Calls(calls) => calls.into_iter().for_each(|calls| self.kinds.add(calls)),
            Record::Messages(messages) => self.messages.extend(messages),
            Record::RegionKinds(kinds) => self.define_regions(kinds)?,
            Record::Regions(regions) => {
                for totals in regions {
                    if let Some(region) = self.regions.get_mut(totals.kind) {
                        region.totals = totals;
                    }
                }
            }
            Record::Status(status) => self.end_checkpoint(status),
        }
        Some(())
    }

    fn end_checkpoint(&mut self, status: Box<Status>) {
        self.standing.last_call = status.mpi.as_ref().and_then(|mpi| self.stacks.get(mpi.last_call?));
        self.standing.status = Some(status);
        self.standing.still_blocked = std::mem::take(&mut self.still_blocked);
        if let Some(heap) = &mut self.heap {
            heap.end_checkpoint(self.follower.now());
        }
        // Memory should follow the number of different stacks and peers, not the run's length.
        if self.entries() > 2 * self.merged + 1000 {
            self.merge();
        }
    }

    fn samples_from(&mut self, samples: Vec<records::Sample>, contents: &mut Contents) -> Vec<Sample> {
        let unit = contents.sampled.unit();
        let sample = |records::Sample { thread, stack, count, weight }| Sample {
            thread,
            stack: self.stacks.or_lost(stack, &mut contents.code),
            count,
            weight: weight.saturating_mul(unit),
        };
        samples.into_iter().map(sample).collect()
    }

    fn blocked_from(&mut self, waits: Vec<records::Blocked>, code: &mut Code) -> Vec<Blocked> {
        let wait = |records::Blocked { thread, stack, reason, count, time }| Blocked {
            sample: Sample { thread, stack: self.stacks.or_lost(stack, code), count, weight: time },
            reason,
        };
        waits.into_iter().map(wait).collect()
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

    fn construct_key(&mut self, tally: &ConstructTally, code: &mut Code) -> (StackId, [u32; 4]) {
        (
            self.stacks.or_lost(tally.site, code),
            [tally.is_task.into(), tally.member, tally.measured.into(), tally.team],
        )
    }

    fn add_constructs(&mut self, tallies: Vec<ConstructTally>, code: &mut Code) {
        for tally in tallies {
            let key = self.construct_key(&tally, code);
            self.constructs.entry(key).and_modify(|sum| sums::add_construct(sum, &tally)).or_insert(tally);
        }
    }

    /// Adds what was under way at the end, and drops what was needed only for reading.
    pub fn finish(&mut self, contents: &mut Contents) {
        self.is_finished = true;
        self.move_to(Side::After, contents);
        let code = &mut contents.code;
        let end = self.narrowing.as_ref().map_or(&self.standing, |narrowing| &narrowing.at_end).clone();
        self.add_constructs(
            end.status.as_ref().map(|status| status.constructs.clone()).unwrap_or_default(),
            code,
        );
        let open = end
            .status
            .as_deref()
            .filter(|status| matches!(status.end, None | Some(End::Signal(_))))
            .and_then(|status| Some((end.last_call?, status.elapsed, status.mpi.as_ref()?)));
        if let Some(recording) = &mut self.recording {
            let start = self.narrowing.as_ref().and_then(|narrowing| narrowing.at_start.status.as_deref());
            recording.start = start.map(Edge::from);
            recording.end = end.status.as_deref().map(Edge::from);
            recording.is_stretch = self.narrowing.is_some();
            recording.open_call = end.last_call;
            recording.stacks = self.stacks.all();
            recording.regions = self.regions.map(|region| region.path.clone());
        }
        self.blocked.extend(&end.still_blocked);
        self.merge();
        (self.calls, self.communicators) = std::mem::take(&mut self.kinds).finish();
        // A call that has not returned has moved no bytes, but it has taken time. In a stretch, it counts where it ends.
        let has_returned =
            self.standing.status.as_ref().is_some_and(|last| Some(last) != end.status.as_ref());
        self.calls.extend(open.and_then(|(site, elapsed, mpi)| {
            let Some(Place::Routine(routine)) = code.places(site).next() else { return None };
            Some(CallTally {
                calls: (!has_returned).into(),
                time: mpi.in_call?.min(elapsed),
                ..CallTally::empty(site, routine, 0, false)
            })
        }));
        self.leave_out_the_start(code);
        self.follower.finish();
        self.stacks = Stacks::default();
    }

    /// Takes away what came before the stretch, of running totals and of all that was under way as it began.
    fn leave_out_the_start(&mut self, code: &mut Code) {
        let Some(narrowing) = self.narrowing.take() else { return };
        let start = &narrowing.at_start;
        let nothing = Default::default();
        for (index, region) in self.regions.iter_mut().enumerate() {
            stretch::subtract_region(
                &mut region.totals,
                narrowing.regions_at_start.get(index).unwrap_or(&nothing),
            );
        }
        for tally in start.status.iter().flat_map(|status| &status.constructs) {
            let key = self.construct_key(tally, code);
            if let Some(sum) = self.constructs.get_mut(&key) {
                sums::subtract_construct(sum, tally);
            }
        }
        if let Some(time) = start.status.as_ref().and_then(|status| status.mpi.as_ref()?.in_call) {
            let at_site = self.calls.iter_mut().filter(|tally| Some(tally.site) == start.last_call);
            stretch::subtract_from_largest(at_site.map(|tally| &mut tally.time), time);
        }
        for wait in &start.still_blocked {
            let call = |blocked: &Blocked| (blocked.sample.thread, code.places(blocked.sample.stack).next());
            let alike = self.blocked.iter_mut().filter(|blocked| call(blocked) == call(wait));
            stretch::subtract_from_largest(
                alike.map(|blocked| &mut blocked.sample.weight),
                wait.sample.weight,
            );
        }
        self.narrowing = Some(narrowing);
    }

    /// Changes the ids of the file's own `Code` to those of the profile's.
    pub fn renumber(&mut self, ids: &Renumbering) {
        if let Some(recording) = &mut self.recording {
            recording.stacks = recording.stacks.map(|&stack| ids.stack(stack));
            recording.open_call = recording.open_call.map(|stack| ids.stack(stack));
        }
        self.constructs = std::mem::take(&mut self.constructs)
            .into_iter()
            .map(|(key, tally)| ((ids.stack(key.0), key.1), tally))
            .collect();
        self.standing.last_call = self.standing.last_call.map(|stack| ids.stack(stack));
        if let Some(heap) = &mut self.heap {
            heap.renumber(|stack| ids.stack(stack));
        }
        for communicator in &mut self.communicators {
            communicator.made_by = communicator.made_by.map(|stack| ids.stack(stack));
            communicator.name = ids.text(communicator.name);
        }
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
}
