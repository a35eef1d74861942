//! The time added to an MPI call, beside EZTrace.

use crate::harness::Scratch;
use crate::measure::{best, build, result, show, show_ratio};

pub const MPIRUN: &str = "mpirun.openmpi";

pub fn compare() {
    let scratch = Scratch::new();
    build(&scratch, "mpicc.openmpi", "calls", "");
    let tools = ["", "rankscope run -o p --", "eztrace -t openmpi"];
    let [bare, ours, eztrace] = best(15, tools, |tool| {
        result(&scratch, &format!("rm -rf p calls_trace; {MPIRUN} -np 1 {tool} ./calls tight"))
    });
    show("a bare call", format!("{bare:.1} ns"));
    show_ratio("added to a call", "ns", ours - bare, "EZTrace", eztrace - bare);
}

/// What is added to a call that follows computation, with cold caches and the counters to read.
pub fn spaced_nanoseconds(scratch: &Scratch) -> f64 {
    build(scratch, "mpicc.openmpi", "calls", "");
    let [bare, ours] = best(5, ["", "rankscope run --"], |tool| {
        result(scratch, &format!("{tool} {MPIRUN} -np 1 ./calls spaced"))
    });
    ours - bare
}
