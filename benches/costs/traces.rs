//! What a trace costs to take, to analyse and to export, and what clustering costs.

use crate::calls::{CALLS, MPIRUN};
use crate::harness::Scratch;
use crate::made_trace::generate;
use crate::measure::{build, first_release, medians, result, seconds, show, show_ratio, time_and_memory};

fn bytes(scratch: &Scratch, path: &str) -> f64 {
    scratch.run(&format!("du -sb {path} | cut -f1")).out.trim().parse().unwrap()
}

fn taking(scratch: &Scratch) {
    build(scratch, "mpicc.openmpi", "calls", "");
    let first = format!("{} run -o old --trace --", first_release());
    let tools = [
        ("", ""),
        ("p", "rankscope run -o p --trace --"),
        ("old", &first),
        ("calls_trace", "eztrace -t openmpi"),
    ];
    // The mean counts the time of the writer's thread, on the same core.
    let [bare, ours, first, eztrace] = medians(15, tools, |(output, tool)| {
        result(scratch, &format!("rm -rf {output}; {MPIRUN} -np 1 {tool} ./calls exchange mean"))
    });
    show_ratio("added to a traced call, all in", "ns", ours - bare, "0.1.0", first - bare);
    show_ratio("the same", "ns", ours - bare, "EZTrace", eztrace - bare);
    let [ours, eztrace] = ["p", "calls_trace"].map(|path| bytes(scratch, path) / CALLS);
    show_ratio("on disk for each", "bytes", ours, "EZTrace", eztrace);
    scratch.run(&format!("cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt; rankscope run -o hpcc --trace -- {MPIRUN} --oversubscribe -np 4 hpcc"));
    show("the trace of HPC Challenge on 4 ranks", format!("{:.1} MB", bytes(scratch, "hpcc") / 1e6));
}

fn make(scratch: &Scratch, calls: u64) {
    scratch.run("rm -rf made");
    generate(calls, 8, &scratch.path("made"));
}

/// Much of an export's time is the kernel's, so `dd` shows what writing alone takes.
fn exporting(scratch: &Scratch) {
    const FORMATS: [&str; 3] = ["paraver", "perfetto", "otf2"];
    let [paraver, perfetto, otf2] =
        FORMATS.map(|format| format!("rankscope export made --format {format} -o written/out"));
    let lines = ["dd if=/dev/zero of=written/out bs=1M count=500".into(), paraver, perfetto, otf2];
    let [plain, speeds @ ..] = medians(5, lines, |line| {
        scratch.run("rm -rf written; mkdir written");
        let time = seconds(|| scratch.run(line));
        bytes(scratch, "written") / 1e6 / time
    });
    scratch.run("rm -r written");
    for (format, speed) in FORMATS.into_iter().zip(speeds) {
        show_ratio(&format!("its export to {format}"), "MB a second", speed, "dd", plain);
    }
}

pub fn compare() {
    let scratch = Scratch::new();
    taking(&scratch);
    let [small, large] = [460_000, 4_600_000].map(|calls| {
        make(&scratch, calls);
        time_and_memory(&scratch, 3, "rankscope report made phases")
    });
    show_ratio("phases of a million bursts", "s", large.0, "100,000", small.0);

    make(&scratch, 10_000_000);
    let reports = ["rankscope report made".into(), format!("{} report made", first_release())];
    let [ours, theirs] = medians(5, reports.each_ref(), |line| seconds(|| scratch.run(line)));
    show_ratio("report on 10 million calls", "s", ours, "0.1.0", theirs);
    let [small, first] = reports.map(|line| time_and_memory(&scratch, 1, &line));
    show_ratio("its memory", "MB", small.1, "0.1.0", first.1);
    let totals = time_and_memory(&scratch, 3, "rankscope export made mpi");
    show("its table of totals", format!("{:.3} s in {:.0} MB", totals.0, totals.1));
    exporting(&scratch);
    scratch.run("rankscope export made --format otf2 -o out.otf2");
    let readers = ["rankscope export out.otf2 mpi", "otf2-print --silent out.otf2"];
    let [ours, theirs] = medians(7, readers, |line| seconds(|| scratch.run(line)));
    show_ratio("loading that", "s", ours, "otf2-print --silent", theirs);
}

pub fn billion() {
    let mut scratch = Scratch::new();
    scratch.most_seconds = 1800;
    let [small, large] = [100_000_000, 1_000_000_000].map(|calls| {
        make(&scratch, calls);
        time_and_memory(&scratch, 1, "rankscope report made")
    });
    show_ratio("report on a billion calls", "s", large.0, "100 million", small.0);
    show_ratio("its memory", "MB", large.1, "100 million", small.1);
}
