//! Writes files whole or not at all, and never over one that the user did not ask to replace.
//!
//! Each is written under a temporary name in its own directory, and renamed once all are complete.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, access};
use rankscope_analyzer::load;
use tempfile::{NamedTempFile, TempPath};

use super::leftovers;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
/// The umask takes its bits away from these.
const NEW_FILE_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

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

/// What becomes of a file that is there already.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Replace,
    Keep,
}

impl Existing {
    /// For a name that rankscope chose.
    pub fn unless_forced(force: bool) -> Existing {
        if force { Existing::Replace } else { Existing::Keep }
    }
}

pub struct Target {
    pub path: PathBuf,
    pub existing: Existing,
}

impl Target {
    /// A file that the user named.
    pub fn named(path: &Path) -> Target {
        Target { path: path.to_owned(), existing: Existing::Replace }
    }

    /// Whether it is a device, a pipe or an open descriptor, which is written as it stands.
    pub fn is_stream(&self) -> bool {
        matches!(locate(&self.path), Ok(Place::Stream))
    }

    /// Fails if the name is not ours to write to.
    pub fn check_name(&self) -> Result<()> {
        let name = self.path.display();
        if self.path.is_file() && load::is_profile(&self.path) {
            bail!("{name} is part of a profile; choose another name");
        }
        if is_input(&self.path) {
            bail!("{name} is being read; choose another name");
        }
        if self.path.is_dir() {
            bail!("{name} is a directory; choose another name");
        }
        if self.existing == Existing::Keep && self.path.symlink_metadata().is_ok() && !self.is_stream() {
            bail!("{name} exists, so nothing was written; move it, write elsewhere, or add --force");
        }
        Ok(())
    }

    /// Fails if writing would, as far as that can be known, and leaves nothing behind.
    pub fn rehearse(&self) -> Result<()> {
        self.check_name()?;
        let attempt = || match locate(&self.path)? {
            // To open and close a FIFO would end its reader.
            Place::Stream => Ok(access(&self.path, AccessFlags::W_OK)?),
            Place::File(path) => temporary_for(&path).map(drop),
        };
        attempt().with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

enum Place {
    Stream,
    /// A plain file or a free name, and no symbolic link.
    File(PathBuf),
}

fn locate(path: &Path) -> io::Result<Place> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => {}
            Ok(found) if found.is_file() => return Ok(Place::File(path)),
            Ok(_) => return Ok(Place::Stream),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Place::File(path)),
            Err(error) => return Err(error),
        }
        // /dev/stdout and /dev/fd/N lead here. A file that was renamed over the one behind such a
        // link would not be the one that the shell has open.
        let directory = directory_of(&path).canonicalize()?;
        if directory.starts_with("/proc") {
            return Ok(Place::Stream);
        }
        path = directory.join(fs::read_link(&path)?);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An empty file that can take the place of `path`.
fn temporary_for(path: &Path) -> io::Result<NamedTempFile> {
    let replaced = path.metadata().ok();
    if replaced.is_some() {
        // A rename would replace even a file that is protected against writing.
        access(path, AccessFlags::W_OK)?;
    }
    let mode = if replaced.is_some() { PRIVATE_MODE } else { NEW_FILE_MODE };
    let create = |name: &Path| File::options().write(true).create_new(true).mode(mode).open(name);
    let made = tempfile::Builder::new().prefix(".rankscope-").make_in(directory_of(path), create);
    match (made, replaced) {
        (Ok(temporary), Some(replaced)) => {
            copy_access(&replaced, temporary.as_file());
            Ok(temporary)
        }
        (Err(error), Some(_)) if error.kind() == ErrorKind::PermissionDenied => Err(io::Error::other(
            "its directory is not writable, so it cannot be replaced whole; write elsewhere",
        )),
        (made, _) => made,
    }
}

/// As far as the user's rights and the file system allow.
fn copy_access(from: &Metadata, to: &File) {
    let _ = fchown(to, None, Some(from.gid()));
    let _ = fchown(to, Some(from.uid()), None);
    let _ = to.set_permissions(Permissions::from_mode(from.mode()));
}

const BUFFER: usize = 256 << 10;

pub fn write_buffered(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER, out);
    write(&mut out)?;
    out.flush()
}

/// A network file system may report a full disk or quota only now.
fn await_storage(file: &File) -> io::Result<()> {
    match file.sync_data() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

struct Complete {
    temporary: TempPath,
    path: PathBuf,
    existing: Existing,
}

impl Complete {
    fn put_in_place(self) -> io::Result<()> {
        if self.existing == Existing::Replace {
            return Ok(self.temporary.persist(&self.path)?);
        }
        match self.temporary.persist_noclobber(&self.path) {
            // Some file systems can only rename plainly.
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                Ok(failed.path.persist(&self.path)?)
            }
            result => Ok(result?),
        }
    }
}

/// Files that appear together. Dropping the set leaves everything as it was.
#[derive(Default)]
pub struct FileSet(Vec<Complete>);

impl FileSet {
    pub fn write(
        &mut self,
        target: &Target,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        target.check_name()?;
        let attempt = || match locate(&target.path)? {
            Place::Stream => write_buffered(File::options().append(true).open(&target.path)?, write),
            Place::File(path) => {
                let (file, temporary) = temporary_for(&path)?.into_parts();
                leftovers::remove_if_interrupted(&temporary);
                write_buffered(&file, write)?;
                await_storage(&file)?;
                self.0.push(Complete { temporary, path, existing: target.existing });
                Ok(())
            }
        };
        attempt().with_context(|| cannot_write(&target.path))
    }

    pub fn put_in_place(self) -> Result<()> {
        for file in self.0 {
            let failure = cannot_write(&file.path);
            file.put_in_place().context(failure)?;
        }
        Ok(())
    }
}
