use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use rankscope_analyzer::advice::health;
use rankscope_analyzer::base::text;
use rankscope_analyzer::{Options, Profile, Scope, output};

use rankscope_format::machine;
use rankscope_format::settings::USUAL_SAMPLE_RATE;
use rankscope_format::settings::{PerfEvent, Settings};

use super::output::with_progress;
use super::tracing::{Tracing, traceback_depth};
use crate::events::{self, Choice};
use crate::launch::{self, Form, Library, Program, Recording, outside};

/// How long rank 0 waits for the other ranks to end, so that its summary covers them.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(3);

/// Run a command and profile it
///
/// Both "rankscope run -- mpirun -np 4 app" and "mpirun -np 4 rankscope run -o DIR -- app" work.
/// The command's input, output and exit status are left alone, and a summary goes to standard error.
#[derive(clap::Args)]
pub struct Run {
    /// The directory for the profile, which must be new or empty [default: a new name here]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Stack samples per second of each thread's CPU time; 0 takes none
    #[arg(long, value_name = "HZ", default_value_t = USUAL_SAMPLE_RATE, value_parser = clap::value_parser!(u32).range(..=10_000))]
    rate: u32,
    /// Take samples on this event, such as cache-misses or page-faults, instead of CPU time
    #[arg(long, value_name = "EVENT")]
    sample_on: Option<String>,
    #[command(flatten)]
    events: Choice,
    /// Sample allocations, to see which call paths hold memory
    #[arg(long)]
    heap: bool,

    /// Record this many callers of each MPI call, for programs with their own layer over MPI [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    mpi_depth: Option<u32>,
    /// Measure no MPI calls or stacks until the program calls MPI_Pcontrol(1)
    #[arg(long)]
    paused: bool,
    /// Keep the Python interpreter's own functions in stacks, beside those that it runs
    #[arg(long)]
    interpreter_frames: bool,
    /// Make no regions of what the program marks for NVTX, Kokkos, ITT, PETSc or LIKWID
    #[arg(long)]
    no_annotations: bool,
    /// Keep the whole command lines of child processes, which may hold passwords
    #[arg(long)]
    arguments: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    tracing: Tracing,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let events = self.events.resolve()?;
        let program = Program::find(self.command)?;
        let form = Form::detect();
        let sample_on =
            self.sample_on.as_deref().map(|name| sampled_event(name, &form)).transpose()?.flatten();
        let settings = Settings {
            sample_rate: self.rate,
            sample_on,
            mpi_depth: self.mpi_depth.map_or_else(traceback_depth, Ok)?,
            trace: self.tracing.settings()?,
            heap: self.heap,
            paused: self.paused,
            interpreter_frames: self.interpreter_frames,
            annotations: !self.no_annotations,
            all_arguments: self.arguments,
            ..events.settings()
        };
        let record = |library: Library| {
            Recording::claim(self.output.as_deref(), &program, &form)?.run(
                &program,
                &library,
                settings,
                events.formulas,
            )
        };
        let ended = match launch::library().and_then(record) {
            Ok(ended) => ended,
            Err(error) => return launch::despite(error, &program, &form),
        };

        let leads = form.rank().is_none_or(|rank| rank == 0);
        let profile = with_progress("reading", || ended.store_names());
        if leads {
            let profile = profile.map_or_else(|| ended.whole_job(&form, WAIT_FOR_OTHERS), Ok);
            ended.store_names_from_container();
            if let Err(error) = profile.and_then(|profile| summarise(&profile, ended.directory())) {
                crate::say(format_args!("{error:#}"));
            }
        }
        Ok(launch::exit_like(ended.exit))
    }
}

/// `None` stands for CPU time. Ranks cannot agree on what their kernels refuse, so only one command falls back then.
fn sampled_event(name: &str, form: &Form) -> Result<Option<PerfEvent>> {
    let Some(event) = events::to_sample_on(name)? else { return Ok(None) };
    let cause = if event.kernel {
        "it counts in the kernel, where a sample would interrupt the program's system calls".into()
    } else if let (Form::Whole, Err(errno)) = (form, outside::open(&event)) {
        health::refusal(errno, false, machine::perf_event_paranoid(machine::read)).to_string()
    } else {
        return Ok(Some(event));
    };
    if form.rank().is_none_or(|rank| rank == 0) {
        crate::say(format_args!("cannot sample on {} ({cause}), so samples are of CPU time", event.name));
    }
    Ok(None)
}

fn summarise(profile: &Profile, directory: &Path) -> Result<()> {
    let name = directory.to_string_lossy();
    let next = text::command(&[
        "rankscope",
        "report",
        &if name.starts_with('-') { format!("./{name}") } else { name.into() },
    ]);
    let summary = output::summary(&Scope::new(profile, Options::default())?, &next);
    let _ = std::io::stderr().write_all(summary.as_bytes());
    Ok(())
}
