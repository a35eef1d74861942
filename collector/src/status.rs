//! Who this process is and how it stands, as the kernel tells it.

use std::sync::OnceLock;

use rankscope_format::launcher;
use rankscope_format::records::{self, End, Status};

use crate::clock::{self, Scale};
use crate::counters::{self, Scope};
use crate::process::Process;
use crate::recorder::Recorder;
use crate::{modules, problems};

/// Taken at the start, on the program's thread: the environment is not safe to read from another.
pub struct Identity {
    pub pid: u32,
    pub host: String,
    parent: u32,
    command: Vec<String>,
    environment: Vec<(String, String)>,
    pub launcher_rank: Option<u32>,
    main_clock: libc::clockid_t,
    /// On the boot clock, the latest that the process can have started, given the CPU time it has used.
    started_by: u64,
    /// On the monotonic clock.
    started: OnceLock<u64>,
    stderr: Option<(u64, u64)>,
}

#[derive(Default)]
pub enum MainThread {
    #[default]
    Running,
    Ended {
        at: u64,
        cpu: u64,
    },
}

impl Identity {
    pub fn of_this_process() -> Identity {
        let mut main_clock = 0;
        // SAFETY: `main_clock` is a valid place for the result.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut main_clock) };
        Identity {
            started_by: clock::read(libc::CLOCK_BOOTTIME).saturating_sub(clock::read(main_clock)),
            pid: std::process::id(),
            host: launcher::host_name(),
            parent: std::os::unix::process::parent_id(),
            command: command(),
            environment: launcher::kept_environment(),
            launcher_rank: launcher::seat().map(|seat| seat.rank),
            main_clock,
            started: OnceLock::new(),
            stderr: stderr_file(),
        }
    }

    /// The kernel knows the start only to a tick of 10 ms, and the CPU time used places it within that.
    fn started(&self) -> u64 {
        *self.started.get_or_init(|| {
            // SAFETY: the call has no preconditions.
            let tick = 1_000_000_000 / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as u64;
            let by_kernel = birth().map(|birth| (birth + 1) * tick);
            let started = by_kernel.map_or(self.started_by, |latest| latest.min(self.started_by));
            let age = clock::read(libc::CLOCK_BOOTTIME).saturating_sub(started);
            clock::read(libc::CLOCK_MONOTONIC).saturating_sub(age)
        })
    }

    /// Writes nothing if the program has since put a file of its own at descriptor 2.
    /// May run in a signal handler.
    pub fn write_to_stderr<const N: usize>(&self, parts: [&str; N]) {
        if self.stderr.is_some() && stderr_file() == self.stderr {
            let parts = parts.map(|part| libc::iovec { iov_base: part.as_ptr() as _, iov_len: part.len() });
            // SAFETY: each part is a valid buffer.
            unsafe { libc::writev(libc::STDERR_FILENO, parts.as_ptr(), N as i32) };
        }
    }
}

fn stderr_file() -> Option<(u64, u64)> {
    // SAFETY: zeros are a valid `stat`, which the kernel fills.
    unsafe {
        let mut file: libc::stat = std::mem::zeroed();
        (libc::fstat(libc::STDERR_FILENO, &mut file) == 0).then_some((file.st_dev, file.st_ino))
    }
}

fn command() -> Vec<String> {
    let bytes = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

fn birth() -> Option<u64> {
    launcher::stat_field("self", 22)
}

fn status_field(process: &str, name: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

pub fn describe(process: &Process) -> records::Process {
    let identity = &process.identity;
    let started = identity.started();
    let age = clock::read(libc::CLOCK_MONOTONIC) - started;
    records::Process {
        host: identity.host.clone(),
        pid: identity.pid,
        parent: identity.parent,
        birth: birth().unwrap_or_default(),
        started: clock::read(libc::CLOCK_REALTIME).saturating_sub(age),
        command: identity.command.clone(),
        environment: identity.environment.clone(),
        launcher_rank: identity.launcher_rank,
        cpus: status_field("self", "Cpus_allowed_list:").unwrap_or_default(),
        sample_rate: process.settings.sample_rate,
        sample_on: process.settings.sample_on.as_ref().map(|event| event.name.clone()),
        events: process.layout.events(),
        perf_event_paranoid: rankscope_format::settings::perf_event_paranoid(),
    }
}

pub fn current(process: &Process, recorder: &mut Recorder, scale: Scale, end: Option<End>) -> Status {
    let identity = &process.identity;
    let started = identity.started();
    let mut usage = counters::usage(Scope::Process);
    // `getrusage` would give the parent's peak if that was higher at the `fork`.
    let peak =
        status_field("thread-self", "VmHWM:").and_then(|peak| peak.strip_suffix(" kB")?.parse::<u64>().ok());
    usage.max_rss_bytes = peak.map_or(usage.max_rss_bytes, |kibibytes| kibibytes << 10);
    let counts = recorder.counts(process);
    let mpi = crate::window::status(process, recorder, &counts, scale);
    let unfinished: Vec<_> = recorder.threads().flat_map(|thread| thread.unfinished_constructs()).collect();
    let constructs = unfinished
        .into_iter()
        .map(|(label, amounts)| label.record(recorder.stack_id(&[label.site], process), amounts, scale))
        .collect();
    let running = (clock::read(identity.main_clock), clock::read(libc::CLOCK_MONOTONIC));
    let (main_cpu, main_end) =
        if let MainThread::Ended { at, cpu } = recorder.main { (cpu, at) } else { running };
    Status {
        elapsed: running.1 - started,
        usage,
        main_elapsed: main_end.saturating_sub(started),
        main_cpu,
        counts: process.layout.counts(&counts),
        mpi,
        constructs,
        gpu: modules::gpu_runtime_loaded(),
        problems: problems::counts(),
        end,
    }
}
