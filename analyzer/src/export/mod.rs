//! Files for other programs to read.

pub mod mpitrace;
mod rows;

pub use rows::{csv, json};
