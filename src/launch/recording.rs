//! The command's own part in a profile: the launch, the outcome, and the names of addresses.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use itertools::Itertools;
use rankscope_analyzer::model::State;
use rankscope_analyzer::{Profile, load};
use rankscope_format::records::{Closed, Exit, Formula, Launch, Record};
use rankscope_format::settings::Settings;
use rankscope_format::{chunk, directory, machine, memory, secrets};

use super::claim::{self, Claim};
use super::library::Library;
use super::outside::Outside;
use super::{Form, Program, child, environment};

/// The settings travel in the environment, so they tell of only this many words of the typed command.
const MOST_TYPED_WORDS: usize = 256;
const SECOND: u64 = 1_000_000_000;

pub struct Recording {
    claim: Claim,
    rank: Option<u32>,
    host: String,
}

pub struct Ended {
    recording: Recording,
    pub exit: Exit,
    /// In the per-rank form, the ranks of a host share a lock on it while they run.
    file: HostFile,
}

/// It stays open, so that nothing goes into a later run's file of the same name.
struct HostFile {
    path: PathBuf,
    file: File,
}

impl HostFile {
    fn open(path: PathBuf) -> Result<HostFile> {
        let file = File::options().read(true).append(true).create(true).open(&path);
        Ok(HostFile { file: file.with_context(|| format!("cannot write {}", path.display()))?, path })
    }

    /// One `write` keeps the chunks apart from those of the host's other processes.
    fn append(&self, writer: &mut chunk::Writer, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let mut bytes = Vec::new();
        for record in records {
            writer.append(&record, &mut bytes);
        }
        // Over NFS, it is closing a descriptor that shows the bytes to other hosts.
        let written = self.file.try_clone().and_then(|mut copy| copy.write_all(&bytes));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn new_writer() -> chunk::Writer {
    chunk::Writer::new(claim::random_id())
}

impl Recording {
    pub fn claim(wanted: Option<&Path>, program: &Program, form: &Form) -> Result<Recording> {
        let claim = claim::claim(wanted, &program.short_name(), form)?;
        Ok(Recording { claim, rank: form.rank(), host: machine::host_name() })
    }

    pub fn run(
        self,
        program: &Program,
        library: &Library,
        settings: Settings,
        formulas: Vec<Formula>,
    ) -> Result<Ended> {
        let launch = Launch {
            version: env!("CARGO_PKG_VERSION").into(),
            host: self.host.clone(),
            command: secrets::mask_typed(&program.words()),
            started: SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64,
            rank: self.rank,
            closed: program.closed(library.glibc),
        };
        let typed_words = launch.command.iter().map(|word| secrets::fingerprint(word));
        let settings = Settings {
            directory: self.claim.absolute.clone().into_os_string().into_vec(),
            host: self.host.clone(),
            run: self.claim.run,
            // Each rank has its own command in the per-rank form, and whole seconds are the same for all.
            began: if self.rank.is_none() {
                launch.started
            } else {
                launch.started - launch.started % SECOND
            },
            glibc: library.glibc,
            root: fs::metadata("/")
                .ok()
                .filter(|_| self.rank.unwrap_or(0) == 0)
                .map(|root| (root.dev(), root.ino())),
            typed_words: typed_words.unique().take(MOST_TYPED_WORDS).collect(),
            ..settings
        };
        let variables = match launch.closed {
            Some(closed) if closed.minds_preload() => Vec::new(),
            _ => environment::variables(&library.path, &settings),
        };
        let path = directory::host_file(&self.claim.absolute, &self.host);
        let formulas = (!path.exists()).then_some(Record::Formulas(formulas));
        let namespace = || machine::own_pid_namespace().map(Record::PidNamespace);
        let limit = || memory::limit(machine::read).map(Record::MemoryLimit);
        let mut writer = new_writer();
        let start = || -> Result<_> {
            let file = HostFile::open(path.clone())?;
            file.append(
                &mut writer,
                [Record::Launch(launch.clone())]
                    .into_iter()
                    .chain(namespace())
                    .chain(formulas)
                    .chain(limit()),
            )?;
            if self.rank.is_some() {
                let _ = file.file.lock_shared();
            }
            let outside = launch.closed.map(|closed| Outside::open(&settings, closed == Closed::Privileged));
            Ok((file, outside, child::run(program, variables)?))
        };
        let (file, outside, outcome) = start().inspect_err(|_| _ = self.withdraw(&path))?;

        // Outside counts include the program's children, so they stand in only if none measured itself.
        let has_children = || {
            load::open(&path)
                .is_ok_and(|profile| profile.processes.iter().any(|process| process.parent == outcome.pid))
        };
        let stand_in = outside.filter(|_| !has_children()).map(|outside| outside.records(&launch, &outcome));
        let exit = outcome.exit;
        let stored = file.append(
            &mut new_writer(),
            stand_in.into_iter().flat_map(|records| records.into_iter().chain(namespace())),
        );
        // The kernel's count of kills says whether a failure was for lack of memory.
        let ending =
            (exit != Exit::Code(0)).then(limit).flatten().into_iter().chain([Record::Outcome(outcome)]);
        if let Err(error) = stored.and_then(|()| file.append(&mut writer, ending)) {
            self.mark_incomplete(error);
        }
        Ok(Ended { recording: self, exit, file })
    }

    fn mark_incomplete(&self, cause: anyhow::Error) {
        // With the directory gone, there is no profile to be incomplete.
        if self.claim.verify().is_ok() {
            let created = File::create_new(self.claim.absolute.join(directory::INCOMPLETE));
            if directory::should_report(created.map(drop), self.rank) {
                crate::say(format_args!("the profile is incomplete: {cause:#}"));
            }
        }
    }

    /// Leaves nothing behind when the program could not be started.
    fn withdraw(&self, file: &Path) -> io::Result<()> {
        if self.rank.is_none() {
            let _ = fs::remove_file(file);
            fs::remove_file(self.claim.absolute.join(directory::CLAIM))?;
            if self.claim.made {
                fs::remove_dir(&self.claim.absolute)?;
            }
        }
        Ok(())
    }
}

impl Ended {
    /// As the user named it.
    pub fn directory(&self) -> &Path {
        &self.recording.claim.directory
    }

    /// The profile, once the other ranks' commands have ended or `patience` has run out. After a
    /// failure it does not wait, since the launcher is waiting to hear of that.
    pub fn whole_job(&self, form: &Form, patience: Duration) -> Result<Profile> {
        let start = Instant::now();
        let size = if let Form::PerRank { size, .. } = form { *size } else { Some(1) };
        loop {
            self.recording.claim.verify()?;
            let profile = load::open(self.directory())?;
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
        let is_whole = self.recording.rank.is_none();
        if !is_whole {
            let _ = self.file.file.unlock();
            // The host's last rank does it for all. Where locks do not work, each does.
            if let Err(fs::TryLockError::WouldBlock) = self.file.file.try_lock() {
                return None;
            }
        }
        let host = Some(self.recording.host.as_str()).filter(|_| !is_whole);
        let profile = self.name_all_in(if is_whole { self.directory() } else { &self.file.path }, host)?;
        is_whole.then_some(profile)
    }

    /// In the per-rank form only rank 0 copies binaries out of a container. Its command then names them for the whole job.
    pub fn store_names_from_container(&self) {
        if !self.copies(Some(directory::CONTAINER)).is_empty() {
            self.name_all_in(self.directory(), Some(directory::CONTAINER));
        }
    }

    /// A profile is sent to other people, so the copies of binaries in it go once they have given their names.
    fn name_all_in(&self, path: &Path, host_of_copies: Option<&str>) -> Option<Profile> {
        self.recording.claim.verify().ok()?;
        let (profile, names) = load::open_and_name(path, &Default::default()).ok()?;
        // Without them the profile is still read, from the binaries.
        if self.file.append(&mut new_writer(), names.into_iter().map(Record::Symbols)).is_ok() {
            for copy in self.copies(host_of_copies) {
                let _ = fs::remove_file(copy);
            }
        }
        Some(profile)
    }

    /// Those of one host, or of all.
    fn copies(&self, host: Option<&str>) -> Vec<PathBuf> {
        let suffix = host.map(directory::copy_suffix).unwrap_or_default();
        let is_copy = |name: &str| name.starts_with(directory::COPY) && name.contains(&suffix);
        let entries = fs::read_dir(self.directory()).into_iter().flatten().flatten();
        entries
            .filter(|entry| is_copy(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect()
    }
}
