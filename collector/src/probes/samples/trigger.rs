//! What makes the kernel interrupt a thread as it runs. Nothing here fires in a system call, so none is interrupted.
//! On kernels whose CPU timers would, a perf event that counts only in user mode takes their place.

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use rankscope_format::settings::{EventCode, PerfEvent, Settings};

use crate::probes::counters::event::{self, Command};
use crate::state::problems::{self, Problem};
use crate::sys::clock::{self, Nanoseconds};
use crate::sys::descriptors::Descriptor;
use crate::sys::signals::INTERRUPT;
use crate::sys::timer::Timer;
use crate::sys::{kernel, limits, syscall};

/// A timer that is due as it is set fires at once, in the collector's own code.
const SOONEST: Nanoseconds = Nanoseconds(50_000);
/// Checkpoints are made in interruptions, so a thread that is not sampled on CPU time still gets this many.
const HEARTBEAT: Nanoseconds = Nanoseconds(250_000_000);
/// An event stops after sending this many signals that the thread has not taken. If the kernel's queue of signals
/// were to fill, it would send `SIGIO` instead, which kills.
const MOST_UNANSWERED: u32 = 16;
const AMPLE_QUEUE: u64 = 1024;

/// What a sample is taken on.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// The thread's CPU time, user and system. The timer expires only on the kernel's tick.
    Timer,
    /// A user-only perf event on CPU time, for rates above the tick and for older kernels.
    /// Each signal stands for one period.
    Clock,
    /// The event that the user chose, on each kind of core. A signal stands for its count since the last.
    Event,
    /// No samples are taken.
    Nothing,
}

pub struct Trigger {
    pub basis: Basis,
    /// Of CPU time.
    pub period: Nanoseconds,
    timer: Option<Timer>,
    events: Vec<Descriptor>,
}

impl Trigger {
    /// One for the calling thread, which does nothing until it is started.
    pub fn new(settings: &Settings) -> Trigger {
        let Some(period) = Nanoseconds::SECOND.0.checked_div(settings.sample_rate.into()).map(Nanoseconds)
        else {
            return Trigger::heartbeat();
        };
        if let Some(event) = &settings.sample_on {
            let Some(events) = open_chosen(event, settings.sample_rate) else {
                problems::note(Problem::EventNotSampled);
                return Trigger::heartbeat();
            };
            return Trigger { basis: Basis::Event, period: HEARTBEAT, timer: Timer::create(), events };
        }
        let has_timers = kernel::has_safe_cpu_timers();
        if period < clock::kernel_tick() || !has_timers {
            if let Some(event) = open_clock(period) {
                return Trigger { basis: Basis::Clock, period, timer: None, events: vec![event] };
            }
            problems::note(if has_timers { Problem::RateLimited } else { Problem::NoSafeTimer });
        }
        let timer = Timer::create();
        if timer.is_none() && has_timers {
            problems::note(Problem::ThreadNotSampled);
        }
        Trigger { basis: Basis::Timer, period, timer, events: Vec::new() }
    }

    fn heartbeat() -> Trigger {
        let timer = Timer::create();
        let events = if timer.is_none() { Vec::from_iter(open_clock(HEARTBEAT)) } else { Vec::new() };
        Trigger { basis: Basis::Nothing, period: HEARTBEAT, timer, events }
    }

    /// Starts with `elapsed` of its first period gone. Any thread may call this and `stop`.
    pub fn start(&self, elapsed: Nanoseconds) {
        if let Some(timer) = self.timer {
            timer.set(self.period.since(elapsed).max(SOONEST), self.period);
        }
        self.control(Command::EnableGroup);
    }

    pub fn stop(&self) {
        if let Some(timer) = self.timer {
            timer.set(Nanoseconds::ZERO, Nanoseconds::ZERO);
        }
        self.control(Command::Disable);
    }

    fn control(&self, command: Command) {
        for number in self.events.iter().filter_map(Descriptor::number) {
            event::control(number, command);
        }
    }

    /// The thread has taken a signal from the event at this descriptor.
    pub fn answer(&self, descriptor: i32) {
        if self.events.iter().any(|event| event.number() == Some(descriptor)) {
            event::control(descriptor, Command::AllowOverflows(1));
        }
    }

    pub fn event_count(&self) -> u64 {
        let read = |number: i32| {
            let mut count = [0];
            event::read(number, &mut count);
            count[0]
        };
        self.events.iter().filter_map(Descriptor::number).map(read).sum()
    }

    pub fn close(&self) {
        if let Some(timer) = self.timer {
            timer.delete();
        }
        for event in &self.events {
            event.close();
        }
    }
}

fn open_clock(period: Nanoseconds) -> Option<Descriptor> {
    let config = perf::PERF_COUNT_SW_TASK_CLOCK.into();
    let mut attributes = perf_event_attr { type_: perf::PERF_TYPE_SOFTWARE, config, ..Default::default() };
    attributes.__bindgen_anon_1.sample_period = period.0;
    open_signalling(attributes)
}

fn open_chosen(chosen: &PerfEvent, rate: u32) -> Option<Vec<Descriptor>> {
    /// Faults come in bursts, which a period that the kernel adapts would chase. A prime keeps
    /// out of step with loops.
    const SOFTWARE_PERIOD: u64 = 101;
    let open = |code: &EventCode| {
        let adapts = code.kind != perf::PERF_TYPE_SOFTWARE;
        let mut attributes = event::attributes_of(code);
        attributes.set_freq(adapts.into());
        attributes.__bindgen_anon_1.sample_period = if adapts { rate.into() } else { SOFTWARE_PERIOD };
        open_signalling(attributes)
    };
    if event::suits_this_cpu(chosen) { chosen.codes.iter().map(open).collect() } else { None }
}

/// An event that interrupts the calling thread at each overflow.
fn open_signalling(mut attributes: perf_event_attr) -> Option<Descriptor> {
    const F_SETSIG: i32 = 10;
    const F_SETOWN_EX: i32 = 15;
    const F_OWNER_TID: i32 = 0;
    if limits::get(libc::RLIMIT_SIGPENDING).rlim_cur < AMPLE_QUEUE {
        return None;
    }
    attributes.set_disabled(1);
    let descriptor = Descriptor::adopt(event::open(attributes, false, None).ok()?)?;
    let number = descriptor.number()?;
    let owner = [F_OWNER_TID, syscall::thread_id()];
    // SAFETY: the descriptor is ours, and the array has the layout of `struct f_owner_ex`.
    unsafe {
        syscall!(SYS_fcntl, number, F_SETOWN_EX, owner.as_ptr()).ok()?;
        syscall!(SYS_fcntl, number, F_SETSIG, INTERRUPT).ok()?;
        syscall!(SYS_fcntl, number, libc::F_SETFL, libc::O_ASYNC).ok()?;
    }
    event::control(number, Command::AllowOverflows(MOST_UNANSWERED));
    Some(descriptor)
}
