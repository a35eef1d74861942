//! Each thread's event counts.
//!
//! Every thread has its own perf events, and a process's counts are their sum. Inherited events
//! would be simpler, but a thread cannot read its share of them, and having both kinds would need
//! twice the hardware counters.
//!
//! - `layout`: a reading. `accounted`: the counts that need no perf event. `split`: MPI's share of the counts.
//! - `event`, `group`: perf events. `direct`: reading them with no system call.

mod accounted;
mod direct;
pub mod event;
mod group;
mod layout;
mod split;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankscope_format::machine;
use rankscope_format::records::{self, EventState};
use rankscope_format::settings::Settings;

use super::probe::{Checkpoint, Probe};
use super::usage::Scope;
use crate::state::faults::contain;
use crate::state::mode;
use crate::state::problems::{self, Problem};
use crate::state::process::{self, Process, ThreadIndex};
use crate::store::lock::{Turn, TurnCell};
use crate::store::roster::{Roster, Shared, Slot};
use crate::sys::clock::Ticks;
use crate::sys::file;
pub use accounted::CpuClock;
use group::Group;
pub use layout::Layout;
use split::Split;

/// Reading at MPI boundaries may take one part in this many of a thread's time.
const BOUNDARY_SPACING: u64 = 800;
/// A trace is worth more, where there are perf events to read for its bursts.
const TRACE_SPACING: u64 = 50;

pub struct Counters {
    pub layout: &'static Layout,
    groups: Vec<Group>,
    /// The latest readings of the perf events, which stay once the events are closed.
    latest: Box<[AtomicU64]>,
    split: Split,
}

/// What a thread has counted over the time before a moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub at: Ticks,
    pub over: Ticks,
    pub instructions: u64,
    pub cycles: u64,
}

/// The calling thread's, since it last read its counters at the edge of an MPI call. A signal handler may call it.
pub fn since_boundary() -> Option<Reading> {
    let counters = slot().get().filter(|counters| counters.has_events())?;
    let (group, places) = counters.layout.instructions_and_cycles()?;
    let totals = counters.groups[group].read()?;
    let start = counters.layout.perf_group(group).start;
    let (since, before) = counters.split.last_counts(places.map(|place| start + place))?;
    let at = Ticks::now();
    let [instructions, cycles] = [0, 1].map(|index| totals[places[index]].saturating_sub(before[index]));
    Some(Reading { at, over: at.since(since), instructions, cycles })
}

/// Flat readings for the whole process.
#[derive(Clone, Default)]
pub struct Totals {
    pub all: Vec<u64>,
    pub inside_calls: Vec<u64>,
}

zeroed_thread_local!(fn slot() -> Slot<Counters>, "rankscope_counters");
static THREADS: Roster<Counters> = Roster::new();
static ENDED_THREADS: TurnCell<Totals> = TurnCell::new();

/// The calling thread's.
pub fn share() -> Option<Shared<Counters>> {
    slot().share()
}

pub fn totals(turn: &Turn, layout: &Layout) -> Totals {
    let mut totals = ENDED_THREADS.get(turn).clone();
    totals.widen(layout);
    for counters in THREADS.members(turn).iter() {
        counters.refresh();
        totals.add(counters);
    }
    accounted::read(layout, Scope::Process, &mut totals.all);
    totals
}

impl Totals {
    fn widen(&mut self, layout: &Layout) {
        self.all.resize(layout.width, 0);
        self.inside_calls.resize(layout.width, 0);
    }

    fn add(&mut self, counters: &Counters) {
        self.widen(counters.layout);
        for (total, count) in self.all.iter_mut().zip(&counters.latest) {
            *total += count.load(Relaxed);
        }
        for (total, count) in self.inside_calls.iter_mut().zip(&counters.split.inside) {
            *total += count.get();
        }
    }
}

impl Counters {
    /// Opens the calling thread's events. The first thread finds out which the kernel refuses.
    fn open(settings: &Settings) -> Counters {
        let layout = Layout::of(settings);
        let known = layout.states.get();
        let mut groups = Vec::new();
        let mut refusals = Vec::new();
        for (index, events) in settings.groups.iter().enumerate() {
            let is_wanted = |event: usize| known.is_none_or(|known| known[index][event].refused.is_none());
            let (group, refused) = Group::open(events, is_wanted, layout.perf_group(index));
            groups.push(group);
            refusals.push(refused);
        }
        if known.is_some() && refusals.iter().flatten().any(Option::is_some) {
            problems::note(Problem::ThreadNotCounted);
        }
        layout.states.get_or_init(|| {
            let states = settings.groups.iter().zip(refusals).map(|(events, refusals)| {
                let named = events.iter().map(|event| event.name.clone()).zip(refusals);
                named.map(|(name, errno)| EventState { name, refused: errno.map(|errno| errno.0) }).collect()
            });
            Box::new(states.collect())
        });
        let latest = (0..layout.width).map(|_| AtomicU64::new(0)).collect();
        Counters { layout, groups, latest, split: Split::new(layout) }
    }

    /// Reads every count of the calling thread, which must own these counters.
    pub fn read(&self, counts: &mut [u64]) {
        accounted::read(self.layout, Scope::Thread, counts);
        for group in &self.groups {
            group.read_own(counts);
        }
    }

    /// As `read`, at the moment `now`, with one system call fewer.
    #[inline]
    pub fn read_often(&self, counts: &mut [u64], now: Ticks, cpu: &mut CpuClock) {
        accounted::read_with(self.layout, Scope::Thread, counts, |usage| cpu.read(now, usage));
        for group in &self.groups {
            group.read_own(counts);
        }
    }

    /// The calling thread, which owns these counters, is going to read them many times.
    pub fn expect_reads(&self) {
        for group in &self.groups {
            group.map_pages();
        }
    }

    /// Any thread may call this.
    fn refresh(&self) {
        for group in self.groups.iter().filter(|group| group.is_open()) {
            for (latest, count) in
                self.latest[group.places.clone()].iter().zip(group.read().into_iter().flatten())
            {
                latest.fetch_max(count, Relaxed);
            }
        }
    }

    fn has_events(&self) -> bool {
        self.groups.iter().any(Group::is_open)
    }

    /// The thread enters or leaves MPI at `now`, having spent `time_inside` there in all.
    #[inline(always)]
    pub fn is_due(&self, now: Ticks) -> bool {
        self.split.is_due(now)
    }

    #[inline(always)]
    pub fn at_boundary(&self, now: Ticks, time_inside: Ticks) {
        if self.split.is_due(now) {
            self.split_now(now, time_inside);
        }
    }

    #[cold]
    #[inline(never)]
    pub fn split_now(&self, now: Ticks, time_inside: Ticks) {
        contain(|| {
            self.expect_reads();
            let spacing =
                if mode::is_tracing() && self.has_events() { TRACE_SPACING } else { BOUNDARY_SPACING };
            self.split.advance(now, time_inside, spacing, |counts| self.read(counts));
        });
    }

    /// The time over which the split between MPI and computation was a guess.
    pub fn mixed(&self) -> Ticks {
        self.split.mixed.get()
    }

    /// Gives each event's count over the burst that ends now, where that is known.
    pub fn counts_over(&self, begin: Ticks, end: Ticks, each: impl FnMut(u64)) {
        if self.has_events() {
            self.split.counts_over(self.layout, begin, end, each);
        }
    }
}

pub struct CountersProbe;

impl Probe for CountersProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        THREADS.join(slot(), thread, Counters::open(process.settings));
    }

    fn end_thread(&self) {
        if let Some(counters) = slot().get() {
            counters.refresh();
            for group in &counters.groups {
                group.close();
            }
        }
        slot().leave();
    }

    fn describe(&self, description: &mut records::Process) {
        let Some(process) = process::current() else { return };
        description.events = Layout::of(process.settings).events();
        // The setting explains only why an event is forbidden.
        let mut refusals = description.events.iter().flatten().filter_map(|event| event.refused);
        if refusals.any(|errno| matches!(errno, libc::EACCES | libc::EPERM)) {
            description.perf_event_paranoid = machine::perf_event_paranoid(file::read_start);
        }
    }

    fn add_totals(&self, checkpoint: &mut Checkpoint) {
        let layout = Layout::of(checkpoint.process.settings);
        THREADS.drain(checkpoint.turn, |counters, has_ended| {
            if has_ended {
                ENDED_THREADS.get(checkpoint.turn).add(counters);
            }
        });
        checkpoint.status.counts = layout.counts(&totals(checkpoint.turn, layout).all);
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
        ENDED_THREADS.reset(turn);
        direct::forget_pages();
    }
}
