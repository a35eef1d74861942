//! What only Python programs lose time to: imports, and the interpreter's lock.

use itertools::Itertools;
use rankscope_format::records::Reason;

use super::{Case, Finding, Kind};
use crate::analysis::culprit::Weights;
use crate::base::{NumberSet, text};
use crate::model::{Code, Measure, Owner, Place, Rank, Sample, Source, StackId};

/// Every import passes through this function of Python's own.
const IMPORTER: &str = "_find_and_load";
/// Most scripts import for a moment, so that is pointed out only above both of these.
const LEAST_IMPORTING: u64 = 500_000_000;
const MUCH_OF_THE_RUN: f64 = 0.2;

/// The `import` that the stack lies in, unless the time is in an MPI call, as it is when mpi4py starts MPI.
fn outermost_import(code: &Code, stack: StackId) -> Option<Source> {
    if code.places(stack).any(|place| matches!(place, Place::Routine(_))) {
        return None;
    }
    let is_importer = |frame: &Source| {
        code.owner(frame.function) == Some(Owner::Python) && code.name(frame.function) == IMPORTER
    };
    let frames = code.frames(stack).collect_vec();
    let callers = &frames[frames.iter().rposition(is_importer)?..];
    let is_outside_python =
        |frame: &&Source| code.owner(frame.function).is_some_and(|owner| owner != Owner::Python);
    // The interpreter imports by itself as it starts.
    callers.iter().find(is_outside_python).or(callers.first()).copied()
}

pub fn imports<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let code = case.scope.code();
    if !code.has_python() || case.scope.profile.sampled != Measure::CpuTime {
        return None;
    }
    let mut at_imports = rustc_hash::FxHashMap::default();
    let mut importing = |rank: &Rank| {
        let mut time = Weights::of_thread(rank, 0);
        time.retain(|stack| {
            at_imports.entry(stack).or_insert_with(|| outermost_import(code, stack)).is_some()
        });
        time
    };
    let all = case.entries.iter().map(|entry| (entry.rank, importing(entry.rank))).collect_vec();
    let (rank, longest) = all.iter().max_by_key(|(_, time)| time.total() as u64)?;
    let gain = longest.total() as u64;
    if gain < LEAST_IMPORTING || (gain as f64) < MUCH_OF_THE_RUN * case.longest_life as f64 {
        return None;
    }
    let by_line = longest.iter().filter_map(|(stack, time)| Some((at_imports[&stack]?, time as u64)));
    let (place, _) =
        by_line.into_grouping_map().sum().into_iter().max_by_key(|&(place, time)| (time, place.line))?;
    let in_users_code = longest.iter().filter(|&(stack, _)| runs_users_function(code, stack));
    if in_users_code.map(|(_, time)| time).sum::<f64>() > longest.total() / 2.0 {
        return None;
    }
    let on_files =
        rank.blocked.iter().filter(|blocked| blocked.reason == Reason::File && blocked.sample.thread == 0);
    let on_files = on_files.filter(|blocked| at_imports[&blocked.sample.stack].is_some());
    let on_files: u64 = on_files.map(|blocked| blocked.sample.weight).sum();
    let rank = *rank;
    case.explained.extend(at_imports.into_iter().filter_map(|(stack, import)| import.map(|_| stack)));
    case.importing = gain;
    case.importing_on_files = on_files;
    let (waiting, advice) = if on_files > gain / 2 {
        let advice = "Put the environment on a local disk or in one image file, since shared file systems are slow with many small files";
        (format!(", {} of it waiting for files", text::time(on_files)), advice)
    } else {
        (
            String::new(),
            "Import only what is used, and do more work in each run; \"python -X importtime\" lists the modules",
        )
    };
    Some(Finding {
        kind: Kind::Imports,
        gain,
        rank: Some(rank),
        place: Some(place),
        what: format!(
            "{} spends {} importing{waiting}, most{}",
            case.who(rank),
            text::time(gain),
            case.at(Some(place))
        ),
        advice,
        view: "lines",
    })
}

/// Whether a module of the user's does its work while it is being imported.
fn runs_users_function(code: &Code, stack: StackId) -> bool {
    let is_importer = |frame: &Source| code.name(frame.function) == IMPORTER;
    let mut inside = code.frames(stack).take_while(|frame| !is_importer(frame));
    inside.any(|frame| code.owner(frame.function) == Some(Owner::User))
}

pub fn gil<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let waits = |rank: &'a Rank| {
        rank.blocked.iter().filter(|blocked| blocked.reason == Reason::Gil).map(|blocked| blocked.sample)
    };
    let waited = |rank| waits(rank).map(|sample| sample.weight).sum::<u64>();
    let entry =
        case.entries.iter().max_by_key(|entry| waited(entry.rank)).filter(|entry| waited(entry.rank) > 0)?;
    let rank = entry.rank;
    let threads = waits(rank).map(|sample| sample.thread).unique().count().max(2) as u64;
    // With no lock the threads would still need cores.
    let cores = entry.run.cpus.parse::<NumberSet>().ok()?.len();
    let at_once = threads.min(cores).max(1);
    let gain = (waited(rank) / threads).min(case.runtime - case.runtime / at_once);

    let code = case.scope.code();
    let holds_it = |sample: &Sample| {
        code.frames(sample.stack).next().is_some_and(|frame| code.owner(frame.function).is_some())
    };
    let holding: Weights =
        rank.samples.iter().filter(holds_it).map(|sample| (sample.stack, sample.weight)).collect();
    let whole = case.judge.totals(&rank.samples.iter().map(|sample| (sample.stack, sample.weight)).collect());
    let holder = case.judge.culprit(&holding, &whole);
    let held = holder.map(|_| format!(", which is held most{}", case.within(holder)));
    Some(Finding {
        kind: Kind::Gil,
        gain,
        rank: Some(rank),
        place: holder.map(|culprit| culprit.place),
        what: format!(
            "{} has threads that wait {} for the GIL{}",
            case.who(rank),
            text::time(waited(rank)),
            held.unwrap_or_default()
        ),
        advice: "Only one thread runs Python at a time, so use processes or a free-threaded Python, or move that work into numpy",
        view: "functions",
    })
}
