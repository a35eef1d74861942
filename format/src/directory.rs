//! The files of a profile: one for each host, and the claim that keeps other runs out.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::records::Module;

/// Holds the id and the key of the run that owns the directory. Readers do not need it.
pub const CLAIM: &str = "claim";
/// An empty file, which says that measuring stopped early.
pub const INCOMPLETE: &str = "incomplete";
/// The extension of a host's file.
pub const EXTENSION: &str = "rks";
/// How the name of every copy of a binary starts and ends.
pub const COPY: &str = "binary-";
pub const COPY_EXTENSION: &str = ".elf";

/// Tells a run from a later one that has taken the same path, after the directory was removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunId(pub u64);

impl RunId {
    /// What the claim holds. `key` is equal on all the ranks of a launch.
    pub fn claim(self, key: &str) -> String {
        format!("{:016x} {key}\n", self.0)
    }

    /// The id and the key in a claim. `None` while it is still being written.
    pub fn in_claim(claim: &[u8]) -> Option<(RunId, &str)> {
        let (id, key) = str::from_utf8(claim).ok()?.strip_suffix('\n')?.split_once(' ')?;
        Some((RunId(u64::from_str_radix(id, 16).ok()?), key))
    }
}

fn safe_name(host: &str) -> String {
    host.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter), "_")
}

pub fn host_file(profile: &Path, host: &str) -> PathBuf {
    profile.join(format!("host-{}.{EXTENSION}", safe_name(host)))
}

/// How the names of this binary's copies start. The collector makes one when a binary is replaced under it,
/// and `run` removes it once it has stored the names.
pub fn copy_prefix(module: &Module) -> String {
    let identity = postcard::to_allocvec(&(&module.path, &module.build_id, module.stamp));
    format!("{COPY}{:08x}", crate::checksum(&identity.expect("postcard can write these types")))
}

/// It stands for the host in the name of a copy from a container, which serves all hosts.
pub const CONTAINER: &str = "a-container";

/// How the names of the copies that this host makes end.
pub fn copy_suffix(host: &str) -> String {
    format!("-{}{COPY_EXTENSION}", safe_name(host))
}

/// The length and modification time of a file, which identify a binary that has no build id.
pub fn stamp(length: u64, seconds: i64, nanoseconds: i64) -> (u64, u64) {
    (length, (seconds * 1_000_000_000 + nanoseconds) as u64)
}

/// Whether a process should tell the user that measuring has stopped, given how its attempt to create
/// [`INCOMPLETE`] went. The first one does, or, where not even an empty file can be made, rank 0.
pub fn should_report(created: std::io::Result<()>, rank: Option<u32>) -> bool {
    match created {
        Ok(()) => true,
        Err(error) => error.kind() != std::io::ErrorKind::AlreadyExists && rank.unwrap_or(0) == 0,
    }
}
