//! Gathers what the threads have measured since the last checkpoint, and frames it as chunks.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;

use rankscope_format::chunk;
use rankscope_format::records::{
    CallKind, Calls, ConstructTally, Defined, Frame, Mark, Messages, Place, Record, RegionKind, RegionTotals,
    Sample, World,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::calls::{Caller, Site};
use crate::clock::{self, Scale};
use crate::counters::{self, Scope};
use crate::modules;
use crate::process::Process;
use crate::stack::Word;
use crate::status::{self, MainThread};
use crate::thread::{Shared, Thread};
use crate::timeline::{Encoder, Waiting};
use crate::window::Window;

/// Past this many frames the dictionary starts afresh and defines stacks again, which bounds
/// memory however long the run is.
const MAX_REMEMBERED_FRAMES: usize = 100_000;

#[derive(Default)]
pub struct Recorder {
    /// Each live thread by its index, with the last stack taken from its sampler.
    threads: BTreeMap<u32, (Shared, Vec<Word>)>,
    /// The perf counts of threads that have ended.
    retired_counts: Vec<u64>,
    pending: Pending,
    chunks: Option<chunk::Writer>,
    described_modules: FxHashSet<u32>,
    pub encoder: Encoder,
    pub main: MainThread,
    pub window: Option<Window>,
    pub new_world: Option<World>,
}

#[derive(Default)]
struct Pending {
    frame_ids: FxHashMap<(Option<u32>, Word), u32>,
    sites: FxHashMap<Caller, u32>,
    frames: Definitions<Frame>,
    kinds: Definitions<CallKind>,
    /// Count and weight, by thread and stack.
    samples: BTreeMap<(u32, u32), [u64; 2]>,
    calls: BTreeMap<u32, [u64; 4]>,
    messages: BTreeMap<u32, [u64; 2]>,
    region_kinds: Definitions<RegionKind>,
    regions: Vec<RegionTotals>,
    constructs: Vec<ConstructTally>,
}

struct Definitions<T> {
    written: u32,
    new: Vec<T>,
}

impl<T> Default for Definitions<T> {
    fn default() -> Self {
        Definitions { written: 0, new: Vec::new() }
    }
}

impl<T> Definitions<T> {
    fn next_id(&self) -> u32 {
        self.written + self.new.len() as u32
    }

    fn define(&mut self, item: T) -> u32 {
        self.new.push(item);
        self.next_id() - 1
    }

    fn take(&mut self) -> Option<Defined<T>> {
        let first = self.written;
        self.written = self.next_id();
        some(take(&mut self.new)).map(|items| Defined { first, items })
    }
}

fn some<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

fn add<const N: usize, K: Ord>(sums: &mut BTreeMap<K, [u64; N]>, key: K, amounts: [u64; N]) {
    sums.entry(key).or_insert([0; N]).iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
}

impl Pending {
    /// `stack` runs outermost first, and is not empty.
    fn stack_id(&mut self, stack: &[Word], routines: &[&str]) -> u32 {
        let innermost = stack.iter().fold(None, |caller, &word| {
            Some(*self.frame_ids.entry((caller, word)).or_insert_with(|| {
                let caller = caller.map_or(0, |caller| self.frames.next_id() - caller);
                self.frames.define(Frame { caller, place: word.place(routines) })
            }))
        });
        innermost.expect("a stack has a frame")
    }

    fn drain(&mut self, thread: &Thread, last_stack: &mut Vec<Word>, scale: Scale, encoder: &mut Encoder) {
        let routines = thread.process.routines;
        if let Some(sampler) = &thread.sampler {
            sampler.drain(last_stack, |stack, weight, tick| {
                let stack = match stack[0].as_opener() {
                    Some(opener) => self.stack_id(
                        &[&Site::callers(opener)[..], &[Word::mark(Mark::Team)], &stack[1..]].concat(),
                        routines,
                    ),
                    None => self.stack_id(stack, routines),
                };
                add(&mut self.samples, (thread.index, stack), [tick.is_some().into(), weight]);
                tick.inspect(|&tick| encoder.sample(thread, tick, stack, weight, scale));
            });
        }
        thread.calls.kinds.drain(|label, [calls, sent, received, ticks]| {
            if label.id.load(Relaxed) == 0 {
                let stack = self.stack_id(&label.stack, routines);
                label.id.store(
                    self.kinds.define(CallKind { stack, bin: label.bin, sizing: label.sizing }) + 1,
                    Relaxed,
                );
            }
            add(
                &mut self.calls,
                label.id.load(Relaxed) - 1,
                [calls, sent, received, scale.nanoseconds(ticks)],
            );
        });
        thread.calls.peers.drain(|&destination, amounts| add(&mut self.messages, destination, amounts));
        thread.openmp.tallies.drain(|label, amounts| {
            let site = self.stack_id(&[label.site], routines);
            self.constructs.push(label.record(site, amounts, scale));
        });
        for node in thread.regions.nodes.oldest_first() {
            if node.id.load(Relaxed) == 0 {
                let parent = node.parent().map(|parent| parent.id.load(Relaxed) - 1);
                let name = String::from_utf8_lossy(&node.name).into_owned();
                node.id.store(
                    self.region_kinds.define(RegionKind { parent, name, thread: thread.index }) + 1,
                    Relaxed,
                );
            }
            self.regions.extend(node.totals(node.id.load(Relaxed) - 1, thread, scale));
        }
    }

    #[cold]
    fn new_site(&mut self, caller: Caller, routines: &[&str]) -> u32 {
        let stack = self.stack_id(&caller.site.stack(caller.routine), routines);
        *self.sites.entry(caller).or_insert(stack)
    }

    /// `unit` is how much of a sample's weight is stored as 1.
    fn take_records(&mut self, unit: u64) -> impl Iterator<Item = Record> + use<> {
        let samples = take(&mut self.samples).into_iter().map(|((thread, stack), [count, weight])| Sample {
            thread,
            stack,
            count,
            weight: (weight + unit / 2) / unit,
        });
        let calls = take(&mut self.calls).into_iter().map(|(kind, [calls, sent, received, time])| Calls {
            kind,
            calls,
            sent,
            received,
            time,
        });
        let messages = take(&mut self.messages)
            .into_iter()
            .map(|(destination, [messages, bytes])| Messages { destination, messages, bytes });
        if self.frame_ids.len() > MAX_REMEMBERED_FRAMES {
            self.frame_ids.clear();
        }
        let records = [
            self.frames.take().map(Record::Frames),
            self.kinds.take().map(Record::CallKinds),
            some(samples.collect()).map(Record::Samples),
            some(calls.collect()).map(Record::Calls),
            some(messages.collect()).map(Record::Messages),
            self.region_kinds.take().map(Record::RegionKinds),
            some(take(&mut self.regions)).map(Record::Regions),
            some(take(&mut self.constructs)).map(Record::Constructs),
        ];
        records.into_iter().flatten()
    }
}

impl Recorder {
    pub fn admit(&mut self, thread: Shared) {
        self.threads.insert(thread.get().index, (thread, Vec::new()));
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.values().map(|(thread, _)| thread.get())
    }

    pub fn thread(&self, index: u32) -> Option<&Thread> {
        self.threads.get(&index).map(|(thread, _)| thread.get())
    }

    /// Takes what one thread has measured, or all. Events are merged, so with those it is always all.
    fn drain(&mut self, process: &Process, only: Option<u32>, scale: Scale) {
        let (until, Recorder { threads, pending, encoder, .. }) = (clock::ticks(), self);
        let only = only
            .filter(|index| threads.get(index).is_none_or(|(thread, _)| Waiting::of(thread.get()).is_none()));
        let chosen = threads.range_mut(only.unwrap_or(0)..=only.unwrap_or(u32::MAX));
        let (threads, stacks): (Vec<&Thread>, Vec<_>) =
            chosen.map(|(_, (thread, stack))| (Shared::get(thread), stack)).unzip();
        // Found first, so that the regions in these events get their ids below.
        let waiting = threads.iter().copied().filter_map(Waiting::of).collect();
        threads.iter().zip(stacks).for_each(|(thread, stack)| pending.drain(thread, stack, scale, encoder));
        encoder.drain(
            waiting,
            until,
            scale,
            #[inline(always)]
            |caller| match pending.sites.get(&caller) {
                Some(&site) => site,
                None => pending.new_site(caller, process.routines),
            },
        );
    }

    /// Runs on the thread that is ending.
    pub fn retire(&mut self, thread: &Thread) {
        let process = thread.process;
        self.drain(process, Some(thread.index), process.origin.scale());
        self.threads.remove(&thread.index);
        self.retired_counts.resize(process.layout.width, 0);
        thread.counters.add_published(&mut self.retired_counts);
        if let Some(window) = &mut self.window {
            window.retire(thread);
        }
        if thread.index == 0 {
            self.main = MainThread::Ended {
                at: clock::read(libc::CLOCK_MONOTONIC),
                cpu: clock::read(libc::CLOCK_THREAD_CPUTIME_ID),
            };
        }
    }

    /// The whole process's counts, as a flat reading.
    pub fn counts(&self, process: &Process) -> Vec<u64> {
        let mut counts = self.retired_counts.clone();
        counts.resize(process.layout.width, 0);
        self.threads().for_each(|thread| thread.counters.add_published(&mut counts));
        counters::read_accounted(&process.layout, Scope::Process, &mut counts);
        counts
    }

    pub fn stack_id(&mut self, stack: &[Word], process: &Process) -> u32 {
        self.pending.stack_id(stack, process.routines)
    }

    pub fn checkpoint(&mut self, process: &Process) -> Vec<u8> {
        // Read first: if the process is ending, all it did before that is drained below.
        let end = process.end();
        let scale = process.origin.scale();
        self.drain(process, None, scale);
        let mut records = Vec::new();
        if self.chunks.is_none() {
            records.push(Record::Process(status::describe(process)));
        }
        let status = status::current(process, self, scale, end);
        records.extend(self.new_world.take().map(Record::World));
        records.extend(self.new_modules().map(Record::Modules));
        records.extend(self.pending.take_records(if process.settings.sample_on.is_some() {
            1
        } else {
            1000
        }));
        records.extend(some(process.files.drain(scale)).map(Record::Files));
        records.extend(some(crate::deaths::take().collect()).map(Record::Deaths));

        let (chunks, mut bytes) = (self.chunks.get_or_insert_with(chunk::Writer::unique), Vec::new());
        records.iter().for_each(|record| chunks.append(record, &mut bytes));
        self.encoder.flush(process, |events| {
            let before = bytes.len();
            chunks.append(events, &mut bytes);
            bytes.len() - before
        });
        chunks.append(&Record::Status(Box::new(status)), &mut bytes);
        bytes
    }

    fn new_modules(&mut self) -> Option<Vec<(u32, rankscope_format::records::Module)>> {
        let used = self.pending.frames.new.iter().filter_map(|frame| match frame.place {
            Place::Code { module, .. } => Some(module),
            _ => None,
        });
        let new: FxHashSet<u32> = used.filter(|&id| self.described_modules.insert(id)).collect();
        let modules = modules::seen().filter(|module| new.contains(&module.id));
        some(modules.map(|module| (module.id, module.describe())).collect())
    }
}
