//! The process's resident memory, its peak, and the limit on it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankscope_format::machine::READ_LIMIT;
use rankscope_format::memory::{self, Limit};
use rankscope_format::records::{Record, Resident};

use super::probe::{Checkpoint, Probe};
use super::usage::{self, Scope};
use crate::state::process::{Process, ThreadIndex};
use crate::store::lock::{Turn, TurnCell};
use crate::sys::descriptors::Descriptor;
use crate::sys::file::{self, File};
use crate::sys::limits;

const STATUS_FILE: &str = "/proc/self/status";

/// The peak that `getrusage` gave as the program started, which may be that of the program before `exec`.
static INHERITED_PEAK: AtomicU64 = AtomicU64::new(0);
static STATE: TurnCell<State> = TurnCell::new();

#[derive(Default)]
struct State {
    status_file: Option<Descriptor>,
    /// Until the program passes the inherited peak, only `/proc` tells its own.
    own_peak: Option<u64>,
    has_read_limit: bool,
    /// Until a checkpoint takes it.
    limit: Option<Limit>,
}

impl State {
    fn look(&mut self) -> Option<Resident> {
        let status = match self.status_file.as_ref().and_then(Descriptor::number) {
            Some(number) => file::read_at(number, 0, READ_LIMIT).ok()?,
            None => file::read_start(STATUS_FILE)?,
        };
        // The first line holds the program's name, which may be any bytes.
        let status = str::from_utf8(status.splitn(2, |&byte| byte == b'\n').nth(1)?).ok()?;
        let kibibytes = |name| memory::field(status, name);
        self.own_peak = Some(kibibytes("VmHWM:")? << 10);
        let all = kibibytes("VmRSS:")?;
        let own = kibibytes("RssAnon:").unwrap_or(all);
        Some(Resident { own_kibibytes: own, shared_kibibytes: all.saturating_sub(own) })
    }

    fn read_limit(&mut self) {
        if !std::mem::replace(&mut self.has_read_limit, true) {
            self.limit = memory::limit(file::read_start);
        }
    }
}

pub(crate) struct MemoryProbe;

impl Probe for MemoryProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if thread == ThreadIndex::MAIN {
            let inherited = if process.was_forked { 0 } else { usage::read(Scope::Process).max_rss_bytes };
            INHERITED_PEAK.store(inherited, Relaxed);
        }
    }

    fn keep_files_open(&self, turn: &Turn) {
        let mut state = STATE.get(turn);
        state.read_limit();
        if state.status_file.is_none() {
            state.status_file =
                File::open(STATUS_FILE.as_bytes(), libc::O_RDONLY).ok().and_then(Descriptor::adopt);
        }
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let mut state = STATE.get(checkpoint.turn);
        if checkpoint.is_young() {
            return Vec::new();
        }
        if checkpoint.is_midway() && !limits::has_threads() {
            state.read_limit();
        }
        let records = [state.limit.take().map(Record::MemoryLimit), state.look().map(Record::Resident)];
        records.into_iter().flatten().collect()
    }

    fn add_totals(&self, checkpoint: &mut Checkpoint) {
        if checkpoint.status.usage.max_rss_bytes > INHERITED_PEAK.load(Relaxed) {
            return;
        }
        let mut state = STATE.get(checkpoint.turn);
        if checkpoint.is_young() {
            state.look();
        }
        if let Some(peak) = state.own_peak {
            checkpoint.status.usage.max_rss_bytes = peak;
        }
    }

    fn reset(&self, turn: &mut Turn) {
        STATE.reset(turn);
    }
}
