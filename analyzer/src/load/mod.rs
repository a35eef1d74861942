//! Reads a profile from disk.
//!
//! - `files` turns chunks into what each `writer` said, with its `stacks`, `calls`, `series` and `heap`, or only a `stretch` of that.
//! - `writers` gathers all files', and makes `programs` of them.
//! - `processes` joins those, and `kills` tells which ran out of memory. `seats` decides which are ranks, and `jobs`
//!   puts those together. `chunks` goes through a file, and [`condense`] writes it anew, smaller.
//! - `recording` says where a writer's `events` lie, which become `lanes` and `ends`. `matching`, `clocks` and `timelines`
//!   join those of a job, whole or in windows. `outline` stands for a trace that is too long to hold.
//! - `gmon`, `matrix`, `otf2` and `paraver` read other tools' files. The last two share what is in `imported`.

mod calls;
mod chunks;
mod clocks;
pub mod condense;
mod ends;
mod events;
mod files;
mod gmon;
mod heap;
mod ids;
mod imported;
mod jobs;
mod kills;
mod lanes;
mod matching;
mod matrix;
pub(crate) mod otf2;
mod outline;
pub(crate) mod paraver;
mod processes;
mod programs;
mod recording;
mod seats;
mod series;
mod stacks;
mod stretch;
#[cfg(test)]
mod tests;
mod timelines;
mod totals;
mod writer;
mod writers;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rankscope_format::directory;
use rankscope_format::records::Symbols;
use rayon::prelude::*;

use crate::base::error::refuse;
use crate::base::{Error, Result, progress};
use crate::model::Profile;
use crate::model::series::Stretch;
use crate::symbols;

/// What to read of an input, and with what.
#[derive(Default, Clone)]
pub struct Request {
    /// The program that wrote a `gmon.out`.
    pub executable: Option<PathBuf>,
    pub stretch: Option<Stretch>,
    pub events: Events,
}

/// How much to read of what happened when. A trace with more calls than are held is gone through in windows.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Events {
    /// Totals need none.
    None,
    #[default]
    ForReport,
    /// For the browser, which zooms in on single calls.
    ForBrowsing,
    /// For what needs every call at once.
    Whole,
    AtMost(u32),
}

impl Events {
    /// A call takes about 60 bytes.
    pub fn most_calls(self) -> u32 {
        match self {
            Events::None => 0,
            Events::ForReport => 2_000_000,
            Events::ForBrowsing => 16_000_000,
            Events::Whole => 200_000_000,
            Events::AtMost(calls) => calls,
        }
    }
}

/// A profile, or other tools' data. Only `gmon.out` files come several at once.
pub fn open_any(paths: &[PathBuf], request: &Request) -> Result<Profile> {
    if request.stretch.is_some() && paths[0].is_file() && !is_profile(&paths[0]) {
        return Err(Error::input(
            &paths[0],
            "is no profile from \"rankscope run\", so --from and --to do not apply to it",
        ));
    }
    let mut profile = Profile { path: paths[0].clone(), ..Profile::default() };
    match (paths.iter().find(|path| !starts_with(path, gmon::MAGIC)), paths) {
        (None, _) => gmon::load(paths, request.executable.as_deref(), &mut profile)?,
        (Some(_), [path]) if !path.is_file() || is_profile(path) => {
            return open_and_name(path, request).map(|(profile, _)| profile);
        }
        (Some(_), [path]) => {
            match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
                "prv" | "gz" => paraver::load(path, &mut profile)?,
                "otf2" => otf2::load(path, request.events, &mut profile)?,
                "matrix" => matrix::load_dense(path, &mut profile)?,
                "csv" | "tsv" | "txt" => matrix::load_csv(path, &mut profile)?,
                _ => {
                    return Err(Error::input(
                        path,
                        "is not a rankscope profile, a gmon.out, or a file that ends in .otf2, .prv, .prv.gz, .matrix or .csv",
                    ));
                }
            }
        }
        (Some(other), _) => {
            return Err(Error::input(other, "is no gmon.out, and only those are read several at once"));
        }
    }
    Ok(profile)
}

fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    path.is_file()
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == magic
}

pub fn open(path: &Path) -> Result<Profile> {
    open_and_name(path, &Request::default()).map(|(profile, _)| profile)
}

/// Also returns the names that the profile lacked and that were found in binaries, for storing.
pub fn open_and_name(path: &Path, request: &Request) -> Result<(Profile, Vec<Symbols>)> {
    crate::base::pool::start();
    let mut profile = Profile { path: path.to_owned(), stretch: request.stretch, ..Profile::default() };
    profile.incomplete = path.join(directory::INCOMPLETE).exists();
    let paths = host_files(path)?;
    profile.began = start_of_run(&paths);
    let writers = writers::read(&paths, request, &mut profile)?;
    if writers.count == 0 {
        let problem = match profile.damage.is_empty() {
            true => "holds no data yet",
            false => "is not a rankscope profile, or is damaged throughout",
        };
        return Err(Error::input(path, problem));
    }
    jobs::assemble(writers, &mut profile, request.events.most_calls())?;
    progress::begin("naming functions", 0);
    let found = symbols::name_addresses(&mut profile);
    Ok((profile, found))
}

fn start_of_run(paths: &[PathBuf]) -> u64 {
    paths.par_iter().filter_map(|path| files::first_start(path)).min().unwrap_or(0)
}

pub fn is_profile(path: &Path) -> bool {
    host_files(path).is_ok()
}

pub fn host_files(path: &Path) -> Result<Vec<PathBuf>> {
    let is_host_file =
        |path: &Path| path.extension() == Some(directory::EXTENSION.as_ref()) && path.is_file();
    let mut files = Vec::new();
    if fs::metadata(path).map_err(Error::reading(path))?.is_dir() {
        for entry in fs::read_dir(path).map_err(Error::reading(path))? {
            files.push(entry.map_err(Error::reading(path))?.path());
        }
    } else {
        files.push(path.to_owned());
    }
    files.retain(|file| is_host_file(file));
    files.sort();
    if files.is_empty() {
        return Err(Error::input(path, "is not a rankscope profile; \"rankscope run -- COMMAND\" makes one"));
    }
    Ok(files)
}

/// The profile in the working directory that was written to last.
pub fn newest() -> Result<PathBuf> {
    let here = Path::new(".");
    let entries = fs::read_dir(here).map_err(Error::reading(here))?.flatten();
    let written = entries
        .map(|entry| PathBuf::from(entry.file_name()))
        .filter(|path| path.is_dir())
        .filter_map(|path| {
            let times =
                host_files(&path).ok()?.into_iter().filter_map(|file| file.metadata().ok()?.modified().ok());
            Some((times.max()?, path))
        });
    match written.max() {
        Some((_, path)) => Ok(path),
        None => refuse!(
            "there is no profile in this directory; name one, or make one with \"rankscope run -- COMMAND\""
        ),
    }
}
