//! Writes a host's file anew, with each writer's checkpoints folded into one.
//!
//! The new file takes the old one's name in one step, once it is whole and on disk. So a kill at any instant leaves
//! one or the other, and both give the same totals.
//!
//! - `fold`: what becomes of each kind of record. `dictionary`: the stacks, which many writers then share.

mod dictionary;
mod fold;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rankscope_format::chunk::Piece;
use rankscope_format::directory;
use rankscope_format::records::End;
use rayon::prelude::*;

use super::chunks::{Chunks, Found};
use super::writer::Writer;
use super::{Events, Request, files, programs};
use crate::base::{Error, Result};
use dictionary::Dictionary;
use fold::Fold;

/// What the name of a file that is being written ends in. Readers pass over it.
const UNFINISHED: &str = "condensing";

/// A file's length in bytes.
#[derive(Clone, Copy, Default)]
pub struct Shrinkage {
    pub before: u64,
    pub after: u64,
}

/// Condenses `paths`, which are among `all` the [`super::host_files`] of a profile.
/// One that is refused stays as it was, and holds up no other.
pub fn condense_all(paths: &[PathBuf], all: &[PathBuf]) -> Vec<Result<Shrinkage>> {
    crate::base::pool::start();
    let began = super::start_of_run(all);
    paths.par_iter().map(|path| condense(path, began)).collect()
}

fn condense(path: &Path, began: u64) -> Result<Shrinkage> {
    let original = fs::metadata(path).map_err(Error::reading(path))?;
    let contents = files::read(path, 0, &Request { events: Events::None, ..Request::default() })?;
    check_that_it_is_finished(path, &contents)?;
    let dictionary = Dictionary::if_worthwhile(&contents);
    drop(contents);
    let unfinished = path.with_added_extension(UNFINISHED);
    let replace = || {
        let file = File::create(&unfinished)?;
        file.set_permissions(original.permissions())?;
        write_folded(path, began, dictionary, &file)?;
        // Its age tells readers that processes which never ended are not running.
        file.set_modified(original.modified()?)?;
        file.sync_all()?;
        if fs::metadata(path)?.len() != original.len() {
            return Err(io::Error::other("it was written to meanwhile"));
        }
        fs::rename(&unfinished, path)?;
        Ok(Shrinkage { before: original.len(), after: file.metadata()?.len() })
    };
    replace().map_err(|cause| {
        let _ = fs::remove_file(&unfinished);
        Error::input(path, format!("cannot be condensed, and is as it was: {cause}"))
    })
}

/// A job that is suspended writes nothing, but its commands still hold their locks: one that runs a whole job on the
/// claim, and those that run a rank each on their host's file.
fn has_command(path: &Path) -> bool {
    let is_refused = |attempt| matches!(attempt, Err(TryLockError::WouldBlock));
    File::open(path.with_file_name(directory::CLAIM)).is_ok_and(|claim| is_refused(claim.try_lock_shared()))
        || File::open(path).is_ok_and(|file| is_refused(file.try_lock()))
}

/// The program that follows an `exec` is a writer of its own, if it is measured.
fn has_closed_the_file(writer: &Writer) -> bool {
    let end = writer.standing.status.as_ref().and_then(|status| status.end);
    matches!(end, Some(End::Exit(_) | End::Abort(_) | End::Exec | End::Unmeasured))
}

/// A process that still has the old file open would write to it unseen.
fn check_that_it_is_finished(path: &Path, contents: &files::Contents) -> Result<()> {
    let writers = || contents.writers.iter().map(|(_, writer)| writer);
    if writers().any(|writer| writer.lost_chunks > 0) {
        return Err(Error::input(path, "has lost some of its checkpoints, so it is left as it is"));
    }
    if contents.has_copies {
        return Err(Error::input(path, "holds the same processes twice, so it is left as it is"));
    }
    let here = programs::here();
    let is_running = |writer: &Writer| {
        writer.process.is_some() && !has_closed_the_file(writer) && programs::is_running(writer, &here)
    };
    if has_command(path) || writers().any(|writer| is_running(writer)) {
        return Err(Error::input(path, "belongs to a run that has not ended; condense it once that has"));
    }
    Ok(())
}

fn write_folded(path: &Path, began: u64, mut dictionary: Option<Dictionary>, new: &File) -> io::Result<()> {
    let old = File::open(path)?;
    let mut chunks = Chunks::new(old.try_clone()?, false)?;
    let mut out = BufWriter::new(new);
    let mut folds: IndexMap<u64, Fold> = IndexMap::new();
    let mut damage = Vec::new();
    while let Some(found) = chunks.next()? {
        match found {
            Found::Piece(Piece::Sound(chunk), _) => {
                let fold = folds.entry(chunk.writer).or_insert_with(|| Fold::new(chunk.writer, began));
                out.write_all(&fold.add_chunk(chunk, dictionary.as_mut())?)?;
            }
            Found::Piece(Piece::Damaged(_), extent) => damage.push(extent),
            Found::Skipped(_) => {}
        }
    }
    if let Some(dictionary) = &dictionary {
        out.write_all(&dictionary.chunks())?;
    }
    for fold in folds.into_values() {
        out.write_all(&fold.finish(dictionary.as_ref()))?;
    }
    // Such as a write that a kill cut short. Readers go on telling of it.
    for extent in damage {
        let mut bytes = vec![0; extent.length];
        old.read_exact_at(&mut bytes, extent.offset)?;
        out.write_all(&bytes)?;
    }
    out.flush()
}
