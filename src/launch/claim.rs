//! Takes a directory for one run, so that no two runs ever mix.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rankscope_format::chunk::{self, Piece};
use rankscope_format::directory::{self, CLAIM};
use rankscope_format::launcher;
use rankscope_format::records::Record;

use super::Form;

pub struct Claim {
    pub directory: PathBuf,
    /// This process made the directory, and so may take it away again.
    pub made: bool,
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
        Form::Whole => "one command\n".to_owned(),
        Form::PerRank { key, .. } => format!("{}\n", key.as_deref().unwrap_or("ranks with no job key")),
    };
    let ours = match File::create_new(&file) {
        Ok(mut claim) => {
            claim.write_all(key.as_bytes()).inspect_err(|_| _ = fs::remove_file(&file)).map(|()| true)
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => match form.rank() {
            Some(rank) => holder(&file).map(|holder| holder == key && !has_run(directory, rank)),
            None => Ok(false),
        },
        Err(error) => Err(error),
    };
    if !ours.with_context(failed)? {
        bail!("{} holds another run's profile; give -o a new directory, or remove it", directory.display());
    }
    Ok(Claim { directory: directory.to_owned(), made })
}

/// The rank that made the file may not have written its key yet.
fn holder(file: &Path) -> io::Result<String> {
    for _ in 0..500 {
        match String::from_utf8_lossy(&fs::read(file)?) {
            key if key.ends_with('\n') => return Ok(key.into_owned()),
            _ => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    Ok(String::new())
}

/// A key can come twice: in two commands of one job step, or from a launcher that gives none.
fn has_run(profile: &Path, rank: u32) -> bool {
    let bytes = fs::read(directory::host_file(profile, &launcher::host_name())).unwrap_or_default();
    chunk::pieces(&bytes).any(|piece| matches!(piece, Piece::Sound(chunk) if matches!(chunk.record(), Ok(Record::Launch(launch)) if launch.rank == Some(rank))))
}
