//! The command's own part in a profile: the launch, the outcome, and the names of addresses.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use rankscope_analyzer::profile::State;
use rankscope_analyzer::{Profile, load};
use rankscope_format::records::{Closed, Exit, Formula, Launch, Record};
use rankscope_format::settings::Settings;
use rankscope_format::{chunk, directory, launcher};

use super::claim::{self, Claim};
use super::outside::Outside;
use super::{Form, Program, child, environment};

pub struct Recording {
    claim: Claim,
    rank: Option<u32>,
    host: String,
    /// Absolute, as the program may move to another directory.
    path: PathBuf,
}

pub struct Ended {
    /// As the user named it.
    pub directory: PathBuf,
    pub exit: Exit,
    file: PathBuf,
    /// In the per-rank form, the ranks of a host share a lock on its file while they run.
    lock: Option<File>,
}

fn append(file: &Path, writer: &mut chunk::Writer, records: impl IntoIterator<Item = Record>) -> Result<()> {
    let mut bytes = Vec::new();
    records.into_iter().for_each(|record| writer.append(&record, &mut bytes));
    directory::append(file, &bytes).with_context(|| format!("cannot write {}", file.display()))
}

impl Recording {
    pub fn claim(wanted: Option<&Path>, program: &Program, form: &Form) -> Result<Recording> {
        let claim = claim::claim(wanted, &program.short_name(), form)?;
        Ok(Recording {
            path: std::path::absolute(&claim.directory)?,
            claim,
            rank: form.rank(),
            host: launcher::host_name(),
        })
    }

    pub fn run(
        self,
        program: &Program,
        library: &Path,
        settings: Settings,
        formulas: Vec<Formula>,
    ) -> Result<Ended> {
        let settings = Settings {
            directory: self.path.clone().into_os_string().into_vec(),
            host: self.host.clone(),
            ..settings
        };
        let (file, mut writer) = (directory::host_file(&self.path, &self.host), chunk::Writer::unique());
        let launch = Launch {
            version: env!("CARGO_PKG_VERSION").into(),
            host: self.host.clone(),
            command: program.words(),
            started: SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64,
            rank: self.rank,
            closed: program.closed,
        };
        let formulas = (!file.exists()).then_some(Record::Formulas(formulas));
        let started =
            append(&file, &mut writer, [Record::Launch(launch.clone())].into_iter().chain(formulas));
        let lock = self
            .rank
            .and_then(|_| File::options().read(true).append(true).open(&file).ok())
            .inspect(|lock| _ = lock.lock_shared());
        let outside = program.closed.map(|closed| Outside::open(&settings, closed == Closed::Privileged));
        let outcome = started
            .and_then(|()| child::run(program, environment::variables(library, &settings)))
            .inspect_err(|_| _ = self.withdraw(&file))?;

        // Outside counts include the program's children, so they stand in only if none measured itself.
        let has_children = || {
            load::open(&file)
                .is_ok_and(|profile| profile.processes.iter().any(|process| process.parent == outcome.pid))
        };
        let stand_in = outside.filter(|_| !has_children()).map(|outside| outside.records(&launch, &outcome));
        let exit = outcome.exit;
        let stored = append(&file, &mut chunk::Writer::unique(), stand_in.into_iter().flatten());
        // With the directory gone, there is no profile to be incomplete.
        if let Err(error) = stored.and_then(|()| append(&file, &mut writer, [Record::Outcome(outcome)]))
            && self.path.exists()
            && directory::mark_incomplete(&self.path, self.rank)
        {
            crate::say(format_args!("the profile is incomplete: {error:#}"));
        }
        Ok(Ended { directory: self.claim.directory, exit, file, lock })
    }

    /// Leaves nothing behind when the program could not be started.
    fn withdraw(&self, file: &Path) -> io::Result<()> {
        if self.rank.is_none() {
            let _ = fs::remove_file(file);
            fs::remove_file(self.path.join(directory::CLAIM))?;
            self.claim.made.then(|| fs::remove_dir(&self.path)).transpose()?;
        }
        Ok(())
    }
}

impl Ended {
    /// The profile, once the other ranks' commands have ended or `patience` has run out. After a
    /// failure it does not wait, since the launcher is waiting to hear of that.
    pub fn whole_job(&self, form: &Form, patience: Duration) -> Result<Profile> {
        let start = Instant::now();
        let size = if let Form::PerRank { size, .. } = form { *size } else { Some(1) };
        loop {
            let profile = load::open(&self.directory)?;
            let running = profile.ranks().any(|rank| rank.state == State::Running);
            let all_ended = size.map_or(!running, |size| profile.commands_ended >= size);
            // A rank that has shown no sign may not be under rankscope at all.
            let limit = if running { patience } else { patience.min(Duration::from_secs(3)) };
            if all_ended || self.exit != Exit::Code(0) || start.elapsed() >= limit {
                return Ok(profile);
            }
            std::thread::sleep(Duration::from_millis(20) + start.elapsed() / 4);
        }
    }

    /// Adds the names of the addresses seen, so that the profile reads the same without the binaries.
    /// Returns the whole profile if it had to be loaded for that.
    pub fn store_names(&self) -> Option<Profile> {
        if let Some(lock) = &self.lock {
            let _ = lock.unlock();
            // The host's last rank does it for all. Where locks do not work, each does.
            if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
                return None;
            }
        }
        let (profile, names) =
            load::open_and_name(if self.lock.is_some() { &self.file } else { &self.directory }).ok()?;
        // Without them the profile is still read, from the binaries.
        let _ = append(&self.file, &mut chunk::Writer::unique(), names.into_iter().map(Record::Symbols));
        self.lock.is_none().then_some(profile)
    }
}
