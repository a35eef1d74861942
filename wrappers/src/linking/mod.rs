//! How this library's symbols and the program's find each other.
//!
//! - `libraries`, `sites`: definitions that are not in the global scope.
//! - `weak`: keeps our names from answering for an MPI or an OpenMP runtime that is not there.
//! - `memory`, `unwinder`: what compiled Rust calls without being asked, bound in ways of our own.

pub mod libraries;
pub mod memory;
pub mod sites;
mod unwinder;
pub mod weak;
