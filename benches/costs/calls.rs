//! The time and the instructions added to an MPI call, beside the first release and EZTrace.

use itertools::iproduct;

use crate::harness::{ROOT, Scratch};
use crate::measure::{build, first_release, medians, result, show, show_ratio};

pub const MPIRUN: &str = "mpirun.openmpi";
/// Of one run of `calls.c` or `calls.f90`.
pub const CALLS: f64 = 900_000.0;

/// By callgrind.
fn instructions(scratch: &Scratch, launcher: &str, tool: &str, kind: &str) -> f64 {
    let callgrind = "valgrind -q --tool=callgrind --toggle-collect=batch --toggle-collect=batch_ --callgrind-out-file=counts";
    scratch.run(&format!("rm -rf p; {launcher} {tool} {callgrind} ./calls {kind}"));
    let counts = scratch.read("counts");
    let total = counts.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
    total.parse::<f64>().unwrap() / CALLS
}

pub fn compare() {
    let scratch = Scratch::new();
    let ours = "rankscope run -o p --";
    let first = format!("{} run -o p --", first_release());
    for (mpi, (compiler, language)) in iproduct!(["openmpi", "mpich"], [("mpicc", "c"), ("mpif90", "f90")]) {
        scratch.run(&format!(
            "{compiler}.{mpi} -O2 -g -fno-inline -o calls {ROOT}/benches/programs/calls.{language}"
        ));
        let launcher = format!("mpirun.{mpi} -np 1");
        for kind in ["exchange", "collective", "polling"] {
            let [bare, now, then] = medians(7, ["", ours, &first], |tool| {
                result(&scratch, &format!("rm -rf p; {launcher} {tool} ./calls {kind}"))
            });
            show_ratio(
                &format!("added to {kind} calls, {mpi}, .{language}"),
                "ns",
                now - bare,
                "0.1.0",
                then - bare,
            );
            let [bare, now] = ["", ours].map(|tool| instructions(&scratch, &launcher, tool, kind));
            show("  instructions", format!("{:.0}, to the call's own {bare:.0}", now - bare));
        }
    }

    build(&scratch, "mpicc.openmpi", "calls", "");
    let [bare, now, eztrace] = medians(7, ["", ours, "eztrace -t openmpi"], |tool| {
        result(&scratch, &format!("rm -rf p calls_trace; {MPIRUN} -np 1 {tool} ./calls exchange"))
    });
    show("a bare call", format!("{bare:.1} ns"));
    show_ratio("added to a call", "ns", now - bare, "EZTrace", eztrace - bare);
}
