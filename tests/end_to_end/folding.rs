//! What runs within a burst that is far shorter than the sampling period.

use crate::harness::{ROOT, Scratch, Table, assert_near, skip_outside_ci};
use crate::mpis::OPEN_MPI;

#[test]
fn the_change_between_two_functions_is_placed_within_a_burst_of_a_millisecond() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/what_if/halves.c", "-O2");
    scratch.run(&format!("rankscope run --rate 250 -o p -- {} ./program 3", OPEN_MPI.launcher(2)));
    let slices = scratch.table("p folding").with("phase", "1");
    let [pack, solve] = ["pack", "solve"].map(|function| slices.with("function", function));
    let majority = |rows: &Table| {
        rows.0
            .iter()
            .filter(|row| row.number("share") > 0.5)
            .map(|row| row.number("position"))
            .collect::<Vec<_>>()
    };
    let [pack, solve] = [&pack, &solve].map(majority);
    // The change lies after as many slices as are pack's.
    let change = pack.len() as f64 / (pack.len() + solve.len()) as f64;
    assert_near(change, 0.3, 0.05);
    assert!(pack.iter().all(|&position| position < 0.5) && solve.iter().all(|&position| position > 0.1));
    let picture = scratch.run("rankscope report p folding").out;
    assert!(picture.find("pack").unwrap() < picture.find("solve").unwrap(), "{picture}");
    assert_eq!(scratch.run("rankscope report p folding --threads 0").out, picture);
    assert!(!scratch.run("rankscope report p folding --threads 1").out.contains("solve"));
}

/// The trace is from BSC's folding tool, and lies in `../shared/data/namd` or where `RANKSCOPE_TEST_NAMD` says.
#[test]
fn the_user_functions_of_namd_fold_to_the_shares_and_the_ipc_of_its_whole_run() {
    let directory = std::env::var("RANKSCOPE_TEST_NAMD").unwrap_or(format!("{ROOT}/../shared/data/namd"));
    if !std::path::Path::new(&directory).is_dir() {
        return skip_outside_ci(&format!("the trace of NAMD is not in {directory}"));
    }
    let scratch = Scratch::new();
    let slices = scratch.table(&format!("'{directory}'/444.namd.prv.gz folding")).with("region", "main");
    let hottest: Table = slices.with("function", "ComputeNonbondedUtil::calc_self_energy");
    let count = hottest.0.len() as f64;
    assert_eq!(count, 40.0);
    assert_near(hottest.sum("ipc") / count, 721_065_689_029.0 / 421_540_135_910.0, 0.05);
    let functions = scratch.table(&format!("'{directory}'/444.namd.prv.gz functions"));
    let whole = functions.one("function", "ComputeNonbondedUtil::calc_self_energy").number("self_s")
        / functions.sum("self_s");
    assert_near(hottest.sum("share") / count, whole, 0.02);
}
