//! What every part of the collector may ask about the process. All of it may run in a signal handler.
//!
//! - [`mode`]: whether it is measured, paused or traced. [`process`]: who it is, and how it ends.
//! - [`problems`]: what could not be measured. [`faults`]: what stops the measuring.
//! - [`requests`]: asking for a checkpoint.

pub mod faults;
pub mod mode;
pub mod problems;
pub mod process;
pub mod requests;
