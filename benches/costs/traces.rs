//! What a trace costs to take and to analyse, and what clustering costs.

use crate::calls::MPIRUN;
use crate::harness::Scratch;
use crate::made_trace::generate;
use crate::measure::{best, build, result, show, show_ratio, time_and_memory};

pub fn compare() {
    let scratch = Scratch::new();
    let bytes =
        |path: &str| scratch.run(&format!("du -sb {path} | cut -f1")).out.trim().parse::<f64>().unwrap();
    build(&scratch, "mpicc.openmpi", "calls", "");
    // The mean counts the time of the writer's thread, on the same core, which the best batch leaves out.
    let tools = [("", ""), ("p", "rankscope run -o p --trace --"), ("calls_trace", "eztrace -t openmpi")];
    for (what, mode) in [("added to a traced call", "tight"), ("the same, with encoding and writing", "mean")]
    {
        let [bare, ours, eztrace] = best(15, tools, |(output, tool)| {
            result(&scratch, &format!("rm -rf {output}; {MPIRUN} -np 1 {tool} ./calls {mode}"))
        });
        show_ratio(what, "ns", ours - bare, "EZTrace", eztrace - bare);
    }
    show_ratio("on disk for each", "bytes", bytes("p") / 9e5, "EZTrace", bytes("calls_trace") / 9e5);
    scratch.run(&format!("cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt; rankscope run -o hpcc --trace -- {MPIRUN} --oversubscribe -np 4 hpcc"));
    show("the trace of HPC Challenge on 4 ranks", format!("{:.1} MB", bytes("hpcc") / 1e6));

    let analyse = |calls: u64, sections: &str| {
        scratch.run("rm -rf made");
        generate(calls, 8, &scratch.path("made"));
        time_and_memory(&scratch, &format!("rankscope report made {sections}"))
    };
    let [small, large] = [460_000, 4_600_000].map(|calls| analyse(calls, "phases"));
    show_ratio("phases of a million bursts", "s", large.0, "100,000", small.0);
    let [small, large] = [10_000_000, 100_000_000].map(|calls| analyse(calls, ""));
    show_ratio("report on 100 million calls", "s", large.0, "10 million", small.0);
    show("its memory", format!("{:.0} MB", large.1));
}
