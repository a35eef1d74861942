use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use rankscope_analyzer::analysis::overview;
use rankscope_analyzer::base::{pool, text};
use rankscope_analyzer::output::report::{self, Style};
use rankscope_analyzer::{Options, Scope, output, views};

use super::output::{named_file, write_to};
use crate::events::Choice;
use crate::launch::{self, Ended, Form, Program, Recording, cache};

/// In the per-rank form, rank 0 waits this long for ranks that are still running.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(600);
/// The data of a killed `stat` is cleared away after this long.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_REGIONS: usize = 32;
const PREFIX: &str = "stat-";

/// Run a command and print its time, resource usage, counters and metrics
///
/// They are summed over threads, children and ranks, and go to standard error. No profile is kept.
#[derive(clap::Args)]
pub struct Stat {
    #[command(flatten)]
    events: Choice,
    /// Show each rank too
    #[arg(long)]
    per_rank: bool,
    /// Also write the figures, for the whole job and for each rank, to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Stat {
    pub fn execute(self) -> Result<ExitCode> {
        let events = self.events.resolve()?;
        let program = Program::find(self.command.clone())?;
        let form = Form::detect();
        let leads = form.rank().is_none_or(|rank| rank == 0);
        // A path that cannot be written should fail before the run, not after it.
        if leads && let Some(csv) = named_file(self.csv.as_deref()) {
            csv.rehearse()?;
        }
        let library = launch::library()?;
        let directory = scratch_directory(&form)?;
        let ended = Recording::claim(Some(&directory), &program, &form)
            .and_then(|recording| recording.run(&program, &library, events.settings(), events.formulas));
        if leads {
            if let Ok(Err(error)) = ended.as_ref().map(|ended| self.show(ended, &form)) {
                crate::say(format_args!("{error:#}"));
            }
            let _ = fs::remove_dir_all(&directory);
        }
        Ok(launch::exit_like(ended?.exit))
    }

    fn show(&self, ended: &Ended, form: &Form) -> Result<()> {
        pool::start();
        let profile = ended.whole_job(form, WAIT_FOR_OTHERS)?;
        let scope = Scope::new(&profile, Options::default())?;
        let overview = overview::overview(&scope);
        let mut out = format!("rankscope: {}\n", text::plain(&overview.command));
        for (label, fact) in
            overview.facts.iter().filter(|(label, _)| ["Ran", "Ended", "MPI"].contains(label))
        {
            out += &format!("  {label:10}{}\n", text::plain(fact));
        }
        let figures = [&views::counters::USAGE, &views::counters::COUNTERS, &views::regions::REGIONS];
        let sections = |scope: &Scope| report::sections_with_data(scope, &figures, Style::top(MOST_REGIONS));
        out += &format!("\n{}", sections(&scope));
        for &rank in scope.ranks.iter().filter(|rank| self.per_rank && rank.run.is_some()) {
            out +=
                &format!("\n--- rank {} ---\n\n{}", scope.label(rank), sections(&scope.with_ranks(&[rank])));
        }
        out +=
            &format!("\n{}", report::sections_with_data(&scope, &[&views::findings::HEALTH], Style::top(0)));
        let _ = writeln!(std::io::stderr(), "{}", out.trim_end());
        let table = views::counters::stat(&scope);
        self.csv.as_deref().map_or(Ok(()), |path| write_to(Some(path), |out| output::csv(table, out)))
    }
}

/// Where the ranks leave their counts. It is in the cache, which other hosts usually see.
fn scratch_directory(form: &Form) -> Result<PathBuf> {
    let key = match form {
        Form::Whole => None,
        Form::PerRank { key: Some(key), .. } => Some(cache::fingerprint(key.as_bytes())),
        Form::PerRank { key: None, .. } => {
            bail!("this launcher gives its ranks no job key; put \"rankscope stat --\" before the launcher")
        }
    };
    cache::with_directory("keep the counts", |cache| {
        if form.rank().is_none_or(|rank| rank == 0) {
            remove_abandoned(cache);
        }
        let Some(key) = &key else {
            return Ok(tempfile::Builder::new().prefix(PREFIX).tempdir_in(cache)?.keep());
        };
        let directory = cache.join(format!("{PREFIX}{key}"));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory).map(|()| directory)
    })
}

fn remove_abandoned(cache: &Path) {
    let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
    let is_old = |entry: &fs::DirEntry| {
        entry
            .metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED))
    };
    for entry in entries(cache).filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        if is_old(&entry) && entries(&entry.path()).all(|file| is_old(&file)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
