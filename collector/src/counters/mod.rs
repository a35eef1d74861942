//! One thread's event counts.
//!
//! Every thread has its own perf events, and a process's counts are their sum. Inherited events
//! would be simpler, but a thread cannot read its share of them, and having both kinds would need
//! twice the hardware counters.

mod accounted;
mod direct;
mod group;
mod layout;

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankscope_format::records::{EventState, Problem};
use rankscope_format::settings::Settings;

use crate::clock;
use crate::tally::Sum;
use crate::{KeepErrno, problems};
pub use accounted::{CpuClock, Scope, read as read_accounted, usage};
use group::Group;
pub use group::{attributes_of, open, suits_this_cpu};
pub use layout::Layout;

/// Reading at MPI boundaries may take one part in this many of a thread's time.
const BOUNDARY_SPACING: u64 = 800;
/// A trace is worth more, where there are perf events to read for its bursts.
const TRACE_SPACING: u64 = 50;
/// A sampled thread publishes its counts every this many samples, for the checkpoints.
const PUBLISH_EVERY: u32 = 25;

pub struct Counters {
    layout: &'static Layout,
    groups: Vec<Group>,
    /// The latest readings of the perf events. The writer's thread cannot read the events itself,
    /// since it has its own table of descriptors.
    published: Box<[AtomicU64]>,
    unpublished_samples: Cell<u32>,
    /// The tick from which an MPI boundary reads the counters.
    due: Cell<u64>,
    boundary: RefCell<Boundary>,
    /// The share of each count that fell inside MPI calls.
    pub inside: Box<[Sum]>,
    /// Ticks over which that share was a guess.
    pub mixed: Sum,
}

/// The state at the last MPI boundary at which the counters were read.
#[derive(Default)]
struct Boundary {
    tick: u64,
    /// Since the reading before, which is in `scratch`.
    interval: u64,
    inside: u64,
    spacing: u64,
    counts: Vec<u64>,
    scratch: Vec<u64>,
}

impl Counters {
    /// Opens the calling thread's events. The first thread finds out which the kernel refuses.
    pub fn open(settings: &Settings, layout: &'static Layout) -> Counters {
        let mut states = Vec::new();
        let known = layout.states.get();
        let groups = settings.groups.iter().enumerate().map(|(index, events)| {
            let wanted = |event: usize| known.is_none_or(|known| known[index][event].refused.is_none());
            let (group, refusals) = Group::open(events, wanted, layout.perf_group(index).start);
            let named = events
                .iter()
                .zip(refusals)
                .map(|(event, refused)| EventState { name: event.name.clone(), refused });
            states.push(named.collect::<Vec<_>>());
            group
        });
        let groups = groups.collect();
        if known.is_some() && states.iter().flatten().any(|event| event.refused.is_some()) {
            problems::note(Problem::ThreadNotCounted);
        }
        layout.states.get_or_init(|| states);
        Counters {
            layout,
            groups,
            published: (0..layout.width).map(|_| AtomicU64::new(0)).collect(),
            unpublished_samples: Cell::new(0),
            due: Cell::new(0),
            boundary: RefCell::default(),
            inside: (0..layout.width).map(|_| Sum::default()).collect(),
            mixed: Sum::default(),
        }
    }

    /// Reads every count of the calling thread, which must own these counters.
    /// May run in a signal handler.
    pub fn read(&self, counts: &mut [u64]) {
        read_accounted(self.layout, Scope::Thread, counts);
        self.groups.iter().for_each(|group| group.read_own(counts));
    }

    /// As `read`, at tick `now`, with one system call fewer.
    #[inline]
    pub fn read_often(&self, counts: &mut [u64], now: u64, cpu: &mut CpuClock) {
        accounted::read_with(self.layout, Scope::Thread, counts, |usage| cpu.read(now, usage));
        self.groups.iter().for_each(|group| group.read_own(counts));
    }

    /// The calling thread, which owns these counters, is going to read them many times.
    pub fn expect_reads(&self) {
        self.groups.iter().for_each(Group::map_pages);
    }

    /// Any of the program's threads may call this, in a signal handler too.
    pub fn publish(&self) {
        for group in &self.groups {
            group.read(|at, value| _ = self.published[at].fetch_max(value, Relaxed));
        }
    }

    pub fn publish_if_stale(&self) {
        if self.unpublished_samples.replace((self.unpublished_samples.get() + 1) % PUBLISH_EVERY) == 0 {
            self.publish();
        }
    }

    pub fn add_published(&self, totals: &mut [u64]) {
        totals.iter_mut().zip(&self.published).for_each(|(total, count)| *total += count.load(Relaxed));
    }

    /// The thread enters or leaves MPI at tick `now`, having spent `inside` ticks there in all.
    #[inline(always)]
    pub fn at_boundary(&self, now: u64, inside: u64) {
        if now >= self.due.get() {
            self.split(now, inside);
        }
    }

    fn has_events(&self) -> bool {
        self.groups.iter().any(Group::is_open)
    }

    /// Gives each event's count over the burst that ends now, if the last two readings enclose little else.
    pub fn counts_over(&self, begin: u64, end: u64, mut each: impl FnMut(u64)) {
        let Ok(last) = self.boundary.try_borrow() else { return };
        let share = (end - begin) as f64 / last.interval as f64;
        if last.tick == end
            && (0.9..1.1).contains(&share)
            && last.scratch.len() == last.counts.len()
            && self.has_events()
        {
            for group in self.layout.groups.iter().cloned() {
                let passed = |at: usize| last.counts[at].saturating_sub(last.scratch[at]) as f64;
                let scale = if passed(group.start + 1) > 0.0 {
                    passed(group.start) / passed(group.start + 1)
                } else {
                    1.0
                };
                group.skip(2).for_each(|at| each((passed(at) * scale * share) as u64));
            }
        }
    }

    /// Shares the counts since the last reading between MPI and computation, by time.
    #[cold]
    #[inline(never)]
    pub fn split(&self, now: u64, inside: u64) {
        let _errno = KeepErrno::save();
        let Ok(mut last) = self.boundary.try_borrow_mut() else { return };
        let last = &mut *last;
        self.expect_reads();
        last.scratch.resize(self.layout.width, 0);
        let before = clock::ticks();
        self.read(&mut last.scratch);
        // The cheapest reading so far sets the pace, so one slow one does not blind the next.
        let spacing = clock::ticks().saturating_sub(before).max(1)
            * if crate::timeline::is_tracing() && self.has_events() {
                TRACE_SPACING
            } else {
                BOUNDARY_SPACING
            };
        last.spacing = if last.spacing == 0 { spacing } else { last.spacing.min(spacing) };

        let interval = now.saturating_sub(last.tick).max(1);
        let in_mpi = inside.saturating_sub(last.inside).min(interval);
        let share = in_mpi as f64 / interval as f64;
        for ((sum, now), before) in self.inside.iter().zip(&last.scratch).zip(&last.counts) {
            sum.add((now.saturating_sub(*before) as f64 * share).round() as u64);
        }
        // An even mix is all guesswork, and a sliver of one kind hardly any.
        self.mixed.add(2 * in_mpi.min(interval - in_mpi));
        std::mem::swap(&mut last.counts, &mut last.scratch);
        (last.tick, last.inside, last.interval) = (now, inside, interval);
        self.due.set(now + last.spacing);
    }
}
