//! Where a command's output goes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use rankscope_analyzer::load;

/// Runs `write` on the file, or on standard output with no path or `-`.
pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        write(&mut out).and_then(|()| out.flush())
    };
    match path.filter(|path| *path != Path::new("-")) {
        None => buffered(&mut io::stdout().lock()).context("cannot write the output"),
        Some(path) if path.is_file() && load::is_profile(path) => {
            bail!("{} is part of a profile; choose another name", path.display())
        }
        Some(path) => File::create(path)
            .and_then(|mut file| buffered(&mut file))
            .with_context(|| format!("cannot write {}", path.display())),
    }
}

pub fn print(text: &str) -> Result<()> {
    write_to(None, |out| out.write_all(text.as_bytes()))
}

pub fn make_directory(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).with_context(|| format!("cannot make the directory {}", path.display()))
}
