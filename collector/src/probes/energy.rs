//! The host's energy. One rank on each host reads it, or where that is not known, any process that lives long enough.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rankscope_format::energy::{self, Counter, Meter};
use rankscope_format::launcher;
use rankscope_format::records::{Energy, Record};

use super::counters::event;
use super::probe::{Checkpoint, Probe};
use crate::state::process::{Process, ThreadIndex};
use crate::store::lock::{Turn, TurnCell};
use crate::sys::clock::{self, Nanoseconds};
use crate::sys::descriptors::Descriptor;
use crate::sys::file::{self, File};
use crate::sys::limits;

const LONGEST_COUNT: usize = 64;

/// The meters have yet to be looked for.
static IS_WANTED: AtomicBool = AtomicBool::new(false);
static METERS: TurnCell<Vec<OpenMeter>> = TurnCell::new();

struct OpenMeter {
    meter: Meter,
    descriptor: Descriptor,
    /// The last count, and its time on the monotonic clock.
    last: (u64, Nanoseconds),
}

fn count(counter: &Counter, descriptor: &Descriptor) -> Option<u64> {
    let number = descriptor.number()?;
    match counter {
        Counter::File(_) => energy::count_in(&file::read_at(number, 0, LONGEST_COUNT).ok()?),
        Counter::Event(..) => {
            let mut value = [0];
            event::read(number, &mut value).then_some(value[0])
        }
    }
}

impl OpenMeter {
    fn open(meter: Meter) -> Option<OpenMeter> {
        let file = match &meter.counter {
            Counter::File(path) => File::open(path.as_bytes(), libc::O_RDONLY),
            Counter::Event(code, cpu) => event::open_on_cpu(event::attributes_of(code), *cpu),
        };
        let descriptor = Descriptor::adopt(file.ok()?)?;
        let last = (count(&meter.counter, &descriptor)?, clock::monotonic());
        Some(OpenMeter { meter, descriptor, last })
    }

    fn since_last(&mut self) -> Option<Energy> {
        let now = (count(&self.meter.counter, &self.descriptor)?, clock::monotonic());
        let last = std::mem::replace(&mut self.last, now);
        let time = now.1.since(last.1);
        Some(Energy { time: time.0, microjoules: self.meter.between(last.0, now.0, time)? })
    }
}

fn open_meters(turn: &Turn) {
    if IS_WANTED.swap(false, Relaxed) {
        let open_all = |source: energy::Source| source.meters.into_iter().map(OpenMeter::open).collect();
        *METERS.get(turn) = energy::sources(file::read_start).find_map(open_all).unwrap_or_default();
    }
}

pub(crate) struct EnergyProbe;

impl Probe for EnergyProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if thread == ThreadIndex::MAIN {
            IS_WANTED.store(!process.was_forked && launcher::rank_on_host().unwrap_or(0) == 0, Relaxed);
        }
    }

    fn keep_files_open(&self, turn: &Turn) {
        open_meters(turn);
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let parts: Vec<_> = METERS.get(checkpoint.turn).iter_mut().map(OpenMeter::since_last).collect();
        if checkpoint.is_midway() && !limits::has_threads() {
            open_meters(checkpoint.turn);
        }
        let add = |sum: Option<Energy>, part: Option<Energy>| {
            Some(Energy { microjoules: sum?.microjoules + part?.microjoules, ..part? })
        };
        Vec::from_iter(parts.into_iter().reduce(add).flatten().map(Record::Energy))
    }

    fn reset(&self, turn: &mut Turn) {
        METERS.reset(turn);
    }
}
