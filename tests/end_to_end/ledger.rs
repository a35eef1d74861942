//! Where every second went on real runs: blocked time, waits with no trace, and the collector's own time.

use rankscope_format::records::Record;

use crate::generator::rewrite;
use crate::harness::{Scratch, assert_near};
use crate::mpis::OPEN_MPI;

#[test]
fn each_way_to_block_is_found_with_its_reason_and_its_caller() {
    let scratch = Scratch::new();
    scratch.compile("structure/blocks", "");
    scratch.same_as_alone("", "", "./blocks");
    let blocked = scratch.table("p blocked").with("rank thread", "0 0");
    let cases = [
        ("in_one_sleep", "sleep"),
        ("in_short_sleeps", "sleep"),
        ("in_poll", "poll"),
        ("at_lock", "lock"),
        ("on_condition", "condition"),
        ("on_futex", "condition"),
        ("on_pipe", "pipe"),
        ("on_socket", "socket"),
        ("for_child", "child"),
    ];
    for (function, reason) in cases {
        let wait = blocked.one("function reason", &format!("{function} {reason}"));
        assert!((0.15..0.5).contains(&wait.number("time_s")), "{wait:?}");
        assert!(wait.text("file").ends_with("blocks.c") && wait.number("line") > 0.0, "{wait:?}");
    }
    assert!(scratch.table("p blocked").with("function", "idle_helper").0.is_empty());

    let all = blocked.sum("time_s");
    let time = scratch.table("p time").with("rank", "0");
    assert_near(time.one("part", "blocked").number("time_s"), all, 0.1 * all);
    assert_near(time.one("part", "compute").number("time_s"), 0.2, 0.1);
    let functions = scratch.table("p functions --measure blocked --ranks 0 --threads 0");
    assert_near(functions.total_of("main"), all, 0.01);
    let folded = scratch.run("rankscope export p --format folded --measure blocked").out;
    assert!(folded.contains("main;at_lock;"), "{folded}");
}

#[test]
fn waiting_for_a_core_is_not_taken_for_sleep() {
    let scratch = Scratch::new();
    scratch.compile("structure/phases", "-DSERIAL");
    scratch.run(
        "taskset -c 0 sh -c 'while :; do :; done' & other=$!
         rankscope run -o p -- taskset -c 0 ./phases one; kill $other",
    );
    let time = scratch.table("p time");
    assert!(time.one("part", "no_core").number("share") > 0.3, "{time:?}");
    assert!(time.one("part", "blocked").number("share") < 0.05, "{time:?}");
    assert_eq!(scratch.table("p findings").0[0].text("kind"), "lost_core");
}

#[test]
fn waits_estimated_with_no_trace_agree_with_the_trace_of_the_same_run() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/structure/findings.c", "");
    for fault in ["imbalance", "late_sender"] {
        scratch.run(&format!(
            "rm -rf p q; rankscope run -o p --trace -- {} ./program {fault}",
            OPEN_MPI.launcher(2)
        ));
        rewrite(&scratch.path("p"), &scratch.path("q"), |_, record| {
            if let Record::Events(_) = record {
                *record = Record::Deaths(Vec::new());
            }
        });
        let waiting = |profile: &str| scratch.table(&format!("{profile} time")).with("part", "mpi_wait");
        assert_eq!([waiting("p"), waiting("q")].map(|parts| parts.0[0].cells("estimate")), ["0", "1"]);
        let traced = waiting("p").sum("time_s");
        assert!(traced > 0.3, "{fault}: {traced}");
        assert_near(waiting("q").sum("time_s"), traced, 0.15 * traced);
    }
}

#[test]
fn the_collectors_own_time_is_no_computation_and_the_summary_tells_of_it() {
    let scratch = Scratch::new();
    scratch.write(
        "calls.c",
        "#include <mpi.h>
         __attribute__((noipa)) int sum(int in) { int out; MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); return out; }
         int main(void) { MPI_Init(0, 0); for (double until = MPI_Wtime() + 1; MPI_Wtime() < until;) for (int i = 0; i < 999; i++) sum(i); return MPI_Finalize(); }",
    );
    OPEN_MPI.build(&scratch, "calls.c", "");
    for options in ["", "--mpi-depth 3"] {
        let line = format!("rm -rf p; rankscope run -o p {options} -- {} ./program", OPEN_MPI.launcher(1));
        let summary = scratch.run(&line).err;
        assert!(summary.contains("rankscope's own work"), "{summary}");
        let time = scratch.table("p time");
        let seconds = |part| time.one("part", part).number("time_s");
        assert!(seconds("profiler") > 0.2 && seconds("compute") < 0.2, "{options}: {time:?}");
        let own = scratch.table("p functions").with("function", "sum").sum("self_s");
        assert!(own < 0.15, "{options}: {own}");
    }
}

#[test]
fn the_default_report_is_about_a_hundred_lines_and_fits_the_terminal() {
    let scratch = Scratch::new();
    scratch.run(&format!("rankscope run -o p -- {} lmp -in $MELT -log none", OPEN_MPI.launcher(2)));
    for width in [80, 132] {
        let line = format!("script -qec 'stty cols {width} rows 50; rankscope report p' /dev/null");
        let report = scratch.run(&line).out;
        assert!(report.starts_with("Time") && report.contains("PairLJCut::compute"), "{report}");
        assert!(report.lines().count() <= 110, "{report}");
        assert!(report.lines().all(|line| line.chars().count() <= width), "{report}");
    }
    assert!(scratch.run("rankscope report p --top 0").out.lines().count() > 200);
    assert_eq!(scratch.table("p loops").one("time_step", "1").text("iterations"), "250");
    assert_eq!(scratch.table("p iterations --loop 0").0.len(), 13);
    scratch.refused("rankscope export p iterations --loop 9", "there is no loop at level 9");
}
