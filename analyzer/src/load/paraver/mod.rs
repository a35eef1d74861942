//! Paraver traces. All the time that was traced counts as measured, state 1 is the useful time, and each application
//! is a job.
//!
//! - `records`, `names`: the files. `codes`: the numbers in them.
//! - `lanes`, with `counters` and `functions`: one thread. `jobs`: one application.

pub(crate) mod codes;
mod counters;
mod functions;
mod jobs;
mod lanes;
mod names;
mod records;

use std::path::Path;

use itertools::Itertools;
use rankscope_format::records::Mark;
use rustc_hash::FxHashMap;

use crate::base::{Error, Result, text};
use crate::model::timeline::Lane;
use crate::model::{Code, JobId, Origin, Place, Profile, StackId};
use codes::*;
use jobs::{Lanes, Trace};
use lanes::Built;
use names::Names;
use records::Records;

pub fn load(path: &Path, profile: &mut Profile) -> Result<()> {
    let mut records = Records::read(path)?;
    let names = Names::read(path)?;
    check_whole(&records).map_err(|problem| Error::input(path, problem))?;
    let lanes = build_lanes(&mut records, &names, &mut profile.code);
    profile.code.name_the_rest();
    let counters = records.counters.iter().map(|&kind| counter_name(kind, &names)).collect_vec();
    profile.formulas = super::imported::formulas(&counters);
    let trace = Trace { code: &profile.code, end: records.end, counters, nodes: &names.nodes };
    for (number, (application, lanes)) in (0..).zip(records.applications.iter().zip(lanes)) {
        profile.jobs.push(jobs::job(JobId(number), application, lanes, &trace));
    }
    profile.origin = Origin::Paraver;
    profile.impossible_counters = records.impossible.iter().map(|&kind| counter_name(kind, &names)).collect();
    Ok(())
}

fn check_whole(records: &Records) -> Result<(), String> {
    let threads = records.applications.iter().flat_map(|application| application.threads.values());
    let reached = threads.flat_map(|thread| &thread.states).map(|state| state.1).max();
    let reached = reached.ok_or("has no state records, so its useful time is not known")?;
    if reached < records.end - records.end / 100 {
        let [reached, end] = [reached, records.end].map(text::time);
        return Err(format!("is cut short: its records end at {reached}, and its header at {end}"));
    }
    Ok(())
}

/// By application.
fn build_lanes(records: &mut Records, names: &Names, code: &mut Code) -> Vec<Lanes> {
    let sites = records.sites.iter().map(|site| functions::call_site(site, names, code)).collect_vec();
    let sampled =
        records.sampled.iter().map(|callers| functions::sampled_stack(callers, names, code)).collect_vec();
    let column = |name: &str| records.counters.iter().position(|&kind| counter_name(kind, names) == name);
    let for_ipc = column("instructions").zip(column("cycles"));
    let mut states = FxHashMap::default();
    let mut all = Vec::new();
    for application in &mut records.applications {
        let mut lanes = Lanes::new();
        let mut first = 0;
        for (&(rank, number), thread) in
            application.threads.iter_mut().filter(|(_, thread)| !thread.states.is_empty())
        {
            let site_of = |state| *states.entry(state).or_insert_with(|| state_site(state, names, code));
            let mut built = Built::new(thread, &sites, records.counters.len(), site_of);
            let (regions, spans) = functions::regions(thread, names, records.end);
            let samples = functions::samples(thread, &sampled);
            built.regions = regions;
            built.lane = Lane {
                rank,
                thread: number,
                is_main: number == 0,
                first,
                readings: for_ipc
                    .filter(|_| !samples.is_empty())
                    .map(|columns| counters::readings(thread, columns.into()))
                    .unwrap_or_default(),
                samples,
                regions: spans,
                ..built.lane
            };
            first += built.lane.calls.len() as u32;
            lanes.insert((rank, number), built);
        }
        all.push(lanes);
    }
    all
}

/// What stands for a call in a state that is neither MPI nor computation.
fn state_site(state: u64, names: &Names, code: &mut Code) -> StackId {
    let name =
        names.states.get(&state).map_or("(no state)".into(), |name| format!("({})", name.to_lowercase()));
    let place =
        if state == NOT_TRACED { Place::Mark(Mark::Paused) } else { Place::Routine(code.add_text(&name)) };
    code.add_stack(None, place)
}

/// The `.pcf` file has `PAPI_L1_DCM [L1D cache misses]`, or `(PAPI_L1_DCM) L1D cache misses`.
fn counter_name(kind: u64, names: &Names) -> String {
    let known = KNOWN_COUNTERS.iter().find(|known| known.0 == kind).map(|known| known.1);
    let named = || Some(names.types.get(&kind)?.split_whitespace().next()?.trim_matches(['(', ')']));
    known.or_else(named).map_or(kind.to_string(), String::from)
}
