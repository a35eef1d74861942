//! Programs with no MPI.

use crate::harness::{Scratch, assert_near};

#[test]
fn a_threaded_program_gets_times_memory_and_stacks_on_every_thread() {
    let scratch = Scratch::new();
    scratch.compile("harm/threaded", "");
    assert!(scratch.run("rankscope run -o p -- ./threaded").err.contains("blocked"));
    let rank = scratch.table("p ranks").one("rank", "0");
    let cpu = rank.number("user_s") + rank.number("system_s");
    assert!(cpu >= 0.5 && rank.number("elapsed_s") >= 0.6 && rank.number("off_cpu_s") >= 0.29, "{rank:?}");
    assert_near(rank.number("max_rss_bytes") / f64::from(1 << 20), 72.0, 8.0);
    assert_eq!(rank.cells("mpi_s measured_s bytes_sent avg_hops"), "   ");

    let functions = scratch.table("p functions");
    assert_near(functions.one("function", "compute").number("total_s"), 0.3, 0.04);
    assert_near(functions.one("function", "worker").number("total_s"), 0.2, 0.04);
    assert!(functions.with("function", "idle").0.is_empty());
    assert_near(functions.sum("self_s"), cpu + rank.number("off_cpu_s"), 0.02);
    assert!(scratch.table("p functions --threads 0").with("function", "worker").0.is_empty());
    assert_near(
        scratch.table("p counters").one("region event", "(run) task-clock").number("value") / 1e9,
        cpu,
        0.01,
    );
}

#[test]
fn sampling_interrupts_no_wait() {
    let scratch = Scratch::new();
    scratch.compile("harm/sleeps", "");
    scratch.run("rankscope run -- ./sleeps && rankscope run --rate 5000 -- ./sleeps");
}

#[test]
fn with_perf_refused_the_rest_works_and_one_message_says_why() {
    let scratch = Scratch::new();
    scratch.compile("harm/forbid_perf", "");
    scratch.compile("harm/threaded", "");
    let summary = scratch.run("./forbid_perf rankscope run -o p -- ./threaded").err;
    assert_eq!(summary.matches("no hardware counters").count(), 1);
    let advice = scratch.table("p health").one("problem", "no_hardware_counters");
    assert!(
        advice.text("advice").contains("perf_event_") && advice.text("advice").contains("rankscope doctor")
    );
    let counters = scratch.table("p counters");
    assert_eq!(counters.one("event", "cycles").text("value"), "");
    assert!(counters.one("event", "page-faults").number("value") > 32.0);
    assert_eq!(scratch.table("p metrics").one("metric", "ipc").text("value"), "");
    assert_near(scratch.table("p functions").one("function", "compute").number("total_s"), 0.3, 0.04);
}

#[test]
fn a_loaded_gpu_runtime_is_pointed_out() {
    let scratch = Scratch::new();
    scratch.run("cc -shared -o libcudart.so.12 -x c /dev/null");
    assert!(
        scratch
            .run("LD_PRELOAD=$PWD/libcudart.so.12 rankscope run -- true")
            .err
            .contains("time on the GPU is not measured")
    );
    assert!(!scratch.run("rankscope run -- true").err.contains("GPU"));
}
