//! The preloaded library: every C symbol that rankscope exports. Each turns a call into events for
//! the collector and forwards it to the definition that it hides.
//!
//! - `mpi`: the MPI routines, from the table in `routines.txt`, and the ABIs they are read with.
//! - `system`: the C library's functions for threads, processes, signals and descriptors.
//! - `openmp`: GCC's runtime, and the tools interface of the others. `io`: POSIX calls and stdio. `heap`: the allocator.
//! - `regions`: what the region API in `api/` forwards to. `annotations`: the regions that programs mark for other tools.
//! - `linking`: how this library's symbols and the program's find each other.
//! - `frame`: the assembly that lets one function take a call of any signature.

#[macro_use]
extern crate rankscope_collector;

#[macro_use]
mod frame;
mod annotations;
mod heap;
mod io;
mod linking;
mod mpi;
mod openmp;
mod regions;
mod system;

#[global_allocator]
static HEAP: rankscope_collector::sys::heap::Heap = rankscope_collector::sys::heap::Heap;
