//! Text files as people save them.

use std::fs;
use std::path::Path;

use super::{Error, Result};

/// A text file in UTF-8, or in the encoding that its byte-order mark gives, with any line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(Error::reading(path))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}
