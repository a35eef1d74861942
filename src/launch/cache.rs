//! Files of rankscope's own, in a directory that only the user can write.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Result, bail};
use nix::unistd::geteuid;

/// `LD_PRELOAD` splits on spaces and colons and expands `$`, with no way to quote them. A shell
/// splits the output of `rankscope flags` on spaces too.
pub fn is_plain(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_encoded_bytes().iter().any(|byte| b" \t\n:$".contains(byte))
}

/// The home directory is first, since other hosts usually see it.
fn directories() -> impl Iterator<Item = PathBuf> {
    let caches =
        [env::var_os("XDG_CACHE_HOME").map(PathBuf::from), env::home_dir().map(|home| home.join(".cache"))];
    let temporary = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()]
        .map(|directory| directory.join(format!("rankscope-{}", geteuid())));
    caches.into_iter().flatten().map(|cache| cache.join("rankscope")).chain(temporary)
}

/// Runs `action` in each cache directory until it works. `purpose` continues "cannot …".
pub fn with_directory<T>(purpose: &str, action: impl Fn(&Path) -> io::Result<T>) -> Result<T> {
    let mut failures = Vec::new();
    let mut full = None;
    for directory in directories().filter(|directory| is_plain(directory)) {
        match make_private(&directory).and_then(|()| action(&directory)) {
            Ok(result) => return Ok(result),
            Err(error) if super::is_full(&error) => full = Some(error),
            Err(error) => failures.push(format!("{}: {error}", directory.display())),
        }
    }
    if let Some(error) = full {
        return Err(anyhow::Error::new(error).context(format!("cannot {purpose}")));
    }
    bail!("cannot {purpose} ({}); set XDG_CACHE_HOME to a directory of yours", failures.join("; "))
}

fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    // Whoever can write here can run code as this user. A link could be pointed elsewhere later.
    let link = directory.symlink_metadata()?;
    let found = directory.metadata()?;
    if [link.uid(), found.uid()] != [geteuid().as_raw(); 2] || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("others can write to the directory"));
    }
    Ok(())
}

/// A name that differs for different contents.
pub fn fingerprint(bytes: &[u8]) -> String {
    format!("{:08x}{:x}", crc32fast::hash(bytes), bytes.len())
}

/// Makes the file hold these bytes, whoever else is doing the same.
pub fn store(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let is_there = || fs::read(path).is_ok_and(|present| present == bytes);
    if is_there() {
        return Ok(());
    }
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(0o555))?;
    // On NFS, replacing a file that another host has mapped would crash its ranks.
    match file.persist_noclobber(path) {
        Err(lost) if !is_there() => lost.file.persist(path).map(drop).map_err(|lost| lost.error),
        _ => Ok(()),
    }
}
