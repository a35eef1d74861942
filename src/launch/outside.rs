//! Counts a program that cannot load the collector, with events that it inherits.

use std::io;
use std::time::{Duration, Instant};

use perf_event::{Builder, Counter, Group};
use rankscope_format::records::{self, End, EventState, Exit, GroupCount, Launch, Outcome, Record, Status};
use rankscope_format::settings::{Accounted, EventCode, PerfEvent, Settings};
use rankscope_format::{launcher, machine};

pub struct Outside {
    accounted: Vec<Accounted>,
    /// Each event with its counter on each kind of core, or the `errno` that refused it.
    events: Vec<(String, Result<Vec<Counter>, i32>)>,
}

fn builder<'a>(event: &PerfEvent, code: &EventCode) -> Builder<'a> {
    let mut builder = Builder::new();
    builder.exclude_kernel(!event.kernel).exclude_hv(!event.kernel);
    let attributes = builder.attrs_mut();
    attributes.type_ = code.kind;
    attributes.config = code.config[0];
    attributes.__bindgen_anon_3.config1 = code.config[1];
    attributes.__bindgen_anon_4.config2 = code.config[2];
    builder
}

/// An event that starts counting in a child when that calls `exec`. The error is an `errno`.
pub fn open(event: &PerfEvent) -> Result<Vec<Counter>, i32> {
    let open = |code: &EventCode| {
        let mut builder = builder(event, code);
        builder.inherit(true).enable_on_exec(true);
        builder.build().map_err(|error| error.raw_os_error().unwrap_or(libc::EINVAL))
    };
    event.codes.iter().map(open).collect()
}

/// Whether an event may count all that runs on a CPU.
pub fn may_count_on_cpu(code: &EventCode, cpu: i32) -> bool {
    let event = PerfEvent { name: String::new(), codes: Vec::new(), kernel: true, only_on: None };
    builder(&event, code).any_pid().one_cpu(cpu as usize).build().is_ok()
}

/// Whether these events get onto the counters together. A group that is too large may open and never run.
pub fn runs_together(events: &[&PerfEvent]) -> bool {
    const TRIAL: Duration = Duration::from_millis(20);
    let runs_on = |kind_of_core: usize| -> io::Result<bool> {
        let mut group = Group::new()?;
        let mut members = Vec::new();
        for event in events {
            members.push(
                builder(event, &event.codes[kind_of_core.min(event.codes.len() - 1)])
                    .group(&mut group)
                    .build()?,
            );
        }
        group.enable()?;
        let start = Instant::now();
        while start.elapsed() < TRIAL {
            if group.read()?.time_running() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let kinds_of_core = events.iter().map(|event| event.codes.len()).max().unwrap_or(0);
    events.is_empty() || (0..kinds_of_core).any(|kind| runs_on(kind).unwrap_or(false))
}

impl Outside {
    /// `privileged`: the kernel takes inherited events away from a setuid program.
    pub fn open(settings: &Settings, privileged: bool) -> Outside {
        let events = itertools::Itertools::unique_by(settings.groups.iter().flatten(), |event| &event.name);
        let events =
            events.map(|event| (event.name.clone(), if privileged { Err(libc::EPERM) } else { open(event) }));
        Outside { accounted: settings.accounted.clone(), events: events.collect() }
    }

    /// What the collector would have said of the process, as far as it can be known.
    pub fn records(self, launch: &Launch, outcome: &Outcome) -> [Record; 2] {
        let state = |name: &str, refused| EventState { name: name.into(), refused };
        let mut events = vec![self.accounted.iter().map(|event| state(event.name(), None)).collect()];
        let values = self.accounted.iter().map(|&event| event.of(&outcome.usage)).collect();
        let mut counts = vec![GroupCount { values, ..GroupCount::default() }];
        for (name, counters) in self.events {
            events.push(vec![state(&name, counters.as_ref().err().copied())]);
            let mut sum = GroupCount { values: vec![0], ..GroupCount::default() };
            for reading in
                counters.into_iter().flatten().filter_map(|mut counter| counter.read_count_and_time().ok())
            {
                sum.enabled = sum.enabled.max(reading.time_enabled);
                sum.running += reading.time_running;
                sum.values[0] += reading.count;
            }
            counts.push(sum);
        }
        let process = records::Process {
            host: launch.host.clone(),
            pid: outcome.pid,
            parent: std::process::id(),
            started: launch.started,
            command: launch.command.clone(),
            environment: launcher::kept_environment(),
            launcher_rank: launch.rank,
            events,
            perf_event_paranoid: machine::perf_event_paranoid(machine::read),
            ..records::Process::default()
        };
        let end = if let Exit::Code(code) = outcome.exit { Some(End::Exit(code)) } else { None };
        let status =
            Status { elapsed: outcome.elapsed, usage: outcome.usage, counts, end, ..Status::default() };
        [Record::Process(process), Record::Status(Box::new(status))]
    }
}
