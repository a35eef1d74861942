//! The files of a profile: one for each host, and the claim that keeps other runs out.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Holds the key of the run that owns the directory. Readers do not need it.
pub const CLAIM: &str = "claim";
/// The extension of a host's file.
pub const EXTENSION: &str = "rks";

pub fn host_file(profile: &Path, host: &str) -> PathBuf {
    let safe = host.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    profile.join(format!("host-{safe}.{EXTENSION}"))
}

/// Adds chunks in one `write`, which keeps them apart from those of the host's other processes.
/// Closing the file each time shows them to other hosts over NFS.
pub fn append(file: &Path, chunks: &[u8]) -> io::Result<()> {
    OpenOptions::new().append(true).create(true).open(file)?.write_all(chunks)
}
