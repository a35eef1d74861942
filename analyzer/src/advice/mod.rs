//! What the analyses say is worth doing.
//!
//! - [`findings`]: what to change. [`health`]: what was not measured, or not exactly.
//! - [`compare`]: what differs between runs. [`mapping`]: where ranks should sit.

pub mod compare;
pub mod findings;
pub mod health;
pub mod mapping;
