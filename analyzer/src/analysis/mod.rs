//! A function for each question that can be put to a profile. Each takes a [`Scope`] and gives a typed result.
//!
//! - What every second went to: [`ledger`], [`waiting`], [`blocked`].
//! - Where the time goes: [`calls`], [`mpi`], [`io`], [`openmp`], [`regions`], [`threads`], [`counters`], [`usage`].
//! - What else it takes: [`memory`], [`heap`], [`energy`]. When: [`series`]. Where MPI is used: [`communicators`].
//! - How the run is built: [`phases`], [`groups`], [`traffic`], [`ensemble`], [`efficiency`], [`trace`], [`tasks`].
//! - How it stands: [`overview`], [`whereabouts`], [`crash`].
//! - What they share: [`blame`] picks the user's own function from a stack, [`culprit`] names the cause of a loss,
//!   and [`spread`] sums over ranks.

pub mod blame;
pub mod blocked;
mod cache;
pub mod calls;
pub mod communicators;
pub mod counters;
pub mod crash;
pub mod culprit;
pub mod efficiency;
pub mod energy;
pub mod ensemble;
mod filter;
pub mod groups;
pub mod heap;
pub mod io;
pub mod ledger;
pub mod memory;
pub mod mpi;
pub mod openmp;
pub mod overview;
pub mod phases;
pub mod regions;
mod scope;
pub mod series;
pub mod spread;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod threads;
pub mod trace;
pub mod traffic;
pub mod usage;
pub mod waiting;
pub mod whereabouts;

pub use filter::Filter;
pub use scope::{Options, Scope};
