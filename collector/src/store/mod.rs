//! Where measurements wait for a checkpoint. A thread writes its own without a lock, and the thread that makes the
//! checkpoint, called the recorder, reads them meanwhile. The recorder may be the same thread, in a signal handler.
//!
//! - `sum`, `tallies`: numbers that grow. `ring`: events in order. `list`, [`interned`]: what is only ever added.
//! - `roster`: each thread's part of a probe. `lock`: the recorder's turn. `definitions`: ids for a profile.

pub(crate) mod definitions;
pub mod interned;
pub(crate) mod list;
pub(crate) mod lock;
pub(crate) mod ring;
pub(crate) mod roster;
pub(crate) mod sum;
pub(crate) mod tallies;
