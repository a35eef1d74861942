//! The preloaded library: every C symbol that rankscope exports. Each turns a call into events for
//! the collector and forwards it to the definition that it hides.
//!
//! - `mpi`: the MPI routines, from the table in `routines.txt`, and the ABIs they are read with.
//! - `system`: the C library's functions for threads, processes, signals and descriptors.
//! - `openmp`: GCC's runtime, and the tools interface of the others. `io`: POSIX calls and stdio.
//! - `libraries`: finds a definition that is not in the global scope.
//! - `regions`: what the region API in `api/` forwards to.
//! - `frame`: the assembly that lets one function take a call of any signature.

#[macro_use]
mod frame;
mod io;
mod libraries;
mod mpi;
mod openmp;
mod regions;
mod system;
