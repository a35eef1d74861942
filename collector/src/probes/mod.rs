//! A file or folder for each thing that is measured. Each has a [`probe::Probe`], through which the runtime reaches
//! it, and functions of its own for the wrappers. A probe uses only those before it:
//!
//! - `usage`: the kernel's totals for the process. [`deaths`]: the signals that end it and its children.
//! - [`files`]: I/O by file. `counters`: perf events and the kernel's accounting, by thread.
//! - [`timeline`]: traces, and the sample of bursts. [`calls`]: MPI calls, and the window that they lie in.
//! - [`regions`]: what the program marks. [`openmp`]: parallel regions and tasks. `samples`: stacks.

pub(crate) mod probe;

pub mod calls;
pub(crate) mod counters;
pub mod deaths;
pub mod files;
pub mod openmp;
pub mod regions;
pub(crate) mod samples;
pub mod timeline;
pub(crate) mod usage;
