//! Every command and table on ten times the input. It prints those that grow most.

use itertools::Itertools;
use rankscope_analyzer::views::VIEWS;

use crate::calls::MPIRUN;
use crate::harness::Scratch;
use crate::matrices::csv;
use crate::measure::{build, seconds, show, show_ratio, time_and_memory};

const WORST: usize = 4;
/// The time of a quicker run is mostly that of starting a process.
const LEAST_SECONDS: f64 = 0.02;

/// The seconds and kibibytes of a line in which `IN` stands for the input. `None` if it refuses that.
fn cost(scratch: &Scratch, line: &str, input: &str) -> Option<[f64; 2]> {
    let line =
        format!("rm -rf out*; env time -o peak -f %M rankscope {} > /dev/null", line.replace("IN", input));
    let mut has_worked = false;
    let time = seconds(|| has_worked = scratch.attempt(&line).status.success());
    has_worked.then(|| [time.max(LEAST_SECONDS), scratch.read("peak").trim().parse().unwrap()])
}

fn show_growth(scratch: &Scratch, what: &str) {
    let tables =
        VIEWS.iter().filter(|view| view.table.is_some()).map(|view| format!("export IN {}", view.id));
    let formats = ["html", "folded", "flamegraph", "pprof", "dot", "perfetto", "paraver", "otf2"];
    let formats = formats.map(|format| format!("export IN --format {format} -o out"));
    let others = [
        "report IN",
        "report IN --top 32",
        "compare IN IN",
        "replay IN --ideal",
        "map IN --ranks-per-node 8",
    ];
    let growth = |line: String| {
        let [small, large] = [cost(scratch, &line, "small")?, cost(scratch, &line, "large")?];
        Some((line, large[0], large[0] / small[0], large[1] / small[1]))
    };
    let all = tables.chain(formats).chain(others.map(String::from)).filter_map(growth).collect_vec();
    show(
        what,
        format!(
            "{} commands; memory grows {:.1} × at most",
            all.len(),
            all.iter().map(|one| one.3).fold(0.0, f64::max)
        ),
    );
    for (line, time, growth, _) in all.iter().sorted_by(|one, other| other.2.total_cmp(&one.2)).take(WORST) {
        show(&format!("  {line}"), format!("{growth:.1} ×, to {time:.2} s"));
    }
    scratch.run("rm -r small large");
}

/// Each rank exchanges with three others at random, so no placement is good and no shortcut applies.
fn mapping(scratch: &Scratch) {
    let mut random = fastrand::Rng::with_seed(1);
    let [small, large] =
        [(10_000, "torus:25x20x20"), (100_000, "torus:50x50x40")].map(|(ranks, topology)| {
            let edge = |edge: u32| (edge / 3, random.u32(..ranks), random.u64(1..=100));
            scratch.write("random.csv", csv(&(0..3 * ranks).map(edge).collect()));
            time_and_memory(scratch, 3, &format!("rankscope map random.csv --topology {topology}"))
        });
    show_ratio("map of a random graph of 100,000 ranks", "s", large.0, "10,000", small.0);
    show_ratio("its memory", "MB", large.1, "10,000", small.1);
}

pub fn compare() {
    let scratch = Scratch::new();
    scratch.run(&format!("rankscope run -o model -- {MPIRUN} -np 2 lmp -in $MELT -log none"));
    for (name, ranks) in [("small", 800), ("large", 8000)] {
        crate::generator::generate(&scratch.path("model"), ranks, &scratch.path(name));
    }
    show_growth(&scratch, "from 800 ranks to 8,000");
    for (name, calls) in [("small", 400_000), ("large", 4_000_000)] {
        crate::made_trace::generate(calls, 8, &scratch.path(name));
    }
    show_growth(&scratch, "from 400,000 calls to 4 million");
    build(&scratch, "cc", "new_stacks", "");
    for (name, rate) in [("small", 1000), ("large", 10_000)] {
        scratch.run(&format!("rankscope run -o {name} --rate {rate} -- ./new_stacks"));
    }
    show_growth(&scratch, "from 5,000 distinct stacks to 50,000");
    mapping(&scratch);
}
