//! Reads all of a profile's files, a batch at a time, and gives their stacks the profile's ids.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::files::{self, Contents};
use super::processes::Joined;
use super::totals::Totals;
use super::writer::Writer;
use super::{Request, programs};
use crate::base::{Result, progress};
use crate::model::{Measure, Profile, Renumbering};
use crate::symbols;

const FILES_TO_A_THREAD: usize = 8;

#[derive(Default)]
pub struct Writers {
    pub commands: Vec<Writer>,
    pub(super) programs: Vec<Joined>,
    /// With those that have said too little to be either.
    pub count: usize,
}

/// How far a copy of a writer goes. One that has been condensed has few chunks, however far that is.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Reach {
    has_ended: bool,
    elapsed: u64,
    chunks: u32,
}

impl Reach {
    fn of(writer: &Writer) -> Reach {
        Reach {
            has_ended: writer.outcome.is_some(),
            elapsed: writer.standing.status.as_ref().map_or(0, |status| status.elapsed),
            chunks: writer.next_sequence,
        }
    }
}

/// Which copy of a writer is kept, if a file has been copied within the profile.
struct Kept {
    reach: Reach,
    index: usize,
}

/// A writer's id, and how far a file has it.
type Length = (u64, Reach);

/// Of two copies of one writer, the longer counts.
fn keep_longer<T>(kept: &mut Vec<T>, known: &mut FxHashMap<u64, Kept>, (id, reach): Length, item: T) {
    let copy = known.entry(id).or_insert(Kept { reach, index: kept.len() });
    if copy.index == kept.len() {
        kept.push(item);
    } else if copy.reach < reach {
        copy.reach = reach;
        kept[copy.index] = item;
    }
}

/// One file's, with the profile's ids.
struct OfFile {
    commands: Vec<(Length, Writer)>,
    programs: Vec<(Length, Joined)>,
}

fn sort_out((writers, ids): (files::Writers, Renumbering)) -> OfFile {
    let mut commands = Vec::new();
    let mut lengths = Vec::new();
    let mut measured = Vec::new();
    for (id, mut writer) in writers {
        let length = (id, Reach::of(&writer));
        if writer.launch.is_some() || writer.outcome.is_some() {
            commands.push((length, *writer));
        } else if writer.process.is_some() || writer.world.is_some() {
            writer.renumber(&ids);
            lengths.push(length);
            measured.push(*writer);
        }
    }
    OfFile { commands, programs: lengths.into_iter().zip(programs::of_writers(measured)).collect() }
}

/// Gives the profile all of a file but its writers.
fn absorb(path: &Path, contents: Contents, profile: &mut Profile) -> (files::Writers, Renumbering) {
    let ids = profile.code.absorb(contents.code);
    for found in &contents.symbols {
        symbols::apply(found, &mut profile.code);
    }
    profile.damage.extend((contents.damaged > 0).then(|| (path.to_owned(), contents.damaged)));
    if let Some(formulas) = contents.formulas {
        profile.formulas = formulas;
    }
    if contents.sampled != Measure::CpuTime {
        profile.sampled = contents.sampled;
    }
    (contents.writers, ids)
}

pub fn read(paths: &[PathBuf], request: &Request, profile: &mut Profile) -> Result<Writers> {
    let sizes = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len());
    progress::begin("reading", sizes.sum());
    let began = profile.began;
    let mut writers = Writers::default();
    let mut known_commands = FxHashMap::default();
    let mut known_programs = FxHashMap::default();
    let mut totals = Totals::default();
    for batch in paths.chunks(FILES_TO_A_THREAD * rayon::current_num_threads()) {
        let read: Vec<_> = batch.par_iter().map(|path| files::read(path, began, request)).collect();
        let mut absorbed = Vec::new();
        for (path, contents) in batch.iter().zip_eq(read) {
            let contents = contents?;
            let fits = totals
                .join(contents.totals)
                .and_then(|()| contents.writers.iter().try_for_each(|(_, writer)| totals.add_last(writer)));
            fits.ok_or_else(|| Totals::refusal(&profile.path))?;
            writers.count += contents.writers.len();
            absorbed.push(absorb(path, contents, profile));
        }
        for file in absorbed.into_par_iter().map(sort_out).collect::<Vec<_>>() {
            for (length, command) in file.commands {
                keep_longer(&mut writers.commands, &mut known_commands, length, command);
            }
            for (length, program) in file.programs {
                keep_longer(&mut writers.programs, &mut known_programs, length, program);
            }
        }
    }
    Ok(writers)
}
