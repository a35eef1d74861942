//! Folds one writer's checkpoints into one that a reader takes for the same.

use std::collections::BTreeMap;
use std::io;

use rankscope_format::chunk::{self, Chunk};
use rankscope_format::records::{
    Account, Blocked, CallTimes, Calls, ConstructTally, FileTally, Heap, HeapPath, Messages, Reason, Record,
    RegionTotals, Sample, Status,
};

use super::dictionary::Dictionary;
use crate::load::files::defines_shared_stacks;
use crate::load::heap::HeapSoFar;
use crate::load::series::Follower;
use crate::load::stacks::Stacks;
use crate::model::{Code, Place, sums};

/// By thread and stack.
type Samples = BTreeMap<(u32, u32), Sample>;

pub struct Fold {
    chunks: chunk::Writer,
    next_sequence: u32,
    /// The start of the run, from which series are thinned as a reader would thin them.
    began: u64,
    totals: Totals,
    follower: Follower,
    heap: HeapSoFar,
    stacks: Stacks,
}

#[derive(Default)]
struct Totals {
    /// Definitions, and all else that is said once, in their order.
    said_once: Vec<Record>,
    samples: Samples,
    spins: Samples,
    blocked: BTreeMap<(u32, u32, Reason), Blocked>,
    calls: BTreeMap<u32, Calls>,
    messages: BTreeMap<u32, Messages>,
    files: BTreeMap<u32, FileTally>,
    constructs: indexmap::IndexMap<[u32; 5], ConstructTally>,
    /// Of these, the latest counts.
    call_times: BTreeMap<u32, CallTimes>,
    regions: BTreeMap<u32, RegionTotals>,
    heap_paths: indexmap::IndexMap<u32, HeapPath>,
    widest_step: Option<u64>,
    account: Option<Box<Account>>,
    /// With the waits that were under way in its checkpoint.
    status: Option<(Box<Status>, Vec<Blocked>)>,
    /// Those of the checkpoint that is being read.
    still_blocked: Vec<Blocked>,
}

impl Fold {
    pub fn new(writer: u64, began: u64) -> Fold {
        Fold {
            chunks: chunk::Writer::new(writer),
            next_sequence: 0,
            began,
            totals: Totals::default(),
            follower: Follower::default(),
            heap: HeapSoFar::default(),
            stacks: Stacks::default(),
        }
    }

    /// Returns the chunks that are to be written at once.
    pub fn add_chunk(&mut self, chunk: Chunk, mut shared: Option<&mut Dictionary>) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        // A file that has been condensed before has its dictionary twice.
        if chunk.sequence < self.next_sequence {
            return Ok(out);
        }
        self.next_sequence = chunk.sequence.saturating_add(1);
        let malformed = || io::Error::other("a part of it is malformed");
        let records = chunk.records().map_err(|_| malformed())?;
        let only_defines = chunk.sequence == 0 && defines_shared_stacks(&records);
        for record in records {
            self.follow(&record);
            match self.totals.add(record) {
                Fate::Folded => {}
                Fate::Kept(record) => self.chunks.append(&record, &mut out),
                Fate::Shared(record) => match &mut shared {
                    Some(shared) => shared.add(record, &mut self.stacks).ok_or_else(malformed)?,
                    None => self.chunks.append(&record, &mut out),
                },
            }
        }
        if only_defines && let Some(shared) = shared {
            shared.earlier.insert(chunk.writer, std::mem::take(&mut self.stacks));
        }
        Ok(out)
    }

    /// Keeps what the totals lose: how things changed.
    fn follow(&mut self, record: &Record) {
        self.follower.observe(record, self.began);
        match record {
            Record::Heap(heap) => {
                let unused = Code::default().add_stack(None, Place::Lost);
                self.heap.update(heap.clone(), |_| unused);
            }
            Record::Status(_) => self.heap.end_checkpoint(self.follower.now()),
            Record::Condensed(condensed) => {
                self.heap.restore(&condensed.held, self.follower.series.start);
                self.follower.restore((**condensed).clone());
            }
            _ => {}
        }
    }

    pub fn finish(mut self, shared: Option<&Dictionary>) -> Vec<u8> {
        let has_checkpoint = self.totals.status.is_some();
        let mut records = shared.map(|shared| shared.references(&self.stacks)).unwrap_or_default();
        records.extend(self.totals.into_records());
        if has_checkpoint {
            self.follower.finish();
            let held = self.heap.histories(self.follower.series.start);
            records.push(Record::Condensed(self.follower.condensed(held).into()));
        }
        let mut out = Vec::new();
        self.chunks.append_all(&records, &mut out);
        out
    }
}

fn add_samples(sums: &mut Samples, samples: Vec<Sample>) {
    for sample in samples {
        let sum =
            sums.entry((sample.thread, sample.stack)).or_insert(Sample { count: 0, weight: 0, ..sample });
        sum.count += sample.count;
        sum.weight += sample.weight;
    }
}

/// What becomes of a record.
enum Fate {
    Folded,
    /// It keeps its place in the file.
    Kept(Record),
    /// It goes into the dictionary, or else keeps its place. Either keeps the order of the stacks, which breaks ties in tables.
    Shared(Record),
}

impl Totals {
    /// The sums have been checked to fit.
    fn add(&mut self, record: Record) -> Fate {
        use Record::*;
        match record {
            Launch(_) | Process(_) | Events(_) => return Fate::Kept(record),
            Modules(_) | Functions(_) | Frames(_) | SharedFrames(_) => return Fate::Shared(record),
            Outcome(_) | Symbols(_) | World(_) | CallKinds(_) | Formulas(_) | RegionKinds(_) | Deaths(_)
            | Crash(_) | PidNamespace(_) | Mappings(_) | ThreadNames(_) | Dismissals(_) | MemoryLimit(_)
            | Communicators(_) | CallLabels(_) => self.said_once.push(record),
            // The follower has them.
            Resident(_) | Energy(_) | Condensed(_) => {}
            Samples(samples) => add_samples(&mut self.samples, samples),
            Spins(samples) => add_samples(&mut self.spins, samples),
            Blocked(waits) => waits.into_iter().for_each(|wait| self.add_wait(wait)),
            Calls(calls) => calls.into_iter().for_each(|calls| self.add_calls(calls)),
            Messages(messages) => messages.into_iter().for_each(|messages| self.add_messages(messages)),
            Files(tallies) => {
                for tally in tallies {
                    self.files.entry(tally.id).and_modify(|sum| sums::add_file(sum, &tally)).or_insert(tally);
                }
            }
            Constructs(tallies) => {
                for tally in tallies {
                    let key =
                        [tally.site, tally.is_task.into(), tally.member, tally.measured.into(), tally.team];
                    self.constructs
                        .entry(key)
                        .and_modify(|sum| sums::add_construct(sum, &tally))
                        .or_insert(tally);
                }
            }
            CallTimes(times) => self.call_times.extend(times.into_iter().map(|times| (times.kind, times))),
            Regions(regions) => self.regions.extend(regions.into_iter().map(|totals| (totals.kind, totals))),
            Heap(heap) => {
                self.widest_step = Some(heap.widest_step);
                self.heap_paths.extend(heap.paths);
            }
            Account(account) => self.account = Some(account),
            StillBlocked(waits) => self.still_blocked = waits,
            Status(status) => self.status = Some((status, std::mem::take(&mut self.still_blocked))),
        }
        Fate::Folded
    }

    fn add_wait(&mut self, wait: Blocked) {
        let key = (wait.thread, wait.stack, wait.reason);
        let sum = self.blocked.entry(key).or_insert(Blocked { count: 0, time: 0, ..wait });
        sum.count += wait.count;
        sum.time += wait.time;
    }

    fn add_calls(&mut self, calls: Calls) {
        let none = Calls { kind: calls.kind, calls: 0, sent: 0, received: 0, time: 0 };
        let sum = self.calls.entry(calls.kind).or_insert(none);
        sum.calls += calls.calls;
        sum.sent += calls.sent;
        sum.received += calls.received;
        sum.time += calls.time;
    }

    fn add_messages(&mut self, messages: Messages) {
        let sum = self.messages.entry(messages.destination).or_insert(Messages {
            messages: 0,
            bytes: 0,
            ..messages
        });
        sum.messages += messages.messages;
        sum.bytes += messages.bytes;
    }

    fn into_records(self) -> Vec<Record> {
        fn listed<T>(items: impl Iterator<Item = T>, record: fn(Vec<T>) -> Record) -> Option<Record> {
            Some(items.collect::<Vec<T>>()).filter(|items| !items.is_empty()).map(record)
        }
        let (status, still_blocked) = self.status.unzip();
        let paths = self.heap_paths.into_iter().collect();
        let folded = [
            listed(self.samples.into_values(), Record::Samples),
            listed(self.spins.into_values(), Record::Spins),
            listed(self.blocked.into_values(), Record::Blocked),
            listed(self.calls.into_values(), Record::Calls),
            listed(self.messages.into_values(), Record::Messages),
            listed(self.files.into_values(), Record::Files),
            listed(self.constructs.into_values(), Record::Constructs),
            listed(self.call_times.into_values(), Record::CallTimes),
            listed(self.regions.into_values(), Record::Regions),
            self.widest_step.map(|widest_step| Record::Heap(Heap { widest_step, paths })),
            self.account.map(Record::Account),
            listed(still_blocked.into_iter().flatten(), Record::StillBlocked),
            status.map(Record::Status),
        ];
        self.said_once.into_iter().chain(folded.into_iter().flatten()).collect()
    }
}
