//! How a profile of LAMMPS grows, and what it condenses to.

use crate::calls::MPIRUN;
use crate::harness::Scratch;
use crate::late::run_as_if_an_hour_old;
use crate::measure::{numbers, show, time_and_memory};

const WATCHED_SECONDS: u32 = 38;

/// A line that runs the job, and notes the profile's size after so many seconds and again later.
fn watched_job(scratch: &Scratch, after: u32) -> String {
    let limit = after + WATCHED_SECONDS + 2;
    scratch.run(&format!("sed -E 's/^run.*/timer timeout {limit}\\nrun 10000000/' $MELT > in.long"));
    let job = format!("{MPIRUN} -np 2 lmp -log none -screen none -in in.long");
    format!(
        "{job} & for pause in {after} {WATCHED_SECONDS}; do sleep $pause; cat p/*.rks | wc -c; done > sizes; wait"
    )
}

fn show_growth(scratch: &Scratch, what: &str) {
    let sizes = numbers(&scratch.read("sizes"));
    let hourly = (sizes[1] - sizes[0]) / 2.0 * 3600.0 / f64::from(WATCHED_SECONDS);
    show(what, format!("{:.2} MB a rank an hour", hourly / 1e6));
}

pub fn compare() {
    let mut scratch = Scratch::new();
    scratch.most_seconds = 400;
    scratch.run(&format!("rankscope run -o p -- sh -c '{}'", watched_job(&scratch, 44)));
    show_growth(&scratch, "growth of LAMMPS's profile in its second minute");
    crate::generator::generate(&scratch.path("p"), 128, &scratch.path("many"));
    let (time, megabytes) = time_and_memory(&scratch, 3, "rankscope report many");
    show("report on that run as if on 128 ranks", format!("{time:.2} s in {megabytes:.0} MB"));
    let size = numbers(&scratch.run("rankscope condense p; cat p/*.rks | wc -c; rm -r p").out)[0];
    show("condensed", format!("{:.0} kB a rank", size / 2.0 / 1e3));
    // The first 2,000 bursts of each kind are noted at any age. This waits until the common kinds have had theirs.
    run_as_if_an_hour_old(&scratch, &watched_job(&scratch, 200));
    show_growth(&scratch, "growth after an hour");
}
