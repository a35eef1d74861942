//! The kernel's totals for the whole process: its times, faults and peak memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankscope_format::machine::READ_LIMIT;
use rankscope_format::records::Usage;

use super::probe::{Checkpoint, Probe};
use crate::stacks::image;
use crate::state::process::{Process, ThreadIndex};
use crate::store::lock::{Turn, TurnCell};
use crate::sys::clock::{self, Nanoseconds};
use crate::sys::descriptors::Descriptor;
use crate::sys::file::{self, File};
use crate::sys::syscall;

const STATUS_FILE: &str = "/proc/self/status";

#[derive(Clone, Copy)]
pub enum Scope {
    Thread,
    Process,
}

pub fn read(scope: Scope) -> Usage {
    let who = match scope {
        Scope::Thread => libc::RUSAGE_THREAD,
        Scope::Process => libc::RUSAGE_SELF,
    };
    // SAFETY: zeros are a valid `rusage`, which the kernel fills.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        let _ = syscall!(SYS_getrusage, who, &raw mut usage);
        Usage::from(&usage)
    }
}

/// The peak that `getrusage` gave as the program started, which may be that of the program before `exec`.
static INHERITED_PEAK: AtomicU64 = AtomicU64::new(0);
/// When the main thread ended, on the monotonic clock, and its CPU time. Both are 0 while it runs.
static MAIN_ENDED_AT: AtomicU64 = AtomicU64::new(0);
static MAIN_CPU_TIME: AtomicU64 = AtomicU64::new(0);
static PEAK: TurnCell<Peak> = TurnCell::new();

/// Until the program passes the inherited peak, only `/proc` tells its own.
#[derive(Default)]
struct Peak {
    status_file: Option<Descriptor>,
    latest: Option<u64>,
}

impl Peak {
    fn bytes(&mut self, usage: &Usage) -> u64 {
        if usage.max_rss_bytes > INHERITED_PEAK.load(Relaxed) {
            self.status_file = None;
            return usage.max_rss_bytes;
        }
        let status = match self.status_file.as_ref().and_then(Descriptor::number) {
            Some(number) => file::read_at(number, 0, READ_LIMIT).ok(),
            None => file::read_start(STATUS_FILE),
        };
        self.latest = status.as_deref().and_then(peak_in).or(self.latest);
        self.latest.unwrap_or(usage.max_rss_bytes)
    }
}

fn peak_in(status: &[u8]) -> Option<u64> {
    let line = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"VmHWM:"))?;
    let kibibytes: u64 = str::from_utf8(line.strip_suffix(b"kB")?.trim_ascii()).ok()?.parse().ok()?;
    Some(kibibytes << 10)
}

pub struct UsageProbe;

impl Probe for UsageProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if thread == ThreadIndex::MAIN {
            let inherited = if process.was_forked { 0 } else { read(Scope::Process).max_rss_bytes };
            INHERITED_PEAK.store(inherited, Relaxed);
        }
    }

    fn end_thread(&self) {
        if syscall::thread_id() as u32 == syscall::process_id() {
            MAIN_CPU_TIME.store(clock::thread_cpu_time().0, Relaxed);
            MAIN_ENDED_AT.store(clock::monotonic().0, Relaxed);
        }
    }

    fn keep_files_open(&self, turn: &Turn) {
        let mut peak = PEAK.get(turn);
        if peak.status_file.is_none() && read(Scope::Process).max_rss_bytes <= INHERITED_PEAK.load(Relaxed) {
            peak.status_file =
                File::open(STATUS_FILE.as_bytes(), libc::O_RDONLY).ok().and_then(Descriptor::adopt);
        }
    }

    fn add_totals(&self, checkpoint: &mut Checkpoint) {
        let status = &mut checkpoint.status;
        status.usage = read(Scope::Process);
        status.usage.max_rss_bytes = PEAK.get(checkpoint.turn).bytes(&status.usage);
        status.gpu = image::has_gpu_runtime();

        let born = checkpoint.process.birth().moment;
        status.main_cpu = clock::read(clock::cpu_clock_of(checkpoint.process.pid as i32)).0;
        status.elapsed = clock::monotonic().since(born).0;
        status.main_elapsed = status.elapsed;
        if let ended_at @ 1.. = MAIN_ENDED_AT.load(Relaxed) {
            status.main_elapsed = Nanoseconds(ended_at).since(born).0;
            status.main_cpu = MAIN_CPU_TIME.load(Relaxed);
        }
    }

    fn reset(&self, turn: &mut Turn) {
        MAIN_ENDED_AT.store(0, Relaxed);
        PEAK.reset(turn);
    }
}
