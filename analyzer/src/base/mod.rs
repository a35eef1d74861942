//! What every other folder uses, and which knows nothing of profiles.

pub(crate) mod error;
pub mod files;
mod median;
mod numbers;
pub mod pool;
pub mod progress;
pub(crate) mod sheet;
pub mod text;

pub use error::{Error, Result};
pub use median::median;
pub use numbers::NumberSet;
