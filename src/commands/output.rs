//! Where a command's output goes.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rankscope_analyzer::{export, load, progress, tables};

static INPUTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Keeps these files from being written over.
pub fn protect<'a>(paths: impl Iterator<Item = &'a PathBuf>) {
    INPUTS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .extend(paths.filter_map(|path| path.canonicalize().ok()));
}

fn is_input(path: &Path) -> bool {
    path.canonicalize()
        .is_ok_and(|path| INPUTS.lock().unwrap_or_else(PoisonError::into_inner).contains(&path))
}

/// Runs `write` on the file, or on standard output with no path or `-`.
pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        write(&mut out).and_then(|()| out.flush())
    };
    match path.filter(|path| *path != Path::new("-")) {
        None => buffered(&mut io::stdout().lock()).context("cannot write the output"),
        Some(path) if path.is_file() && load::is_profile(path) => {
            bail!("{} is part of a profile; choose another name", path.display())
        }
        Some(path) if is_input(path) => bail!("{} is being read; choose another name", path.display()),
        Some(path) => File::create(path)
            .and_then(|mut file| buffered(&mut file))
            .with_context(|| format!("cannot write {}", path.display())),
    }
}

pub fn print(text: &str) -> Result<()> {
    write_to(None, |out| out.write_all(text.as_bytes()))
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
    let (started, (alive, ended)) = (Instant::now(), mpsc::channel::<()>());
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
        scope.spawn(show);
        work()
    })
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TableFormat {
    Csv,
    Json,
}

impl TableFormat {
    pub fn write(self, table: tables::Table, path: Option<&Path>) -> Result<()> {
        write_to(path, |out| match self {
            TableFormat::Csv => export::csv(table, out),
            TableFormat::Json => export::json(table, out),
        })
    }
}
