//! The run time added to LAMMPS's melt with 25,000 steps on 2 ranks, beside `perf record`.

use crate::calls::{self, MPIRUN};
use crate::harness::Scratch;
use crate::measure::{best, build, result, seconds, show, show_ratio};

const PERF: &str = "perf record -q --call-graph dwarf -F 100 -o perf.data --";

pub fn compare() {
    let scratch = Scratch::new();
    scratch.run("sed -E 's/^run.*/run 25000/' $MELT > in.long");
    // The stamp tells when the program ended, and so how long the tool took after that.
    scratch
        .write("job", format!("{MPIRUN} -np 2 lmp -in in.long -log none -screen none; date +%s.%N > ended"));
    let mut after_end = f64::INFINITY;
    let [bare, ours, perf] = best(2, ["", "rm -rf p; rankscope run -o p --", PERF], |tool| {
        let wall = seconds(|| scratch.run(&format!("{tool} sh job; date +%s.%N > returned")));
        if tool.contains("rankscope") {
            after_end = after_end.min(since_end(&scratch));
        }
        wall
    });
    let perf_after_end = since_end(&scratch);
    show("wall time", format!("bare {bare:.2} s; rankscope {ours:.2} s; perf {perf:.2} s"));
    from_unit_costs(&scratch, bare);
    agreement(&scratch);

    let bytes = |path: &str| scratch.run(&format!("cat {path} | wc -c")).out.trim().parse::<f64>().unwrap();
    show_ratio("profile size", "kB", bytes("p/*") / 1e3, "perf", bytes("perf.data") / 1e3);
    let reports = ["rankscope report p", "perf report --stdio -i perf.data"];
    let [report, perf_report] = best(3, reports, |line| seconds(|| scratch.run(line)));
    show_ratio(
        "from the program's end to a report",
        "s",
        after_end + report,
        "perf",
        perf_after_end + perf_report,
    );
}

/// The hottest functions' shares in both tools, and how many stacks are whole.
fn agreement(scratch: &Scratch) {
    let theirs = scratch.run("perf report --stdio -q --no-children -g none --comm lmp --percentage relative --sort symbol -i perf.data").out;
    let functions = scratch.table("p functions --mpi-internals --threads 0-99");
    let sampled = functions.sum("self_s");
    for row in functions.0.iter().take(3) {
        let name = row.text("function");
        let perf = theirs
            .lines()
            .find(|line| line.contains(&format!(" {name} ")))
            .and_then(|line| line.split_whitespace().next());
        show(name, format!("{:.2}%; perf {}", 100.0 * row.number("self_s") / sampled, perf.unwrap_or("-")));
    }
    let cut = functions.with("function", "(callers unknown)").sum("total_s");
    show("time in stacks that are whole", format!("{:.2}%", 100.0 * (1.0 - cut / sampled)));
}

fn since_end(scratch: &Scratch) -> f64 {
    let stamp = |name| scratch.read(name).trim().parse::<f64>().unwrap();
    stamp("returned") - stamp("ended")
}

/// Wall time swings by more than the overhead, so that is also derived from counts × unit costs.
fn from_unit_costs(scratch: &Scratch, run_time: f64) {
    build(scratch, "cc", "stolen", "");
    let [quiet, sampled] =
        best(10, ["", "rankscope run --"], |tool| result(scratch, &format!("{tool} ./stolen")));
    let short = format!("{MPIRUN} -np 2 true");
    let [alone, wrapped] =
        best(10, ["", "rankscope run --"], |tool| seconds(|| scratch.run(&format!("{tool} {short}"))));
    let calls = scratch.table("p mpi --ranks 0").sum("calls");
    let per_call = calls::spaced_nanoseconds(scratch);
    let parts = [
        (format!("{calls} calls of {per_call:.0} ns"), calls * per_call / 1e9),
        (
            format!("samples and checkpoints, {:.0} µs a second", (sampled - quiet) / 1e3),
            run_time * (sampled - quiet) / 1e9,
        ),
        ("starting and ending".into(), wrapped - alone),
    ];
    for (what, time) in parts.iter() {
        show(&format!("  {what}"), format!("{:.1} ms", time * 1e3));
    }
    let added: f64 = parts.iter().map(|(_, time)| time).sum();
    show("added run time, from counts × unit costs", format!("{:.2}%", 100.0 * added / run_time));
}
