//! `gmon.out`, which a program built with `-pg` writes: a histogram of addresses, and counts of calls.
//! `sys/gmon_out.h` gives the layout. Each file becomes a rank.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use rankscope_format::records::Mark;
use rustc_hash::FxHashMap;

use crate::base::{Error, Result};
use crate::model::{CallCount, Code, FunctionId, Job, Origin, Place, Profile, Rank, Sample, State};
use crate::symbols::{self, Binary};

pub const MAGIC: &[u8] = b"gmon";
/// Paths are followed while they have at least this share of a file's time, which bounds their number.
const SMALLEST_PATH: f64 = 1e-4;
const MAX_DEPTH: usize = 200;

#[derive(Default)]
struct Contents {
    /// Address, samples and nanoseconds.
    bins: Vec<(u64, u64, u64)>,
    /// From, to, and how often.
    arcs: Vec<(u64, u64, u64)>,
    end: u64,
}

fn number(bytes: &mut &[u8], size: usize) -> Option<u64> {
    Some(bytes.split_off(..size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn parse(mut bytes: &[u8]) -> Option<Contents> {
    let bytes = &mut bytes;
    if bytes.split_off(..20)?[4..8] != [1, 0, 0, 0] {
        return None;
    }
    let mut contents = Contents::default();
    while let Some(tag) = number(bytes, 1) {
        match tag {
            0 => {
                let low = number(bytes, 8)?;
                let high = number(bytes, 8)?;
                let size = number(bytes, 4)?;
                let rate = number(bytes, 4)?;
                bytes.split_off(..16)?;
                contents.end = high;
                for bin in 0..size {
                    if let count @ 1.. = number(bytes, 2)? {
                        // The last byte of a bin is in a function even where padding comes before that.
                        let offset = (u128::from(high.checked_sub(low)?) * u128::from(bin + 1)
                            / u128::from(size)) as u64;
                        contents.bins.push((
                            (low + offset).saturating_sub(1),
                            count,
                            (count * 1_000_000_000).checked_div(rate)?,
                        ));
                    }
                }
            }
            1 => contents.arcs.push((number(bytes, 8)?, number(bytes, 8)?, number(bytes, 4)?)),
            2 => _ = number(bytes, 4).and_then(|blocks| bytes.split_off(..16 * blocks as usize))?,
            _ => return None,
        }
    }
    Some(contents)
}

pub fn load(files: &[PathBuf], executable: Option<&Path>, profile: &mut Profile) -> Result<()> {
    let executable = executable
        .ok_or_else(|| Error::input(&files[0], "holds only addresses; name its program with --executable"))?;
    let binary = Binary::open(executable)
        .map_err(|reason| Error::input(executable, format!("cannot be used: {reason}")))?;
    profile.origin = Origin::Gmon;
    let module = profile.code.add_module(binary.as_module());
    let text_ends = text_ends(&binary);
    let read = |file: &PathBuf| {
        let contents = parse(&std::fs::read(file).map_err(Error::reading(file))?).ok_or_else(|| {
            Error::input(file, "is cut short or damaged, or is not from a 64-bit glibc program")
        })?;
        // The file has no build id, but its histogram ends where the program's code does.
        if text_ends.iter().all(|end| end.abs_diff(contents.end) > 16) {
            return Err(Error::input(
                file,
                format!("was not written by this build of {}", executable.display()),
            ));
        }
        Ok(contents)
    };
    let files: Vec<Contents> = files.iter().map(read).collect::<Result<_>>()?;
    for contents in &files {
        for address in
            contents.bins.iter().map(|bin| bin.0).chain(contents.arcs.iter().flat_map(|arc| [arc.0, arc.1]))
        {
            profile.code.add_stack(None, Place::Code(module, address));
        }
    }
    profile.code.add_stack(None, Place::Mark(Mark::Cut));
    symbols::name_addresses(profile);
    let code = &mut profile.code;
    let rank = |(number, contents): (u32, &Contents)| Rank {
        number,
        ..rank(code, contents, |address| Place::Code(module, address))
    };
    profile.jobs.push(Job { mpi: None, ranks: (0..).zip(&files).map(rank).collect(), ..Job::default() });
    Ok(())
}

/// GNU ld and lld end the code with its last section, and gold with the segment that holds the constants too.
fn text_ends(binary: &Binary) -> Vec<u64> {
    let elf = binary.headers();
    let sections = elf.section_headers.iter().filter(|section| section.is_executable());
    let segments = elf.program_headers.iter().filter(|segment| segment.is_executable());
    let last_section = sections.map(|section| section.sh_addr.saturating_add(section.sh_size)).max();
    segments.map(|segment| segment.p_vaddr.saturating_add(segment.p_memsz)).chain(last_section).collect()
}

fn function(code: &Code, place: Place) -> FunctionId {
    code.sources(place)[0].function
}

fn rank(code: &mut Code, contents: &Contents, place: impl Fn(u64) -> Place) -> Rank {
    let arcs = contents
        .arcs
        .iter()
        .map(|&(from, to, calls)| (function(code, place(to)), (place(from), calls)))
        .collect_vec();
    let counts =
        arcs.iter().map(|&(callee, (from, calls))| CallCount { caller: function(code, from), callee, calls });
    let call_counts = Some(counts.collect());
    let calls = DiGraphMap::<FunctionId, ()>::from_edges(
        arcs.iter().map(|&(callee, (from, _))| (function(code, from), callee)),
    );
    let cycles: FxHashMap<FunctionId, usize> = tarjan_scc(&calls)
        .into_iter()
        .enumerate()
        .flat_map(|(cycle, members)| members.into_iter().map(move |member| (member, cycle)))
        .collect();
    let entries = contents
        .arcs
        .iter()
        .map(|&(from, to, calls)| (cycles[&function(code, place(to))], (place(from), place(to), calls)));
    let mut sharer = Sharer {
        entries: entries
            .filter(|&(cycle, (from, _, calls))| calls > 0 && cycle != cycles[&function(code, from)])
            .into_group_map(),
        least: SMALLEST_PATH * contents.bins.iter().map(|bin| bin.2 as f64).sum::<f64>(),
        cycles,
        code,
        samples: Vec::new(),
    };
    // A function that was called has a row, even with no sample.
    let called =
        contents.arcs.iter().map(|arc| (arc.1, 0, 0)).chain(contents.arcs.iter().map(|arc| (arc.0, 0, 0)));
    for (address, count, time) in contents.bins.iter().copied().chain(called) {
        let first = sharer.samples.len();
        sharer.share(&mut vec![place(address)], time);
        sharer.samples[first].count = count;
    }
    Rank {
        state: State::Finished,
        samples: sharer.samples.into_iter().collect(),
        call_counts,
        ..Rank::default()
    }
}

/// Makes stacks by gprof's assumption, that every call of a function costs the same.
struct Sharer<'a> {
    code: &'a mut Code,
    /// Functions that call one another are one cycle, and any other is a cycle of its own.
    cycles: FxHashMap<FunctionId, usize>,
    /// The calls into each cycle from outside it: from, to, and how often.
    entries: HashMap<usize, Vec<(Place, Place, u64)>>,
    least: f64,
    samples: Vec<Sample>,
}

impl Sharer<'_> {
    /// Shares the time of a path, innermost first, among the callers of its outermost function.
    fn share(&mut self, path: &mut Vec<Place>, time: u64) {
        let depth = path.len();
        let outermost = function(self.code, path[path.len() - 1]);
        let callers = self
            .cycles
            .get(&outermost)
            .and_then(|cycle| self.entries.get(cycle))
            .cloned()
            .unwrap_or_default();
        if callers.is_empty()
            || time == 0
            || (callers.len() > 1 && (time as f64) < self.least)
            || depth >= MAX_DEPTH
        {
            let cut = (!callers.is_empty() && time > 0).then_some(Place::Mark(Mark::Cut));
            let stack = cut
                .iter()
                .chain(path.iter().rev())
                .fold(None, |caller, &place| Some(self.code.add_stack(caller, place)));
            return self.samples.extend(stack.map(|stack| Sample {
                thread: 0,
                stack,
                count: 0,
                weight: time,
            }));
        }
        let mut calls_left = callers.iter().map(|caller| caller.2).sum::<u64>();
        let mut time_left = time;
        for (from, to, calls) in callers {
            let part = (u128::from(time_left) * u128::from(calls) / u128::from(calls_left)) as u64;
            calls_left -= calls;
            time_left -= part;
            path.extend((function(self.code, to) != outermost).then_some(to));
            path.push(from);
            self.share(path, part);
            path.truncate(depth);
        }
    }
}
