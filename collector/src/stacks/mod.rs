//! Where the program is: its binaries, its stacks and its call sites. All of it may run in a signal handler.
//!
//! - `word`: a frame in one machine word. [`image`]: where a loaded binary lies. `origin`: the file that it came from.
//! - [`modules`]: the binaries seen so far. `copies`: keeps those whose files are replaced. [`closing`]: when one may go.
//! - `unwind`: walks a stack. [`sites`]: where a call was made. `dictionary`: gives stacks their ids in a profile.
//! - [`python`]: an interpreter's frames. `generated`: a JIT compiler's. `functions`: the names of both.

pub mod closing;
pub(crate) mod copies;
pub(crate) mod dictionary;
mod functions;
mod generated;
pub mod image;
pub mod modules;
mod origin;
pub mod python;
pub mod sites;
pub(crate) mod unwind;
pub(crate) mod word;
