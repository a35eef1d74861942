//! Loads any input into one [`Profile`], and works out what it means.
//!
//! Each folder uses only those before it, and a test holds that:
//!
//! - [`base`]: errors, text, sets of numbers, text files, progress and threads.
//! - [`model`]: the profile, which is what was measured and where it came from.
//! - [`symbols`]: names and lines for addresses. [`network`]: topologies, and where ranks sit in them.
//! - [`load`]: a file or folder for each input format.
//! - [`analysis`]: the [`Scope`], which is a profile with the user's choices, and a function for each question.
//! - [`advice`]: findings, health, comparison and mapping.
//! - [`views`]: each result as a table with typed columns, declared once.
//! - [`output`]: views as text, CSV and JSON, and other tools' formats.

pub mod advice;
pub mod analysis;
pub mod base;
#[cfg(any(test, feature = "builder"))]
pub mod builder;
pub mod load;
pub mod model;
pub mod network;
pub mod output;
pub mod symbols;
pub mod views;

pub use analysis::{Options, Scope};
pub use base::{Error, NumberSet, Result};
pub use model::Profile;
