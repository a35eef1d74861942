//! Reads host files into what each writer said.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use rankscope_format::chunk::{self, Piece, Unreadable};
use rankscope_format::records::{Formula, Record, Symbols};
use rustc_hash::FxHashMap;

use super::chunks::{Chunks, Found};
use super::stacks::{MAX_DEPTH, Stacks};
use super::totals::Totals;
use super::writer::Writer;
use super::{Events, Request};
use crate::base::{Error, Result};
use crate::model::series::Stretch;
use crate::model::{Code, Measure};

/// Each with its id. A file that has been appended to a copy of itself has them more than once.
pub type Writers = Vec<(u64, Box<Writer>)>;

/// One file. Its stacks are its own, so that files can be read at the same time.
#[derive(Default)]
pub struct Contents {
    pub writers: Writers,
    pub code: Code,
    /// By the id of a writer that has only defined stacks, for others to use.
    pub shared_stacks: FxHashMap<u64, Stacks>,
    pub symbols: Vec<Symbols>,
    pub formulas: Option<Vec<Formula>>,
    pub sampled: Measure,
    pub damaged: u64,
    /// It holds some writer more than once.
    pub has_copies: bool,
    pub totals: Totals,
}

/// When the first command or process in a file started, since the Unix epoch.
pub fn first_start(file: &Path) -> Option<u64> {
    let first_record = |length: u64| {
        let mut start = Vec::new();
        File::open(file).ok()?.take(length).read_to_end(&mut start).ok()?;
        let Piece::Sound(chunk) = chunk::pieces(&start).next()? else { return None };
        chunk.records().ok()?.into_iter().next()
    };
    // A command line is seldom long, and never over a few megabytes.
    match [4 << 10, 8 << 20].into_iter().find_map(first_record)? {
        Record::Launch(launch) => Some(launch.started),
        Record::Process(process) => Some(process.started),
        _ => None,
    }
}

pub fn newer(path: &Path) -> Error {
    Error::input(path, "was written by a newer rankscope; upgrade to read it")
}

/// Whether they are what a condensed file has for all its writers.
pub fn defines_shared_stacks(records: &[Record]) -> bool {
    matches!(records, [Record::Modules(_), Record::Functions(_), Record::Frames(_)])
}

type Refusal = fn(&Path) -> Error;

fn take(
    record: Record,
    writer: &mut Writer,
    contents: &mut Contents,
    began: u64,
    stretch: Option<Stretch>,
) -> Result<(), Refusal> {
    if writer.is_finished {
        return Ok(());
    }
    contents.totals.add(&record, &contents.sampled).ok_or(Totals::refusal as Refusal)?;
    if let Record::Condensed(condensed) = record {
        if stretch.is_some() {
            return Err(|path| {
                Error::input(path, "has been condensed, so --from and --to no longer apply to it")
            });
        }
        writer.restore(*condensed);
        // Nothing follows, and its data is still in the processor's cache.
        writer.finish(contents);
        return Ok(());
    }
    writer.follower.observe(&record, began);
    let too_deep: Refusal =
        |path| Error::input(path, format!("nests stacks or regions over {MAX_DEPTH} deep"));
    writer.read(record, stretch, contents).ok_or(too_deep)
}

/// `began` is the start of the run.
pub fn read(path: &Path, began: u64, request: &Request) -> Result<Contents> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
    let mut chunks = Chunks::new(file, request.events == Events::None).map_err(Error::reading(path))?;
    let shared_path: Arc<Path> = path.into();
    let mut contents = Contents::default();
    let mut writers = Writers::new();
    let mut latest_copies = FxHashMap::default();
    while let Some(found) = chunks.next().map_err(Error::reading(path))? {
        let (id, sequence) = match found {
            Found::Piece(Piece::Sound(chunk), _) => (chunk.writer, chunk.sequence),
            Found::Skipped(header) => (header.writer, header.sequence),
            Found::Piece(Piece::Damaged(length), _) => {
                contents.damaged += length as u64;
                continue;
            }
        };
        if contents.shared_stacks.contains_key(&id) {
            continue;
        }
        if sequence == 0 || !latest_copies.contains_key(&id) {
            contents.has_copies |= latest_copies.insert(id, writers.len()).is_some();
            writers.push((id, Box::new(Writer::new(modified))));
        }
        let writer = &mut writers[latest_copies[&id]].1;
        // These are of another copy, whose first chunk is damaged.
        if sequence < writer.next_sequence || writer.is_finished {
            contents.has_copies = true;
            continue;
        }
        let gap = sequence - writer.next_sequence;
        writer.lost_chunks += u64::from(gap);
        writer.next_sequence = sequence.saturating_add(1);
        let Found::Piece(Piece::Sound(chunk), extent) = found else { continue };
        if chunk.is_of_events() {
            if request.events != Events::None {
                writer.note_events(&shared_path, id, extent);
            }
            continue;
        }
        match chunk.records() {
            Ok(records) => {
                let only_defines = sequence == 0 && defines_shared_stacks(&records);
                for record in records {
                    take(record, writer, &mut contents, began, request.stretch)
                        .map_err(|refusal| refusal(path))?;
                }
                if only_defines {
                    contents.shared_stacks.insert(id, std::mem::take(&mut writer.stacks));
                }
            }
            Err(Unreadable::Malformed) => writer.lost_chunks += 1,
            Err(Unreadable::Newer) => return Err(newer(path)),
        }
    }
    let mut events = Arc::default();
    for (_, writer) in &mut writers {
        if !writer.is_finished {
            writer.finish(&mut contents);
        }
        // Nearly all processes have the same list.
        if writer.events == events {
            writer.events = Arc::clone(&events)
        } else {
            events = writer.events.clone()
        }
    }
    Ok(Contents { writers, ..contents })
}
