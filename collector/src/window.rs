//! The measured part of an MPI process: from the return of its first initialisation to the call
//! of its last finalisation, less any pauses.

use rankscope_format::records::{MpiStatus, World};

use crate::calls::Caller;
use crate::clock::{self, Scale};
use crate::process::{self, Process};
use crate::recorder::Recorder;
use crate::thread::Thread;

/// Running totals that only grow. The window is the sum of their differences over its open spans.
#[derive(Clone, Default)]
struct Totals {
    ticks: u64,
    /// Ticks in MPI calls, on the thread that initialised MPI.
    inside: u64,
    mixed: u64,
    /// The process's counts, and all threads' shares of them inside MPI calls.
    counts: Vec<u64>,
    counts_inside: Vec<u64>,
}

impl Totals {
    fn add_span(&mut self, from: &Totals, to: &Totals) {
        self.ticks += to.ticks.saturating_sub(from.ticks);
        self.inside += to.inside.saturating_sub(from.inside);
        self.mixed += to.mixed.saturating_sub(from.mixed);
        for (sums, from, to) in [
            (&mut self.counts, &from.counts, &to.counts),
            (&mut self.counts_inside, &from.counts_inside, &to.counts_inside),
        ] {
            sums.resize(to.len(), 0);
            sums.iter_mut().zip(from).zip(to).for_each(|((sum, from), to)| *sum += to.saturating_sub(*from));
        }
    }
}

#[derive(Default)]
pub(crate) struct Window {
    thread: u32,
    init: u64,
    finalize: Option<u64>,
    /// Initialisations not yet finalised: `MPI_Init` and each session.
    users: u32,
    open_since: Option<Totals>,
    closed: Totals,
    paused_since: Option<u64>,
    paused: u64,
    /// What threads that have ended would add to a reading.
    retired: Totals,
}

impl Window {
    pub fn retire(&mut self, thread: &Thread) {
        add_thread(&mut self.retired, thread, self.thread);
    }
}

fn add_thread(totals: &mut Totals, thread: &Thread, mpi_thread: u32) {
    totals.counts_inside.resize(thread.counters.inside.len(), 0);
    totals.counts_inside.iter_mut().zip(&thread.counters.inside).for_each(|(total, sum)| *total += sum.get());
    if thread.index == mpi_thread {
        totals.inside += thread.calls.inside.get();
        totals.inside += thread.calls.ticks_in_call(clock::ticks()).unwrap_or(0);
        totals.mixed += thread.counters.mixed.get();
    }
}

fn reading(recorder: &Recorder, window: &Window, counts: Vec<u64>) -> Totals {
    let mut totals = Totals { counts, ..window.retired.clone() };
    recorder.threads().for_each(|thread| add_thread(&mut totals, thread, window.thread));
    totals.counts_inside.resize(totals.counts.len(), 0);
    totals.ticks = clock::ticks();
    totals
}

impl Thread {
    /// An initialisation that took `ticks` has returned. The first one names the world.
    pub fn mpi_initialised(&self, ticks: u64, world: impl FnOnce() -> World) {
        let first = self.process.recorder().window.is_none();
        let world = first.then(world);
        let traced = world
            .as_ref()
            .map(|world| self.choose_timeline(world.rank.unwrap_or(0), world.size.unwrap_or(1)));
        self.change_window(|recorder| {
            recorder.encoder.job = recorder.encoder.job.or(traced.map(|traced| (self.index, traced)));
            recorder.new_world = world.or(recorder.new_world.take());
            let window =
                recorder.window.get_or_insert_with(|| Window { thread: self.index, ..Window::default() });
            if window.users == 0 {
                window.init += ticks;
                window.finalize = None;
            }
            window.users += 1;
        });
        self.process.writer.hurry();
    }

    /// A finalisation is about to be called.
    pub fn mpi_finalising(&self, caller: Caller) {
        let now = clock::ticks();
        self.counters.at_boundary(now, self.calls.inside.get());
        if self.ends_burst(now) {
            self.record_burst(caller, now);
            self.call_ended(Some(caller), [now, now]);
        }
        self.change_window(|recorder| {
            if let Some(window) = &mut recorder.window {
                window.users = window.users.saturating_sub(1);
                window.finalize = (window.users == 0).then_some(0);
            }
        });
    }

    /// A finalisation that took `ticks` has returned.
    pub fn mpi_finalised(&self, ticks: u64) {
        if let Some(Window { finalize: Some(finalize), .. }) = &mut self.process.recorder().window {
            *finalize = ticks;
        }
        // A launcher may kill the others as soon as one rank exits with an error.
        self.process.writer.hurry();
    }

    /// `trace_start` and `trace_stop`.
    pub fn set_marked(&self, marked: bool) {
        if crate::timeline::is_tracing() {
            self.process.timeline.marked.store(marked, std::sync::atomic::Ordering::Relaxed);
            self.change_window(|_| {});
        }
    }

    pub fn set_paused(&self, paused: bool) {
        if process::set_paused(paused) {
            self.change_window(|_| {});
        }
    }

    /// Applies a change, then opens or closes the window to match.
    fn change_window(&self, change: impl FnOnce(&mut Recorder)) {
        let _errno = crate::KeepErrno::save();
        self.counters.split(clock::ticks(), self.calls.inside.get());
        let mut recorder = self.process.recorder();
        change(&mut recorder);
        let Some(mut window) = recorder.window.take() else { return };
        recorder.threads().for_each(|thread| thread.counters.publish());
        let now = reading(&recorder, &window, recorder.counts(self.process));
        if let Some(since) = window.open_since.take() {
            window.closed.add_span(&since, &now);
        }
        if let Some(since) = window.paused_since.take() {
            window.paused += now.ticks.saturating_sub(since);
        }
        match (window.users, process::is_paused()) {
            (0, _) => {}
            (_, true) => window.paused_since = Some(now.ticks),
            (_, false) => window.open_since = Some(now),
        }
        let measuring = window.open_since.is_some();
        recorder.window = Some(window);
        drop(recorder);
        self.set_timeline_open(measuring);
    }
}

pub(crate) fn status(
    process: &Process,
    recorder: &mut Recorder,
    counts: &[u64],
    scale: Scale,
) -> Option<MpiStatus> {
    let window = recorder.window.as_ref()?;
    let now = reading(recorder, window, counts.to_vec());
    let mut totals = window.closed.clone();
    totals.add_span(window.open_since.as_ref().unwrap_or(&now), &now);
    let calls = recorder.thread(window.thread).map(|thread| &thread.calls);
    let in_call = calls.and_then(|calls| calls.ticks_in_call(now.ticks));
    let peer = calls.and_then(|calls| calls.peer());
    let last_call = calls.and_then(|calls| calls.latest());
    let compute: Vec<u64> = totals
        .counts
        .iter()
        .zip(&totals.counts_inside)
        .map(|(all, inside)| all.saturating_sub(*inside))
        .collect();
    // A call that has not returned has not been given its share of the counts.
    let unshared = in_call.filter(|_| window.open_since.is_some()).unwrap_or(0);
    let paused = window.paused + window.paused_since.map_or(0, |since| now.ticks.saturating_sub(since));
    Some(MpiStatus {
        init: scale.nanoseconds(window.init),
        measured: scale.nanoseconds(totals.ticks),
        paused: scale.nanoseconds(paused),
        finalize: window.finalize.map(|ticks| scale.nanoseconds(ticks.max(in_call.unwrap_or(0)))),
        inside: scale.nanoseconds(totals.inside.min(totals.ticks)),
        in_call: in_call.map(|ticks| scale.nanoseconds(ticks)),
        peer,
        compute: process.layout.counts(&compute),
        mixed: scale.nanoseconds(totals.mixed + unshared),
        last_call: last_call.map(|call| recorder.stack_id(&call.site.stack(call.routine), process)),
    })
}
