//! The files of a profile: one for each host, and the claim that keeps other runs out.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Holds the key of the run that owns the directory. Readers do not need it.
pub const CLAIM: &str = "claim";
/// An empty file, which says that measuring stopped early.
pub const INCOMPLETE: &str = "incomplete";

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

/// Returns whether this process should tell the user: the first one does, or, where not even an
/// empty file can be made, rank 0.
pub fn mark_incomplete(profile: &Path, rank: Option<u32>) -> bool {
    match std::fs::File::create_new(profile.join(INCOMPLETE)) {
        Ok(_) => true,
        Err(error) => error.kind() != io::ErrorKind::AlreadyExists && rank.unwrap_or(0) == 0,
    }
}
