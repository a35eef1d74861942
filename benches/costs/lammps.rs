//! The run time added to LAMMPS's melt on 2 ranks, and its profile of 25,000 steps beside that of `perf record`.

use crate::calls::MPIRUN;
use crate::harness::Scratch;
use crate::measure::{best, medians, paired, seconds, show, show_ratio};

const PAIRS: usize = 71;
const PERF: &str = "perf record -q --call-graph dwarf -F 100 -o perf.data --";

pub fn compare() {
    let scratch = Scratch::new();
    by_the_clock(&scratch);
    scratch.run("sed -E 's/^run.*/run 25000/' $MELT > in.long");
    // The stamp tells when the program ended, and so how long the tool took after that.
    scratch
        .write("job", format!("{MPIRUN} -np 2 lmp -in in.long -log none -screen none; date +%s.%N > ended"));
    let [after_end, perf_after_end] = ["rankscope run -o p --", PERF].map(|tool| {
        scratch.run(&format!("{tool} sh job; date +%s.%N > returned"));
        since_end(&scratch)
    });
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

/// The pairs are short, so that the machine's speed changes little within one.
fn by_the_clock(scratch: &Scratch) {
    scratch.run("sed -E 's/^run.*/run 1000/' $MELT > in.short");
    let [in_loop] = paired(PAIRS, "", ["rankscope run -o short --"], |tool| {
        let out = scratch.run(&format!("rm -rf short; {tool} {MPIRUN} -np 2 lmp -in in.short -log none")).out;
        let time = out.lines().find_map(|line| line.strip_prefix("Loop time of ")?.split(' ').next());
        time.unwrap().parse().unwrap()
    });
    show("the time of LAMMPS's loop", format!("{in_loop} s"));

    scratch.run("sed -E 's/^run.*/run 0/' $MELT > in.empty");
    let [alone, profiled] = medians(41, ["", "rankscope run --"], |tool| {
        seconds(|| scratch.run(&format!("{tool} {MPIRUN} -np 2 lmp -in in.empty -log none")))
    });
    show("added to its start and end, with the summary", format!("{:.0} ms", (profiled - alone) * 1e3));
}
