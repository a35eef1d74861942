//! Hardware counters and AArch64, on an emulated PMU that counts instructions exactly.

use crate::counters::total;
use crate::emulated;
use crate::harness::{Scratch, Table, assert_near};

const INSTRUCTIONS: f64 = 200e6;

fn with_known_loop() -> Scratch {
    let scratch = Scratch::new();
    emulated::compile(&scratch, "$P/counters/known_loop.c", "-o vm/loop");
    scratch
}

#[test]
#[ignore = "make test-pmu runs it"]
fn a_known_loop_gives_its_instructions_from_stat_run_and_a_region() {
    let scratch = with_known_loop();
    emulated::compile(&scratch, "$P/counters/known_loop.c", "-static -o vm/static");
    emulated::run(
        &scratch,
        "rankscope stat --csv out/stat.csv -- ./loop
         rankscope stat --csv out/static.csv -- ./static
         rankscope run -o out/p -- ./loop
         sysctl kernel.perf_user_access=1
         rankscope stat --csv out/direct.csv -- ./loop
         rankscope stat --kernel --csv out/kernel.csv -- ./loop
         rankscope doctor > out/doctor",
    );
    let table = |name: &str| Table::parse(&scratch.read(name));
    for table in [table("stat.csv"), table("direct.csv"), scratch.table("p stat")] {
        assert_near(total(&table, "(run)", "instructions"), INSTRUCTIONS, 0.01 * INSTRUCTIONS);
        assert_near(total(&table, "loop", "instructions"), INSTRUCTIONS, 0.001 * INSTRUCTIONS);
        assert_near(total(&table, "loop", "ipc"), 0.5, 0.005);
        assert_eq!(table.one("rank region name", " loop instructions").text("estimate"), "0");
        assert_eq!(table.one("rank region name", " (run) branches").text("value"), "", "this PMU lacks it");
    }
    assert_near(total(&table("static.csv"), "(run)", "instructions"), INSTRUCTIONS, 0.01 * INSTRUCTIONS);
    let [user, kernel] =
        ["direct.csv", "kernel.csv"].map(|name| total(&table(name), "(run)", "instructions"));
    assert!(kernel > user + 1e6, "{kernel} against {user}");
    let doctor = scratch.run("tr -s ' \\n' ' ' < doctor").out;
    assert!(
        ["yes hardware counters", "partly -s default", "yes user-space reads"]
            .iter()
            .all(|text| doctor.contains(text)),
        "{doctor}"
    );
}

#[test]
#[ignore = "make test-pmu runs it"]
fn more_events_than_counters_give_scaled_and_marked_values() {
    let scratch = with_known_loop();
    // Twelve spellings of one event, for six counters.
    let events = (0..12).map(|zeros| format!("r{}8", "0".repeat(zeros))).collect::<Vec<_>>().join(",");
    let ran = emulated::run(
        &scratch,
        &format!(
            "rankscope stat -e {events} --csv out/read.csv -- ./loop
             sysctl kernel.perf_user_access=1
             rankscope stat -e {events} --csv out/direct.csv -- ./loop
             rankscope run -e {events} -o out/p -- ./loop"
        ),
    );
    assert!(ran.out.contains("~ marks an estimate") && ran.out.contains("of the time"), "{}", ran.out);
    for name in ["read.csv", "direct.csv"] {
        let counts = Table::parse(&scratch.read(name)).with("rank kind", " event");
        assert_eq!(counts.0.len(), 24);
        for count in counts.0 {
            assert_near(count.number("value"), INSTRUCTIONS, 0.1 * INSTRUCTIONS);
            assert_eq!(count.text("estimate"), "1");
        }
    }
    for count in scratch.table("p counters").with("region", "(run)").0 {
        assert_near(count.number("running_fraction"), 1.0 / 3.0, 0.1);
    }
}

#[test]
#[ignore = "make test-pmu runs it"]
fn stacks_are_whole_on_aarch64_and_counters_lock_none_of_the_programs_memory() {
    let scratch = with_known_loop();
    emulated::compile(&scratch, "$P/counters/crowd.c", "-o vm/crowd");
    emulated::run(
        &scratch,
        "rankscope run -o out/p -- ./loop
         sysctl kernel.perf_user_access=1
         ulimit -Sn 256
         ./crowd > out/alone
         rankscope run -o out/q -- ./crowd > out/measured",
    );
    let functions = scratch.table("p functions");
    let time = |function: &str| functions.one("function", function).number("total_s");
    let whole = time("count_down");
    assert_near(whole, 0.4, 0.06);
    assert_eq!(functions.with("function", "(callers unknown)").0.len(), 0);
    assert_near(time("quarter") / whole, 1.0, 0.05);
    assert_near(time("main") / whole, 0.75, 0.1);
    assert_near(time("on_signal") / whole, 0.25, 0.1);
    assert_eq!(scratch.read("measured"), scratch.read("alone"));
}

#[test]
#[ignore = "make test-pmu runs it"]
fn folding_shows_where_the_ipc_falls_within_a_burst() {
    let scratch = Scratch::new();
    scratch.run(
        "mkdir vm; aarch64-linux-gnu-gcc -shared -fPIC -DUNKNOWN -o vm/libmpi.so $P/standins/stub_mpi.c",
    );
    emulated::compile(&scratch, "$P/what_if/two_rates.c", "-Lvm -lmpi '-Wl,-rpath,$ORIGIN' -o vm/program");
    emulated::run(
        &scratch,
        "rankscope run --trace --rate 250 -e instructions:u,cycles:uk -o out/p -- ./program",
    );
    let slices = scratch.table("p folding").with("phase", "1").0;
    let ipc = |from: f64, to: f64| {
        let within = slices.iter().filter(|row| (from..to).contains(&row.number("position")));
        let ipcs: Vec<f64> = within.filter_map(|row| row.text("ipc").parse().ok()).collect();
        ipcs.iter().sum::<f64>() / ipcs.len() as f64
    };
    // This PMU gives each instruction two cycles.
    assert_near(ipc(0.05, 0.45), 0.5, 0.05);
    assert_near(ipc(0.55, 0.95), 0.05, 0.05);
}
