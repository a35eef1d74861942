//! Where a command's output goes.
//!
//! - `files`: writes files whole or not at all. `leftovers`: clears up if that is interrupted.

mod files;
mod leftovers;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rankscope_analyzer::base::progress;
use rankscope_analyzer::{output, views};

pub use files::{Existing, FileSet, Target, protect};

/// The file that an option names. With no path or `-` there is none, which means standard output.
pub fn named_file(path: Option<&Path>) -> Option<Target> {
    path.filter(|path| *path != Path::new("-")).map(Target::named)
}

/// Runs `write` on the file that the user named, or on standard output with no path or `-`.
pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_target(named_file(path), write)
}

/// Runs `write` on the file, or on standard output with none.
pub fn write_target(
    target: Option<Target>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let Some(target) = target else {
        return files::write_buffered(io::stdout().lock(), write).context("cannot write the output");
    };
    let mut files = FileSet::default();
    files.write(&target, write)?;
    files.put_in_place()
}

pub fn print(text: &str) -> Result<()> {
    write_to(None, |out| out.write_all(text.as_bytes()))
}

/// The terminal's columns, or what `COLUMNS` says, or else as many as most windows have.
pub fn width() -> usize {
    const USUAL: usize = 100;
    const LEAST: usize = 40;
    let of_terminal = io::stdout().is_terminal().then(rankscope_tui::columns).flatten();
    of_terminal.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).unwrap_or(USUAL).max(LEAST)
}

pub fn make_directory(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).with_context(|| format!("cannot make the directory {}", path.display()))
}

/// Shows on a terminal how far `work` has come, once it has taken a while.
pub fn with_progress<T>(step: &'static str, work: impl FnOnce() -> T) -> T {
    progress::begin(step, 0);
    if !io::stderr().is_terminal() {
        return work();
    }
    let started = Instant::now();
    let (alive, ended) = mpsc::channel::<()>();
    let show = move || {
        let mut shown = false;
        while ended.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
            shown |= write!(
                io::stderr(),
                "\rrankscope: {} ({} s)\x1b[K",
                progress::describe(),
                started.elapsed().as_secs()
            )
            .is_ok();
        }
        if shown {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    };
    std::thread::scope(|scope| {
        let _alive = alive;
        // Where no thread can be started, the work goes on unseen.
        let _ = std::thread::Builder::new().spawn_scoped(scope, show);
        work()
    })
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TableFormat {
    Csv,
    Json,
}

impl TableFormat {
    pub fn write(self, table: views::Table, path: Option<&Path>) -> Result<()> {
        write_to(path, |out| self.encode(table, out))
    }

    pub fn encode(self, table: views::Table, out: &mut dyn Write) -> io::Result<()> {
        match self {
            TableFormat::Csv => output::csv(table, out),
            TableFormat::Json => output::json(table, out),
        }
    }
}

/// How many rows `--top` allows. 0 stands for all.
pub fn most_rows(top: usize) -> usize {
    if top == 0 { usize::MAX } else { top }
}
