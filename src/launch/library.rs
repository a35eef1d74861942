//! Puts the preloaded library where every host can load it.

use std::path::PathBuf;
use std::{env, fs, io};

use anyhow::{Context, Result};
use goblin::elf::Elf;
use nix::sys::statvfs::{FsFlags, statvfs};
use rankscope_format::loading::Glibc;

use super::cache;

static EMBEDDED: &[u8] = include_bytes!(env!("RANKSCOPE_BUILT_LIBRARY"));
const OVERRIDE: &str = "RANKSCOPE_LIBRARY";

pub struct Library {
    /// The path to preload.
    pub path: PathBuf,
    /// The oldest release that can load it.
    pub glibc: Glibc,
}

pub fn library() -> Result<Library> {
    let Some(path) = env::var_os(OVERRIDE).filter(|path| !path.is_empty()) else {
        let glibc = needed_glibc(EMBEDDED).context("the embedded library is damaged")?;
        return Ok(Library { path: unpack(EMBEDDED)?, glibc });
    };
    let path = std::path::absolute(path)?;
    let bytes =
        fs::read(&path).with_context(|| format!("cannot read {}, which {OVERRIDE} names", path.display()))?;
    let glibc = needed_glibc(&bytes)
        .with_context(|| format!("{}, which {OVERRIDE} names, is not a shared library", path.display()))?;
    Ok(Library { path: if cache::is_plain(&path) { path } else { unpack(&bytes)? }, glibc })
}

fn needed_glibc(library: &[u8]) -> Option<Glibc> {
    let dynamic = Elf::parse(library).ok()?.dynamic?.info;
    Some(Glibc::needed_by(library.get(dynamic.strtab..)?.get(..dynamic.strsz)?))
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
