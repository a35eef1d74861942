use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, bail};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

static EMBEDDED: &[u8] = include_bytes!(env!("RANKSCOPE_BUILT_LIBRARY"));
const OVERRIDE: &str = "RANKSCOPE_LIBRARY";

/// The path to preload.
pub fn library() -> Result<PathBuf> {
    let Some(path) = env::var_os(OVERRIDE).filter(|path| !path.is_empty()) else { return unpack(EMBEDDED) };
    let path = std::path::absolute(path)?;
    let bytes =
        fs::read(&path).with_context(|| format!("cannot read {}, which {OVERRIDE} names", path.display()))?;
    if !bytes.starts_with(b"\x7FELF") {
        bail!("{}, which {OVERRIDE} names, is not a shared library", path.display());
    }
    if can_be_preloaded(&path) { Ok(path) } else { unpack(&bytes) }
}

/// `LD_PRELOAD` splits on spaces and colons and expands `$`, with no way to quote them.
fn can_be_preloaded(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte))
}

/// The places for files of our own. The home directory is first, since other hosts usually see it.
fn cache_directories() -> impl Iterator<Item = PathBuf> {
    let caches =
        [env::var_os("XDG_CACHE_HOME").map(PathBuf::from), env::home_dir().map(|home| home.join(".cache"))];
    let temporary = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()]
        .map(|directory| directory.join(format!("rankscope-{}", geteuid())));
    caches.into_iter().flatten().map(|cache| cache.join("rankscope")).chain(temporary)
}

fn unpack(bytes: &[u8]) -> Result<PathBuf> {
    let name = format!("librankscope-{:08x}{:x}.so", crc32fast::hash(bytes), bytes.len());
    let mut failures = Vec::new();
    for path in
        cache_directories().map(|directory| directory.join(&name)).filter(|path| can_be_preloaded(path))
    {
        match unpack_to(&path, bytes) {
            Ok(()) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", path.display())),
        }
    }
    bail!("cannot unpack the collector ({}); set XDG_CACHE_HOME to a directory of yours", failures.join("; "))
}

fn unpack_to(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    // Whoever can write here can run code as this user. A link could be pointed elsewhere later.
    let (link, found) = (directory.symlink_metadata()?, directory.metadata()?);
    if [link.uid(), found.uid()] != [geteuid().as_raw(); 2] || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("others can write to the directory"));
    }
    if statvfs(directory)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("the file system is mounted noexec"));
    }
    if fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(0o555))?;
    // On NFS, replacing a file that another host has mapped would crash its ranks.
    match file.persist_noclobber(path) {
        Err(lost) if !fs::read(path).is_ok_and(|present| present == bytes) => {
            lost.file.persist(path).map(drop).map_err(|lost| lost.error)
        }
        _ => Ok(()),
    }
}
