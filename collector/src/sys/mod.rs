//! The machine, the kernel and the C library. All of it may run in a signal handler unless it says otherwise.
//!
//! - [`arch`]: what differs between processors. `syscall`: the way into the kernel.
//! - [`heap`], `mapping`: our own memory. `checked`: reading the program's.
//! - [`elf`]: loaded objects and their symbols. [`next`]: the definitions that ours hide.
//! - [`clock`], `timer`, `futex`, [`limits`], [`errno`]: one kernel service each.
//! - [`file`], [`descriptors`], `aside`: files, without disturbing the program's.
//! - [`signals`], [`signal_stack`], [`escape`]: masks and actions, and stacks of our own to work on.
//! - [`checkers`], `seccomp`: what else watches the program. `injection`: faults for a test.

#[macro_use]
pub(crate) mod syscall;
#[macro_use]
pub mod arch;
#[macro_use]
pub mod next;

pub(crate) mod aside;
pub(crate) mod checked;
pub mod checkers;
pub mod clock;
pub mod descriptors;
pub mod elf;
pub mod errno;
pub mod escape;
pub mod file;
pub mod futex;
pub mod heap;
pub(crate) mod injection;
pub(crate) mod kernel;
pub mod limits;
pub mod mapping;
pub(crate) mod seccomp;
pub mod signal_stack;
pub mod signals;
pub(crate) mod timer;
