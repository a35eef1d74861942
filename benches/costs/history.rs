//! `history` on 1,000 profiles, for the first time and again.

use crate::calls::MPIRUN;
use crate::harness::{Scratch, Table};
use crate::measure::{medians, seconds, show, show_ratio};

const HISTORY: &str = "XDG_CACHE_HOME=$PWD/cache rankscope history runs";

fn time(scratch: &Scratch, what: &str) {
    let [first, again] = medians(5, ["rm -rf cache", HISTORY], |before| {
        scratch.run(before);
        seconds(|| scratch.run(HISTORY))
    });
    show_ratio(&format!("history of 1,000 {what}, again"), "s", again, "at first", first);
}

pub fn compare() {
    let scratch = Scratch::new();
    crate::made_history::plant(&scratch, 1000, 700);
    time(&scratch, "short serial runs");
    let trends = Table::parse(&scratch.run(&format!("{HISTORY} --table trends --format csv")).out);
    show(
        "the slowdown that was planted at runs/700 in solve",
        trends.lines("slower_from function").join(", "),
    );

    scratch.run(&format!("rm -r runs/*; rankscope run -o melt -- {MPIRUN} -np 2 lmp -in $MELT -log none"));
    scratch.run("for run in $(seq 1000); do cp -r melt runs/$run; done");
    time(&scratch, "runs of LAMMPS's melt");
}
