//! Takes a directory for one run, so that no two runs ever mix.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rankscope_format::chunk::{self, Piece};
use rankscope_format::directory::{self, CLAIM, RunId};
use rankscope_format::machine;
use rankscope_format::records::Record;

use super::Form;

pub struct Claim {
    /// As the user named it.
    pub directory: PathBuf,
    /// For the program, which may move to another directory.
    pub absolute: PathBuf,
    pub run: RunId,
    /// This process made the directory, and so may take it away again.
    pub made: bool,
    /// While a command that runs a whole job holds this, `condense` leaves the profile alone.
    _lock: Option<File>,
}

impl Claim {
    /// Fails if the directory has been removed, even if a later run has made another of the same name.
    pub fn verify(&self) -> Result<()> {
        let claim = fs::read(self.absolute.join(CLAIM)).unwrap_or_default();
        if RunId::in_claim(&claim).is_none_or(|(run, _)| run != self.run) {
            bail!("{} was removed during the run, so there is no profile", self.directory.display());
        }
        Ok(())
    }
}

pub fn random_id() -> u64 {
    RandomState::new().hash_one(())
}

pub fn claim(wanted: Option<&Path>, name: &str, form: &Form) -> Result<Claim> {
    match (wanted, form) {
        (Some(directory), _) => claim_this(directory, form),
        (None, Form::PerRank { key: Some(key), .. }) => {
            claim_this(Path::new(&format!("{name}.{:08x}.rankscope", crc32fast::hash(key.as_bytes()))), form)
        }
        (None, Form::PerRank { key: None, .. }) => bail!(
            "this launcher gives its ranks no job key, so they cannot agree on a name; give one with -o DIR"
        ),
        (None, Form::Whole) => {
            let names = (1..).map(|number| PathBuf::from(format!("{name}.{number}.rankscope")));
            let mut attempts = names.map(|directory| (fs::create_dir(&directory), directory));
            let (made, directory) = attempts
                .find(|(made, _)| !made.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists))
                .expect("names never run out");
            made.context("cannot make a profile in this directory; choose another with -o DIR")?;
            Ok(Claim { made: true, ..claim_this(&directory, form)? })
        }
    }
}

fn claim_this(directory: &Path, form: &Form) -> Result<Claim> {
    let made = !directory.exists();
    let failed = || format!("cannot use {} for the profile", directory.display());
    if !made && !directory.is_dir() {
        bail!("{} is a file; give -o a new directory", directory.display());
    }
    fs::create_dir_all(directory).with_context(failed)?;
    let file = directory.join(CLAIM);
    // The claim is made before any other file, so it is looked for after them.
    if fs::read_dir(directory).with_context(failed)?.next().is_some() && !file.is_file() {
        bail!("{} is not empty; give -o a new directory", directory.display());
    }
    let key = match form {
        Form::Whole => "one command",
        Form::PerRank { key, .. } => key.as_deref().unwrap_or("ranks with no job key"),
    };
    let run = match (File::create_new(&file), form.rank()) {
        (Ok(mut claim), _) => {
            let run = RunId(random_id());
            claim
                .write_all(run.claim(key).as_bytes())
                .inspect_err(|_| _ = fs::remove_file(&file))
                .map(|()| Some(run))
        }
        (Err(error), _) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        (Err(_), Some(rank)) => run_with_key(&file, key).map(|run| run.filter(|_| !has_run(directory, rank))),
        (Err(_), None) => Ok(None),
    };
    let Some(run) = run.with_context(failed)? else {
        bail!("{} holds another run's profile; give -o a new directory, or remove it", directory.display());
    };
    let lock = File::options().write(true).open(&file).ok();
    let _lock = lock.filter(|lock| matches!(form, Form::Whole) && lock.try_lock().is_ok());
    Ok(Claim { directory: directory.to_owned(), absolute: std::path::absolute(directory)?, run, made, _lock })
}

/// The run that holds the claim, if it has this key. The rank that made the file may not have written it yet.
fn run_with_key(file: &Path, key: &str) -> io::Result<Option<RunId>> {
    for _ in 0..500 {
        let claim = fs::read(file)?;
        if claim.ends_with(b"\n") {
            return Ok(RunId::in_claim(&claim).filter(|&(_, held)| held == key).map(|(run, _)| run));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(None)
}

/// A key can come twice: in two commands of one job step, or from a launcher that gives none.
fn has_run(profile: &Path, rank: u32) -> bool {
    let bytes = fs::read(directory::host_file(profile, &machine::host_name())).unwrap_or_default();
    chunk::pieces(&bytes).any(|piece| matches!(piece, Piece::Sound(chunk) if matches!(chunk.records().as_deref(), Ok([Record::Launch(launch)]) if launch.rank == Some(rank))))
}
