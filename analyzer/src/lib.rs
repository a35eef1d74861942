//! Loads any input into one [`Profile`], and works out what it means. Each analysis is a function
//! from a [`Scope`] (a profile, with the user's choice of ranks and options) to a typed result, which
//! the report, the tables and the screens all show.
//!
//! - [`profile`]: the model. [`load`]: filling it. [`symbols`]: names and lines from binaries. [`progress`]: how far.
//! - [`overview`], [`calls`], [`mpi`], [`counters`], [`regions`], [`usage`], [`traffic`], [`efficiency`],
//!   [`trace`], [`phases`], [`groups`], [`whereabouts`], [`openmp`], [`io`],
//!   [`ensemble`], [`health`]: the analyses.
//! - [`findings`]: what they say is worth changing. [`compare`]: what differs between runs.
//! - [`network`]: topologies, and where ranks sit in them. [`mapping`]: where they should.
//! - [`report`]: results as text. [`tables`]: as rows. [`export`]: as files for other programs.
//! - [`spread`], [`text`]: statistics over ranks, and numbers and names for people to read.
//! - [`pool`]: the threads that share the work.

pub mod calls;
pub mod compare;
pub mod counters;
mod crash;
pub mod efficiency;
pub mod ensemble;
mod error;
pub mod export;
pub mod findings;
pub mod groups;
pub mod health;
pub mod io;
pub mod load;
pub mod mapping;
pub mod mpi;
pub mod network;
pub mod openmp;
pub mod overview;
mod paraver;
pub mod phases;
pub mod pool;
pub mod profile;
pub mod progress;
pub mod regions;
pub mod report;
mod scope;
pub mod spread;
pub mod symbols;
pub mod tables;
pub mod text;
pub mod trace;
pub mod traffic;
pub mod usage;
pub mod whereabouts;

pub use error::{Error, Result};
pub use profile::Profile;
pub use scope::{NumberSet, Options, Scope};
