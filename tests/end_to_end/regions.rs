//! Marked regions, in every language, and the samples that use them.

use crate::harness::{Scratch, assert_near};
use crate::mpis::OPEN_MPI;

const FLAGS: &str = "$(rankscope flags)";

#[test]
fn a_region_that_touches_n_fresh_pages_counts_n_faults() {
    let scratch = Scratch::new();
    scratch.compile("regions/pages", &format!("{FLAGS} -Wl,-z,now"));
    for (profile, options) in [("p", ""), ("fast", "--rate 2000")] {
        scratch.run(&format!("rankscope run -o {profile} {options} -- ./pages"));
        let counters = scratch.table(&format!("{profile} counters"));
        let faults = |region: &str| {
            counters.one("region event", &format!("{region} page-faults")).cells("value self_value")
        };
        assert_eq!([faults("outer"), faults("outer/inner")], ["8400 400", "8000 8000"], "{options}");
    }
    let cpu = scratch.table("p counters").one("region event", "outer/inner task-clock").number("value");
    assert!((0.23..0.4).contains(&(cpu / 1e9)), "8 calls spin for 0.03 s each, not {cpu} ns");

    let regions = scratch.table("p regions");
    assert_eq!(regions.lines("region calls"), ["outer 4", "outer/inner 8", "warm 4"]);
    let (outer, inner) = (regions.one("region", "outer"), regions.one("region", "outer/inner"));
    assert_near(outer.number("self_s") + inner.number("total_s"), outer.number("total_s"), 0.02);
    assert_eq!(inner.text("self_s"), inner.text("total_s"));
}

#[test]
fn each_language_and_libhpm_give_the_same_regions_and_run_alone() {
    let scratch = Scratch::new();
    for (number, compile) in [
        "g++ -Wall -Werror $(rankscope flags) $P/regions/marked.cpp",
        "gfortran -Wall -Werror $P/regions/marked.f90 $(rankscope flags --fortran)",
        "gfortran $(rankscope flags --fortran) $P/regions/libhpm.F",
        "rustc --edition 2024 $P/regions/marked.rs",
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(scratch.run(&format!("{compile} -o marked && ./marked")).err, "");
        scratch.run(&format!("rankscope run -o p{number} -- ./marked"));
        let regions = scratch.table(&format!("p{number} regions"));
        assert_eq!(
            regions.lines("region calls work work_unit"),
            ["outer 1  ", "outer/inner part 3 7.5 cells"],
            "{compile}"
        );
        assert!(!scratch.run(&format!("rankscope export p{number} health")).out.contains("region"));
    }
}

#[test]
fn wrong_nesting_is_reported_and_harms_nothing() {
    let scratch = Scratch::new();
    scratch.compile("regions/misnested", FLAGS);
    scratch.run("rankscope run -o p -- ./misnested && rankscope report p");
    let health = scratch.table("p health").lines("problem count");
    for expected in [
        "region_not_open 1",
        "region_overlapped 1",
        "region_too_deep 744",
        "work_ignored 1",
        "region_not_ended 1",
    ] {
        assert!(health.iter().any(|line| line == expected), "{expected} in {health:?}");
    }
    let regions = scratch.table("p regions");
    assert_eq!((regions.0.len(), regions.sum("calls")), (2 + 1 + 256 + 5000 + 1, 5260.0));
    assert!(regions.one("region", "'=left,\"open\"").number("total_s") >= 0.1);
}

#[test]
fn the_samples_give_their_known_answers() {
    let scratch = Scratch::new();
    let run = |name: &str| {
        let line = format!(
            "cc -O2 -Wall -Werror -o {name} $SAMPLES/{name}.c {FLAGS} && rankscope run -o {name}.p -- ./{name}"
        );
        (scratch.run(&line).out, scratch.table(&format!("{name}.p regions")))
    };
    let (out, regions) = run("triad");
    let triad = regions.one("region", "triad");
    assert_eq!((out.as_str(), triad.text("calls")), ("7 7\n", "10"));
    assert_near(
        triad.number("work_per_s") * triad.number("total_s"),
        10.0 * 24.0 * f64::from(1 << 24) / 1e9,
        1e-6,
    );

    let (out, regions) = run("chase");
    assert_eq!(out, "2097152 2097152\n");
    assert_eq!(regions.lines("region work"), ["ordered 2097152", "random 2097152"]);

    let (out, regions) = run("heapsort");
    assert_eq!(out, "sorted\n");
    assert_eq!(regions.lines("region calls"), ["sort 1", "sort/build 1", "sort/extract 1"]);

    OPEN_MPI.build(&scratch, "$SAMPLES/align.c", &format!("-fopenmp {FLAGS}"));
    let ran =
        scratch.run(&format!("OMP_NUM_THREADS=2 rankscope run -o p -- {} ./program", OPEN_MPI.launcher(2)));
    assert_eq!(ran.out, "the example scores 10\nentry 1234 scores 512\n");
    let regions = scratch.table("p regions");
    assert_eq!(regions.lines("rank region calls work_unit"), ["0 search 2 GCU", "1 search 2 GCU"]);
    assert_near(regions.sum("work"), 0.256, 1e-9);
    let longest = regions.0.iter().map(|row| row.number("wall_s")).fold(0.0, f64::max);
    let gcups = format!("{}  GCU", rankscope_analyzer::base::text::real(0.256 / longest));
    assert!(scratch.run("rankscope report p regions").out.contains(&gcups));
}
