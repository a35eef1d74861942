//! A region's begin and end, beside two bare reads of a perf group.

use crate::emulated;
use crate::harness::{ROOT, Scratch};
use crate::measure::{best, build, result, show_ratio};

pub fn compare() {
    let scratch = Scratch::new();
    build(&scratch, "cc", "regions", "$(rankscope flags)");
    let [ours, reads] =
        best(5, ["rankscope stat -- ./regions marked", "./regions read 0"], |line| result(&scratch, line));
    show_ratio("an empty region, default events", "ns", ours, "two reads", reads);

    // The emulator's clock counts instructions, so these compare instructions.
    emulated::compile(&scratch, &format!("{ROOT}/benches/programs/regions.c"), "-o vm/regions");
    let both =
        "rankscope stat -- ./regions marked; rankscope stat -e cycles,instructions -- ./regions marked";
    let script =
        format!("./regions read 0; ./regions read 3; {both}; sysctl kernel.perf_user_access=1; {both}");
    let out = emulated::run(&scratch, &script).out;
    let figures: Vec<f64> =
        out.lines().filter_map(|line| line.strip_prefix("result ")?.parse().ok()).collect();
    let cases =
        ["default events", "hardware events", "default events, user space", "hardware events, user space"];
    for (at, case) in cases.iter().enumerate() {
        show_ratio(
            &format!("on the emulated PMU, {case}"),
            "ns",
            figures[2 + at],
            "two reads",
            figures[at % 2],
        );
    }
}
