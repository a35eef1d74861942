//! What every command that reads a profile has in common.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rankscope_analyzer::calls::Filter;
use rankscope_analyzer::network::{self, Topology};
use rankscope_analyzer::{NumberSet, Options, Profile, Scope, health, load};

#[derive(clap::Args)]
#[command(next_help_heading = "Analysis options")]
pub struct Analysis {
    /// Only this job, where a run holds several
    #[arg(long, value_name = "N")]
    job: Option<u32>,
    /// Only these ranks, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    ranks: Option<NumberSet>,
    /// Only samples from these threads; 0 is the main thread
    #[arg(long, value_name = "LIST")]
    threads: Option<NumberSet>,
    /// Show the functions inside MPI routines
    #[arg(long)]
    mpi_internals: bool,
    /// The network to count hops in: mesh:4x4x2 or torus:4x4x2 [default: all hosts on one switch]
    #[arg(long, value_name = "T")]
    topology: Option<Topology>,
    /// Place this many consecutive ranks on each node, instead of as they ran
    #[arg(long, value_name = "N")]
    ranks_per_node: Option<NonZeroU32>,
}

impl Analysis {
    pub fn scope<'a>(&self, profile: &'a Profile) -> Result<Scope<'a>> {
        let options = Options {
            job: self.job,
            ranks: self.ranks.clone(),
            network: network::Options {
                topology: self.topology.clone(),
                ranks_per_node: self.ranks_per_node,
            },
            filter: Filter { threads: self.threads.clone(), mpi_internals: self.mpi_internals },
        };
        Ok(Scope::new(profile, options)?)
    }
}

/// With no path, the newest profile here.
pub fn open(path: Option<&Path>) -> Result<Profile> {
    Ok(load::open(&path.map_or_else(load::newest, |path| Ok(path.to_owned()))?)?)
}

/// Splits `[PROFILE] NAME…`. A first word that is a known name is no path, unless it is a profile
/// and enough names follow it.
pub fn split_profile(
    words: &[PathBuf],
    is_name: impl Fn(&str) -> bool,
    names_needed: usize,
) -> (Option<&Path>, Vec<String>) {
    let is_path = |word: &&PathBuf| {
        !word.to_str().is_some_and(&is_name) || words.len() > names_needed && load::is_profile(word)
    };
    let path = words.first().filter(is_path);
    let names = words.iter().skip(path.into_iter().count()).map(|word| word.to_string_lossy().into_owned());
    (path.map(PathBuf::as_path), names.collect())
}

/// Figures from damaged data must never pass for sound, whichever table is asked for.
pub fn warn_of_damage(scope: &Scope) {
    health::unsound(scope).into_iter().for_each(crate::say);
}

/// The end of a message about an unknown name.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness =
        |name: &&str| strsim::normalized_damerau_levenshtein(&unknown.to_lowercase(), &name.to_lowercase());
    let nearest = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.map(|name| format!("; the nearest is \"{name}\"")).unwrap_or_default()
}
