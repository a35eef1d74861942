//! The measured part of an MPI process: from the return of its first initialisation to the call
//! of its last finalisation, less any pauses.

use rankscope_format::records::{MpiStatus, World};
use rankscope_format::units::WorldRank;

use super::Calls;
use crate::probes::probe::Checkpoint;
use crate::probes::{account, counters, timeline};
use crate::stacks::sites::Caller;
use crate::state::faults::contain;
use crate::state::{mode, requests};
use crate::store::lock::{Turn, TurnCell};
use crate::store::roster::Shared;
use crate::sys::clock::Ticks;

/// Running totals that only grow. The window is the sum of their differences over its open spans.
#[derive(Clone, Default)]
struct Totals {
    clock: Ticks,
    /// These two are those of the thread that initialised MPI.
    inside: Ticks,
    mixed: Ticks,
    counts: counters::Totals,
}

impl Totals {
    fn add_span(&mut self, from: &Totals, to: &Totals) {
        fn add_counts(sums: &mut Vec<u64>, from: &[u64], to: &[u64]) {
            sums.resize(to.len(), 0);
            for ((sum, from), to) in sums.iter_mut().zip(from).zip(to) {
                *sum += to.saturating_sub(*from);
            }
        }
        self.clock = self.clock + to.clock.since(from.clock);
        self.inside = self.inside + to.inside.since(from.inside);
        self.mixed = self.mixed + to.mixed.since(from.mixed);
        add_counts(&mut self.counts.all, &from.counts.all, &to.counts.all);
        add_counts(&mut self.counts.inside_calls, &from.counts.inside_calls, &to.counts.inside_calls);
    }
}

struct Window {
    /// The thread that initialised MPI.
    thread: Shared<Calls>,
    /// Until a checkpoint takes it.
    world: Option<World>,
    init: Ticks,
    /// `None` until the last finalisation is called.
    finalize: Option<Ticks>,
    /// Initialisations not yet finalised: `MPI_Init` and each session.
    users: u32,
    open_since: Option<Totals>,
    closed: Totals,
    paused_since: Option<Ticks>,
    paused: Ticks,
}

static WINDOW: TurnCell<Option<Window>> = TurnCell::new();

impl Window {
    fn new(thread: Shared<Calls>, world: World) -> Window {
        Window {
            thread,
            world: Some(world),
            init: Ticks::ZERO,
            finalize: None,
            users: 0,
            open_since: None,
            closed: Totals::default(),
            paused_since: None,
            paused: Ticks::ZERO,
        }
    }

    fn read(&self, turn: &Turn) -> Totals {
        let counts = counters::totals(turn, self.thread.counters.layout);
        let clock = Ticks::now();
        let inside = self.thread.time_inside() + self.thread.time_in_call(clock).unwrap_or_default();
        Totals { clock, inside, mixed: self.thread.counters.mixed(), counts }
    }

    /// Ends the present span, and begins the kind that fits now.
    fn settle(&mut self, turn: &Turn) {
        let now = self.read(turn);
        if let Some(since) = self.open_since.take() {
            self.closed.add_span(&since, &now);
        }
        if let Some(since) = self.paused_since.take() {
            self.paused = self.paused + now.clock.since(since);
        }
        match (self.users, mode::is_paused()) {
            (0, _) => {}
            (_, true) => self.paused_since = Some(now.clock),
            (_, false) => self.open_since = Some(now),
        }
        mode::set_in_window(self.open_since.is_some());
    }
}

/// Applies a change on the calling thread, then opens or closes the window to match.
fn change(calls: &Calls, apply: impl FnOnce(&Turn, &mut Option<Window>)) {
    contain(|| {
        calls.counters.split_now(Ticks::now(), calls.time_inside());
        if let Some(turn) = Turn::take(Turn::PATIENCE) {
            let mut window = WINDOW.get(&turn);
            apply(&turn, &mut window);
            if let Some(window) = &mut *window {
                window.settle(&turn);
            }
            account::set_open(
                &turn,
                if window.is_some() { mode::is_in_window() } else { !mode::is_paused() },
            );
        }
        calls.timeline.follow_gate();
    });
}

/// An initialisation that took this long has returned. The first one's world counts.
pub fn initialised(calls: &Calls, took: Ticks, world: World) {
    change(calls, |turn, window| {
        let Some(thread) = super::share() else { return };
        let window = window.get_or_insert_with(|| {
            let rank = WorldRank(world.rank.unwrap_or(0));
            timeline::join_job(turn, calls.process, &calls.timeline, rank, world.size.unwrap_or(1));
            mode::set_job_size(world.size.unwrap_or(1));
            account::begin_measured_part(turn, calls.process);
            Window::new(thread, world)
        });
        if window.users == 0 {
            window.init = window.init + took;
            window.finalize = None;
        }
        window.users += 1;
    });
    requests::checkpoint_soon();
}

/// A finalisation is about to be called.
pub fn finalising(calls: &Calls, caller: Caller) {
    contain(|| {
        let now = Ticks::now();
        calls.counters.at_boundary(now, calls.time_inside());
        if calls.timeline.end_burst(caller, now, &calls.counters) {
            calls.timeline.begin_burst(caller, now);
        }
    });
    change(calls, |_, window| {
        if let Some(window) = window {
            window.users = window.users.saturating_sub(1);
            window.finalize = (window.users == 0).then_some(Ticks::ZERO);
        }
    });
}

/// A finalisation that took this long has returned.
pub fn finalised(calls: &Calls, took: Ticks) {
    change(calls, |_, window| {
        if let Some(Window { finalize: Some(finalize), .. }) = window {
            *finalize = took;
        }
    });
    // A launcher may kill the others as soon as one rank exits with an error.
    requests::checkpoint_now();
}

pub fn set_paused(calls: &Calls, paused: bool) {
    if mode::set_paused(paused) {
        change(calls, |_, _| {});
    }
}

/// Fills in the status, and returns the world the first time.
pub(super) fn drain(checkpoint: &mut Checkpoint) -> Option<World> {
    let mut window = WINDOW.get(checkpoint.turn);
    let window = window.as_mut()?;
    let now = window.read(checkpoint.turn);
    let mut totals = window.closed.clone();
    totals.add_span(window.open_since.as_ref().unwrap_or(&now), &now);

    let thread = &window.thread;
    let in_call = thread.time_in_call(now.clock);
    let counts = totals.counts.all.iter().zip(&totals.counts.inside_calls);
    let compute: Vec<u64> = counts.map(|(all, inside)| all.saturating_sub(*inside)).collect();
    // A call that has not returned has not been given its share of the counts.
    let unshared = in_call.filter(|_| window.open_since.is_some()).unwrap_or_default();
    let paused = window.paused + window.paused_since.map_or(Ticks::ZERO, |since| now.clock.since(since));
    checkpoint.status.mpi = Some(MpiStatus {
        init: checkpoint.time(window.init),
        measured: checkpoint.time(totals.clock),
        paused: checkpoint.time(paused),
        finalize: window.finalize.map(|took| checkpoint.time(took.max(in_call.unwrap_or_default()))),
        inside: checkpoint.time(totals.inside.min(totals.clock)),
        in_call: in_call.map(|time| checkpoint.time(time)),
        peer: thread.peer(),
        compute: thread.counters.layout.counts(&compute),
        mixed: checkpoint.time(totals.mixed + unshared),
        last_call: thread.latest().map(|call| checkpoint.stacks.id(&call.stack())),
    });
    window.world.take()
}

pub(super) fn reset(turn: &mut Turn) {
    WINDOW.reset(turn);
}
