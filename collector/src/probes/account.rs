//! What one thread's time went to, beyond its MPI calls: the raw figures of the ledger.
//!
//! The thread is the one that initialised MPI, and the figures cover the measured part of the run. With no MPI it is
//! the main thread, over its whole life. Other probes add to a thread's [`Tallies`], and the kernel tells the rest.

use std::cell::Cell;

use rankscope_format::machine::READ_LIMIT;
use rankscope_format::records::{self, Record};

use super::probe::{Checkpoint, Interruption, Probe};
use super::usage::{self, Scope};
use crate::state::mode;
use crate::state::process::{Process, ThreadIndex};
use crate::store::lock::{Turn, TurnCell};
use crate::store::roster::{Roster, Shared, Slot};
use crate::store::sum::Sum;
use crate::sys::clock::{self, Nanoseconds, Ticks};
use crate::sys::descriptors::Descriptor;
use crate::sys::file::{self, File};
use crate::sys::syscall;

/// The main thread's time on a core, its time in line for one, and its turns.
const SCHEDULE_FILE: &str = "/proc/self/schedstat";

zeroed_thread_local!(fn slot() -> Slot<Tallies>, "rankscope_account");
static THREADS: Roster<Tallies> = Roster::new();
static BOOK: TurnCell<Option<Book>> = TurnCell::new();
static SCHEDULE: TurnCell<Option<Descriptor>> = TurnCell::new();

/// One thread's running totals, in nanoseconds unless they are ticks. [`records::Account`] says what each is.
#[derive(Default)]
pub struct Tallies {
    pub in_files: Sum<Ticks>,
    pub blocked: Sum,
    pub blocked_in_files: Sum,
    pub sampled: Sum,
    pub sampled_in_calls: Sum,
    pub kernel_explained: Sum,
    pub collector_in_calls: Sum,
    pub collector_elsewhere: Sum,
    pub is_in_file_call: Cell<bool>,
    system: Sum,
    page_faults: Sum,
    preempted: Sum,
    /// It is 0 while the thread runs.
    final_cpu: Sum,
    thread_id: i32,
    last_look: Cell<Option<Look>>,
}

/// What a thread saw when it last asked the kernel about itself.
#[derive(Clone, Copy)]
struct Look {
    off_cpu: Nanoseconds,
    sleeps: u64,
}

impl Tallies {
    /// Only the thread itself can ask for these figures.
    fn refresh(&self) {
        let usage = usage::read(Scope::Thread);
        let off_cpu = clock::monotonic().since(clock::thread_cpu_time());
        self.system.set(usage.system);
        self.page_faults.set(usage.minor_faults + usage.major_faults);
        let now = Look { off_cpu, sleeps: usage.voluntary_switches };
        // The kernel's own figure misses the time that a hypervisor takes.
        if let Some(last) = self.last_look.replace(Some(now)).filter(|last| last.sleeps == now.sleeps) {
            self.preempted.add(now.off_cpu.since(last.off_cpu).0);
        }
    }
}

/// The calling thread's, if it is measured.
#[inline]
pub fn of_this_thread() -> Option<&'static Tallies> {
    slot().get().map(|member| &**member)
}

/// The account is the sum of the differences between readings, over the spans in which it was open.
struct Book {
    process: &'static Process,
    thread: Shared<Tallies>,
    /// When the measured part began, on the monotonic clock.
    mpi_started: Option<Nanoseconds>,
    open_since: Option<Opening>,
    closed: records::Account,
}

enum Opening {
    Birth,
    At(records::Account),
}

fn time_in_line(turn: &Turn) -> Option<u64> {
    let text = match SCHEDULE.get(turn).as_ref().and_then(Descriptor::number) {
        Some(number) => file::read_at(number, 0, READ_LIMIT).ok()?,
        None => file::read_start(SCHEDULE_FILE)?,
    };
    let mut fields = str::from_utf8(&text).ok()?.split(' ');
    // A kernel that keeps no such figures gives zeros.
    fields.next().filter(|&on_core| on_core != "0")?;
    fields.next()?.parse().ok()
}

impl Book {
    fn read(&self, turn: &Turn) -> records::Account {
        let thread = &self.thread;
        if slot().get().is_some_and(|own| own.thread == thread.thread) {
            thread.refresh();
        }
        let cpu = match thread.final_cpu.get() {
            0 => clock::read(clock::cpu_clock_of(thread.thread_id)).0,
            cpu => cpu,
        };
        records::Account {
            start_up: 0,
            paused: 0,
            wall: clock::monotonic().since(self.process.birth().moment).0,
            cpu,
            system: thread.system.get(),
            page_faults: thread.page_faults.get(),
            in_line: if thread.thread == ThreadIndex::MAIN { time_in_line(turn).unwrap_or(0) } else { 0 },
            preempted: thread.preempted.get(),
            in_files: self.process.origin.scale().nanoseconds(thread.in_files.get()).0,
            blocked: thread.blocked.get(),
            blocked_in_files: thread.blocked_in_files.get(),
            sampled: thread.sampled.get(),
            sampled_in_calls: thread.sampled_in_calls.get(),
            kernel_explained: thread.kernel_explained.get(),
            collector_in_calls: thread.collector_in_calls.get(),
            collector_elsewhere: thread.collector_elsewhere.get(),
        }
    }

    fn total(&self, now: records::Account) -> records::Account {
        let open = match self.open_since {
            None => records::Account::default(),
            Some(Opening::Birth) => now,
            Some(Opening::At(since)) => now.combined(since, u64::saturating_sub),
        };
        self.closed.combined(open, u64::saturating_add)
    }
}

/// The calling thread has initialised MPI for the first time, so the account starts afresh, and is that thread's.
pub(super) fn begin_measured_part(turn: &Turn, process: &'static Process) {
    *BOOK.get(turn) = slot().share().map(|thread| Book {
        process,
        thread,
        mpi_started: Some(clock::monotonic()),
        open_since: None,
        closed: records::Account::default(),
    });
}

pub(super) fn set_open(turn: &Turn, is_open: bool) {
    if let Some(book) = BOOK.get(turn).as_mut() {
        let now = book.read(turn);
        book.closed = book.total(now);
        book.open_since = is_open.then_some(Opening::At(now));
    }
}

pub(crate) struct AccountProbe;

impl Probe for AccountProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        THREADS.join(slot(), thread, Tallies { thread_id: syscall::thread_id(), ..Tallies::default() });
        if thread == ThreadIndex::MAIN
            && let Some((turn, thread)) = Turn::take(Turn::PATIENCE).zip(slot().share())
        {
            let open_since = (!mode::is_paused()).then_some(Opening::Birth);
            let closed = records::Account::default();
            *BOOK.get(&turn) = Some(Book { process, thread, mpi_started: None, open_since, closed });
        }
    }

    fn end_thread(&self) {
        if let Some(tallies) = of_this_thread() {
            tallies.final_cpu.set(clock::thread_cpu_time().0);
        }
        slot().leave();
    }

    fn interrupted(&self, _: &Interruption) {
        if let Some(tallies) = of_this_thread() {
            tallies.refresh();
        }
    }

    fn keep_files_open(&self, turn: &Turn) {
        let mut schedule = SCHEDULE.get(turn);
        if schedule.is_none() {
            *schedule = File::open(SCHEDULE_FILE.as_bytes(), libc::O_RDONLY).ok().and_then(Descriptor::adopt);
        }
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let turn = checkpoint.turn;
        THREADS.drain(turn, |_, _| {});
        let book = BOOK.get(turn);
        let Some(book) = book.as_ref() else { return Vec::new() };
        if book.mpi_started.is_none() && checkpoint.is_young() {
            return Vec::new();
        }
        let now = book.read(turn);
        let mut account = book.total(now);
        match book.mpi_started {
            Some(started) => account.start_up = started.since(book.process.birth().moment).0,
            None => account.paused = now.wall.saturating_sub(account.wall),
        }
        vec![Record::Account(Box::new(account))]
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
        BOOK.reset(turn);
        SCHEDULE.reset(turn);
    }
}
