use std::path::PathBuf;
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use nix::sys::statvfs::{FsFlags, statvfs};

use super::cache;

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
    if cache::is_plain(&path) { Ok(path) } else { unpack(&bytes) }
}

fn unpack(bytes: &[u8]) -> Result<PathBuf> {
    let name = format!("librankscope-{}.so", cache::fingerprint(bytes));
    cache::with_directory("unpack the collector", |directory| {
        if statvfs(directory)?.flags().contains(FsFlags::ST_NOEXEC) {
            return Err(io::Error::other("the file system is mounted noexec"));
        }
        let path = directory.join(&name);
        cache::store(&path, bytes).map(|()| path)
    })
}
