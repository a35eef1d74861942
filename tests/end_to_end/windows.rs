//! Reading a trace in windows, or not at all, gives what reading it whole does.

use std::collections::BTreeMap;

use rankscope_analyzer::load::{self, Events, Request};
use rankscope_analyzer::views::{self, VIEWS, View};
use rankscope_analyzer::{Options, Profile, Scope, output};

use crate::harness::{Scratch, Table, assert_near};
use crate::mpis::{self, OPEN_MPI};

fn open(scratch: &Scratch, events: Events) -> Profile {
    load::open_any(&[scratch.path("p")], &Request { events, ..Request::default() }).unwrap()
}

/// Or why there is none.
fn table(profile: &Profile, make: views::MakeTable) -> String {
    let scope = Scope::new(profile, Options::default()).unwrap();
    let mut out = Vec::new();
    match make(&scope) {
        Ok(table) => output::csv(table, &mut out).unwrap(),
        Err(refusal) => return refusal.to_string(),
    }
    String::from_utf8(out).unwrap()
}

fn section(profile: &Profile, view: &View) -> String {
    let scope = Scope::new(profile, Options::default()).unwrap();
    output::report::report(&scope, &[view], output::report::Style::top(32))
}

fn trace_lammps(scratch: &Scratch, options: &str) {
    let launcher = OPEN_MPI.launcher(4);
    scratch.run(&format!(
        "rm -rf p; rankscope run -o p {options} -- {launcher} lmp -in $MELT -log none -screen none"
    ));
}

#[test]
fn views_of_totals_need_no_events() {
    let scratch = Scratch::new();
    for options in ["--trace", "--heap"] {
        trace_lammps(&scratch, options);
        let [whole, bare] = [Events::Whole, Events::None].map(|events| open(&scratch, events));
        assert!(bare.jobs.iter().all(|job| job.timeline.lanes.is_empty()));
        for view in VIEWS.iter().filter(|view| view.is_of_totals) {
            for make in [view.table, view.per_rank, view.exported].into_iter().flatten() {
                assert_eq!(table(&bare, make), table(&whole, make), "{}", view.id);
            }
            assert_eq!(section(&bare, view), section(&whole, view));
        }
    }
}

/// The number of waits and their nanoseconds.
pub fn waits_by_cause(waits: &Table) -> BTreeMap<String, [u64; 2]> {
    let mut sums: BTreeMap<String, [u64; 2]> = BTreeMap::new();
    for row in &waits.0 {
        let sum = sums.entry(row.cells("kind rank routine function cause_rank")).or_default();
        sum[0] += row.number("calls") as u64;
        sum[1] += (row.number("time_s") * 1e9).round() as u64;
    }
    sums
}

#[track_caller]
fn assert_windows_agree(scratch: &Scratch, what: &str) {
    let figures = |events| {
        let profile = open(scratch, events);
        assert_eq!(profile.jobs[0].timeline.windows.is_some(), events != Events::Whole, "{what}");
        ["waits", "efficiency", "critical-path"]
            .map(|id| Table::parse(&table(&profile, views::named(id).unwrap().table.unwrap())))
    };
    let [waits, efficiency, path] = figures(Events::Whole);
    assert!(waits.sum("time_s") > 0.0);
    for calls in [1000, 3000] {
        let [in_windows, efficiency_in_windows, path_in_windows] = figures(Events::AtMost(calls));
        assert_eq!(waits_by_cause(&waits), waits_by_cause(&in_windows), "{what} in windows of {calls}");
        assert_eq!(efficiency.lines("metric value"), efficiency_in_windows.lines("metric value"), "{what}");
        assert_near(path_in_windows.sum("time_s"), path.sum("time_s"), 0.01 * path.sum("time_s"));
    }
}

#[test]
fn windows_give_the_waits_and_the_efficiency_of_the_whole_trace() {
    let scratch = Scratch::new();
    // Several hosts' clocks would be compared by the first window's messages, and so come out a little differently.
    crate::made_trace::generate(100_000, 1, &scratch.path("p"));
    assert_windows_agree(&scratch, "a made-up ring");
    trace_lammps(&scratch, "--trace");
    assert_windows_agree(&scratch, "LAMMPS");
    for mpi in mpis::all().into_iter().filter(|mpi| mpi.is_debians()) {
        mpi.build(&scratch, "$P/mpi/random.c", "");
        scratch.run(&format!("rm -r p; rankscope run -o p --trace -- {} ./program 1", mpi.launcher(3)));
        assert_windows_agree(&scratch, "random calls");
    }
}
