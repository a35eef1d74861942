//! Reads host files into what each writer said.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use rankscope_format::chunk::{self, Piece, Unreadable};
use rankscope_format::records::{Formula, Record, Symbols};
use rustc_hash::FxBuildHasher;

use super::totals::Totals;
use super::writer::{MAX_DEPTH, Writer};
use crate::base::{Error, Result, progress};
use crate::model::series::Stretch;
use crate::model::{Code, Measure};

pub type Writers = IndexMap<u64, Writer, FxBuildHasher>;

/// One file. Its stacks are its own, so that files can be read at the same time.
#[derive(Default)]
pub struct Contents {
    pub writers: Writers,
    pub code: Code,
    pub symbols: Vec<Symbols>,
    pub formulas: Option<Vec<Formula>>,
    pub sampled: Measure,
    pub damaged: u64,
    pub totals: Totals,
}

/// When the first command or process in a file started, since the Unix epoch.
pub fn first_start(file: &Path) -> Option<u64> {
    let first_record = |length: u64| {
        let mut start = Vec::new();
        std::fs::File::open(file).ok()?.take(length).read_to_end(&mut start).ok()?;
        let Piece::Sound(chunk) = chunk::pieces(&start).next()? else { return None };
        chunk.record().ok()
    };
    // A command line is seldom long, and never over a few megabytes.
    match [4 << 10, 8 << 20].into_iter().find_map(first_record)? {
        Record::Launch(launch) => Some(launch.started),
        Record::Process(process) => Some(process.started),
        _ => None,
    }
}

/// `began` is the start of the run.
pub fn read(file: &Path, began: u64, stretch: Option<Stretch>) -> Result<Contents> {
    let bytes = std::fs::read(file).map_err(Error::reading(file))?;
    let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
    let mut contents = Contents::default();
    let mut writers = Writers::default();
    for piece in chunk::pieces(&bytes) {
        let chunk = match piece {
            Piece::Sound(chunk) => chunk,
            Piece::Damaged(length) => {
                contents.damaged += length as u64;
                continue;
            }
        };
        let writer = writers.entry(chunk.writer).or_insert_with(|| Writer::new(modified));
        // An earlier number means that the file has been appended to a copy of itself.
        let Some(gap) = chunk.sequence.checked_sub(writer.next_sequence) else { continue };
        writer.lost_chunks += u64::from(gap);
        writer.next_sequence = chunk.sequence.saturating_add(1);
        match chunk.record() {
            Ok(record) => {
                contents.totals.add(&record, &contents.sampled).ok_or_else(|| Totals::refusal(file))?;
                writer.follower.observe(&record, began);
                writer.read(record, stretch, &mut contents).ok_or_else(|| {
                    Error::input(file, format!("nests stacks or regions over {MAX_DEPTH} deep"))
                })?;
            }
            Err(Unreadable::Malformed) => writer.lost_chunks += 1,
            Err(Unreadable::Newer) => {
                return Err(Error::input(file, "was written by a newer rankscope; upgrade to read it"));
            }
        }
    }
    let mut events = Arc::default();
    for writer in writers.values_mut() {
        writer.finish(&mut contents);
        // Nearly all processes have the same list.
        if writer.events == events {
            writer.events = Arc::clone(&events)
        } else {
            events = writer.events.clone()
        }
    }
    progress::advance(bytes.len() as u64);
    Ok(Contents { writers, ..contents })
}
