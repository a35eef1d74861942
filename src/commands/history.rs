use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rankscope_analyzer::advice::history::Run;
use rankscope_analyzer::advice::history::digest::{Digest, digest};
use rankscope_analyzer::base::{pool, progress, text};
use rankscope_analyzer::model::State;
use rankscope_analyzer::output::Grid;
use rankscope_analyzer::{Options, Scope, load, views};
use serde::{Deserialize, Serialize};

use super::output::{self, TableFormat, with_progress};
use crate::launch::cache;

/// Profiles are looked for so many folders down.
const DEEPEST: usize = 6;

/// Show the runs in some folders, which became slower, and where core-hours were lost
#[derive(clap::Args)]
pub struct History {
    /// Folders to look for profiles in, and below [default: this one]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Only this table [default: all, or as CSV or JSON, runs]
    #[arg(long, value_enum, ignore_case = true)]
    table: Option<Which>,
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<TableFormat>,
    /// The most rows in each table of text; 0 prints all
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Which {
    Runs,
    Trends,
    Losses,
}

impl Which {
    fn table(self, runs: &[Run]) -> views::Table<'_> {
        match self {
            Which::Runs => views::history::runs(runs),
            Which::Trends => views::history::trends(runs),
            Which::Losses => views::history::losses(runs),
        }
    }

    fn title(self) -> &'static str {
        match self {
            Which::Runs => "Runs",
            Which::Trends => "Programs",
            Which::Losses => "Core-hours lost",
        }
    }
}

/// The bytes of some files, and the latest moment at which one of them changed.
type Stamp = (u64, (i64, i64));

/// What was read of one folder's profiles, by their paths below it. Another build of rankscope may make other digests.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    build: Stamp,
    digests: BTreeMap<String, (Stamp, Digest)>,
}

fn stamp(files: &[PathBuf]) -> Stamp {
    let files = files.iter().filter_map(|file| file.metadata().ok());
    files.fold((0, (0, 0)), |(bytes, latest), file| {
        (bytes + file.len(), latest.max((file.ctime(), file.ctime_nsec())))
    })
}

/// Links to folders are not followed, and hidden folders are passed over.
fn find_profiles(folder: &Path, depth: usize, found: &mut Vec<(PathBuf, Stamp)>) {
    if let Ok(files) = load::host_files(folder) {
        return found.push((folder.to_owned(), stamp(&files)));
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().take_while(|_| depth < DEEPEST) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !entry.file_name().as_encoded_bytes().starts_with(b".")
        {
            find_profiles(&entry.path(), depth + 1, found);
        }
    }
}

/// The error says why the profile is left out.
fn read(path: &Path) -> Result<Digest> {
    let profile = load::open(path)?;
    if profile.ranks().any(|rank| rank.state == State::Running) {
        bail!("{} is still running", path.display());
    }
    digest(&Scope::new(&profile, Options::default())?)
        .with_context(|| format!("{} has no times", path.display()))
}

fn runs_in(folder: &Path) -> Result<Vec<Run>> {
    let whole_path = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    let name = format!("history-{}.json", cache::fingerprint(whole_path.as_os_str().as_encoded_bytes()));
    let file = cache::with_directory("keep the history", |directory| Ok(directory.join(&name))).ok();
    let build = stamp(&Vec::from_iter(std::env::current_exe()));
    let stored = file.as_ref().and_then(|file| serde_json::from_slice::<Kept>(&fs::read(file).ok()?).ok());
    let before = stored.filter(|kept| kept.build == build).unwrap_or_default().digests;

    let mut found = Vec::new();
    find_profiles(folder, 0, &mut found);
    let key = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    let known = |(path, stamp): &(PathBuf, Stamp)| {
        before.get(&key(path)).filter(|kept| kept.0 == *stamp).map(|kept| &kept.1)
    };
    let has_changed = found.len() != before.len() || found.iter().any(|profile| known(profile).is_none());
    progress::begin("reading", 0);
    let digests =
        pool::map_apart(&found, |profile| known(profile).cloned().map_or_else(|| read(&profile.0), Ok));

    let mut kept = Kept { build, digests: BTreeMap::new() };
    let mut runs = Vec::new();
    for ((path, stamp), digest) in found.into_iter().zip(digests) {
        match digest {
            Ok(digest) => {
                kept.digests.insert(key(&path), (stamp, digest.clone()));
                runs.push(Run {
                    profile: path.strip_prefix(".").unwrap_or(&path).display().to_string(),
                    digest,
                });
            }
            Err(reason) => crate::say(format_args!("{reason:#}, so it is left out")),
        }
    }
    // Without it, the next call only takes longer.
    if let Some(file) = file.filter(|_| has_changed) {
        let _ = keep(&kept, &file);
    }
    Ok(runs)
}

/// It has commands in it, so only the user may read it, as is the way of a temporary file.
fn keep(kept: &Kept, path: &Path) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(path.parent().context("it is in a folder")?)?;
    fs::write(&file, serde_json::to_vec(kept)?)?;
    file.persist(path)?;
    Ok(())
}

impl History {
    pub fn execute(self) -> Result<()> {
        let folders = if self.folders.is_empty() { vec![".".into()] } else { self.folders.clone() };
        let mut runs: Vec<Run> = with_progress("reading", || {
            folders.iter().map(|folder| runs_in(folder)).flatten_ok().try_collect()
        })?;
        runs.sort_by(|one, other| {
            (one.digest.began, &one.profile).cmp(&(other.digest.began, &other.profile))
        });
        // A copy of a profile, or one that two of the folders hold, is the same run.
        runs.dedup_by_key(|run| (run.digest.began, run.digest.elapsed, run.digest.program.clone()));
        if runs.is_empty() {
            bail!(
                "there is no finished profile in or below {}",
                folders.iter().map(|folder| folder.display()).format(", ")
            );
        }
        if let Some(format) = self.format {
            return format.write(self.table.unwrap_or(Which::Runs).table(&runs), None);
        }
        let tables = [Which::Runs, Which::Trends, Which::Losses]
            .into_iter()
            .filter(|&which| self.table.is_none_or(|only| only == which));
        output::print(&tables.filter_map(|which| self.section(which, &runs)).join("\n"))
    }

    fn section(&self, which: Which, runs: &[Run]) -> Option<String> {
        let grid = Grid::of(which.table(runs), super::output::most_rows(self.top));
        let slowdowns = if which == Which::Trends { views::history::slowdowns(runs) } else { Vec::new() };
        let lines = slowdowns
            .iter()
            .flat_map(|sentence| text::wrap(sentence, output::width() - 2))
            .map(|line| format!("  {line}\n"));
        let title = which.title();
        (!grid.lines.is_empty())
            .then(|| format!("{title}\n{}\n{grid}{}", "=".repeat(title.len()), lines.format("")))
    }
}
