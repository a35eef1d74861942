//! What the analyses say is worth doing.
//!
//! - [`findings`]: what to change. [`health`]: what was not measured, or not exactly.
//! - [`compare`]: what differs between runs. [`mapping`]: where ranks should sit.
//! - [`scaling`]: what will take the time on more ranks. [`history`]: what many runs show together.

pub mod compare;
pub mod findings;
pub mod health;
pub mod history;
pub mod mapping;
pub mod scaling;
