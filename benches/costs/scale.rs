//! `report` on 65,536 ranks, beside a tenth as many; and what a long run adds to memory and disk.

use crate::calls::MPIRUN;
use crate::generator::generate;
use crate::harness::Scratch;
use crate::late::run_as_if_an_hour_old;
use crate::measure::{show, show_ratio, time_and_memory};

/// Writes `p` and `q` with 6,554 and 65,536 ranks.
pub fn large_profiles(scratch: &Scratch) {
    scratch.run(&format!("rankscope run -o model -- {MPIRUN} -np 2 lmp -in $MELT -log none"));
    for (name, ranks) in [("p", 6554), ("q", 65536)] {
        generate(&scratch.path("model"), ranks, &scratch.path(name));
    }
}

fn numbers(text: &str) -> Vec<f64> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// The job is cut off by the clock, and the second half of it shows how the profile grows.
fn growth(scratch: &Scratch) {
    const HALF: f64 = 44.0;
    scratch.run("sed -E 's/^run.*/timer timeout 90\\nrun 10000000/' $MELT > in.long");
    let job = format!("{MPIRUN} -np 2 lmp -log none -screen none -in in.long");
    let watched = format!("{job} & for i in 1 2; do sleep {HALF}; cat p/*.rks | wc -c; done > sizes; wait");
    let show_growth = |what| {
        let sizes = numbers(&scratch.read("sizes"));
        show(what, format!("{:.2} MB a rank an hour", (sizes[1] - sizes[0]) / 2.0 * 3600.0 / HALF / 1e6));
    };
    scratch.run(&format!("rm -r p; rankscope run -o p -- sh -c '{watched}'"));
    show_growth("growth of LAMMPS's profile in its first minutes");
    let size = numbers(&scratch.run("rankscope condense p; cat p/*.rks | wc -c").out)[0];
    show("condensed", format!("{:.0} kB a rank", size / 2.0 / 1e3));
    scratch.run("rm -r p");
    run_as_if_an_hour_old(scratch, &watched);
    show_growth("growth after an hour");
}

pub fn compare() {
    let scratch = Scratch::new();
    large_profiles(&scratch);
    let [small, large] =
        ["p", "q"].map(|name| time_and_memory(&scratch, 3, &format!("rankscope report {name}")));
    show_ratio("report on 65,536 ranks", "s", large.0, "6,554", small.0);
    show_ratio("its memory", "MB", large.1, "6,554", small.1);

    scratch.run("rankscope condense q");
    let condensed = time_and_memory(&scratch, 3, "rankscope report q");
    show_ratio("the same once condensed", "s", condensed.0, "before", large.0);

    growth(&scratch);
    let job = format!("{MPIRUN} -np 2 time -a -o memory -f %M lmp -log none -screen none -in $MELT");
    scratch.run(&format!("{job}; rankscope run -- {job}"));
    let memory = numbers(&scratch.read("memory"));
    show(
        "memory added to a rank of LAMMPS",
        format!("{:.1} MB", (memory[2].max(memory[3]) - memory[0].max(memory[1])) * 1024.0 / 1e6),
    );

    crate::measure::build(&scratch, "cc", "new_stacks", "");
    let [alone, sampled] = ["", "rankscope run --rate 10000 --"]
        .map(|tool| numbers(&scratch.run(&format!("{tool} ./new_stacks")).out)[0]);
    show("memory added where every stack is new", format!("{:.1} MB", (sampled - alone) * 1024.0 / 1e6));
}
