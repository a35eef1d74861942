//! What the command, the collector and the analyzer agree on: a profile's bytes on disk, and how
//! a run is described to the processes in it. `docs/format.md` is the specification.
//!
//! - [`records`]: what a chunk can hold. [`events`]: the record of what happened when.
//! - [`chunk`]: framing, checksums, and finding the next sound chunk after damage.
//! - [`directory`]: the names of the files in a profile.
//! - [`settings`]: what `rankscope run` asks of the collector.
//! - [`launcher`]: which job and rank a process belongs to, without asking MPI. [`machine`]: what `/proc` says.
//! - [`memory`]: a process's limit. [`energy`]: a host's meters.
//! - [`loading`]: which programs can load the collector. [`secrets`]: what a command line may not reveal.
//! - [`python`]: where each version of CPython keeps its frames.
//! - [`units`], [`hashing`]: small types and functions that all three use.
#![forbid(unsafe_code)]

pub mod chunk;
pub mod directory;
pub mod energy;
pub mod events;
pub mod hashing;
pub mod launcher;
pub mod loading;
pub mod machine;
pub mod memory;
pub mod plt;
pub mod python;
pub mod records;
pub mod secrets;
pub mod settings;
pub mod units;

/// CRC-32, as in zlib.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes)
}

/// Property tests give the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}
