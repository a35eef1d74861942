//! Starts a program with the collector in it, and records how it ends.
//!
//! - `program`: finds the program, and whether anything can be preloaded into it.
//! - `library`: puts the preloaded library where every host can load it, in the `cache`.
//! - `claim`: takes a directory for the profile. `recording`: writes the command's own records there.
//! - `environment`: the variables that load it, on every host.
//! - `child`: runs the program as if nothing stood between it and its parent. For that,
//!   `inheritance` hands on what rankscope was given, `signals` passes those on, and `ending` exits alike.
//! - `outside`: counts a program that cannot load the collector.

pub mod cache;
mod child;
mod claim;
mod ending;
mod environment;
mod inheritance;
mod library;
pub mod outside;
mod program;
mod recording;
mod signals;

pub use ending::exit_like;
pub use library::{Library, library};
pub use program::{CannotStart, Program};
pub use recording::{Ended, Recording};

use rankscope_format::launcher;

/// A full disk must not cost the user a place in the queue, so the program then runs unmeasured.
pub fn despite(
    error: anyhow::Error,
    program: &Program,
    form: &Form,
) -> anyhow::Result<std::process::ExitCode> {
    if !error.chain().filter_map(|cause| cause.downcast_ref()).any(is_full) {
        return Err(error);
    }
    if form.rank().is_none_or(|rank| rank == 0) {
        crate::say(format_args!("nothing is measured: {error:#}"));
    }
    Ok(exit_like(child::run(program, Vec::new())?.exit))
}

fn is_full(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::*;
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

pub enum Form {
    /// `rankscope run -- mpirun …`, or a program with no launcher.
    Whole,
    /// `mpirun … rankscope run -- …`: each rank has its own `rankscope`.
    PerRank { rank: u32, size: Option<u32>, key: Option<String> },
}

impl Form {
    pub fn detect() -> Form {
        // A job of one rank, such as an interactive shell, may run one profile after another.
        match launcher::seat().filter(|seat| seat.size != Some(1)) {
            Some(seat) => Form::PerRank { rank: seat.rank, size: seat.size, key: launcher::job_key() },
            None => Form::Whole,
        }
    }

    pub fn rank(&self) -> Option<u32> {
        match self {
            Form::Whole => None,
            Form::PerRank { rank, .. } => Some(*rank),
        }
    }
}
