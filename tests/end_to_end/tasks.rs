//! Graphs of OpenMP tasks, on both runtimes.

use crate::harness::{Row, Scratch, assert_near};
use crate::what_if::replay;

/// GCC's runtime, and LLVM's with the code of either compiler.
const BUILDS: [&str; 3] = ["gcc -fopenmp", "clang -fopenmp", "gcc -fopenmp -Wl,--as-needed -l:libomp.so.5"];

fn traced(scratch: &Scratch, threads: u32, arguments: &str) -> Row {
    scratch.run(&format!(
        "rm -rf p; OMP_NUM_THREADS={threads} rankscope run --trace -o p -- ./program {arguments}"
    ));
    scratch.table("p tasks").0.remove(0)
}

/// A busy machine only ever makes a task longer.
#[track_caller]
fn assert_units(row: &Row, unit: f64, [tasks, work, span]: [f64; 3]) {
    assert_eq!(row.number("tasks"), tasks, "{row:?}");
    let [real_work, real_span] = ["work_s", "span_s"].map(|column| row.number(column) / unit);
    let excess = real_work - work;
    assert!(excess > -0.5 && real_span > span - 0.5 && real_span < span + excess + 0.5, "{row:?}");
    assert!(real_work * unit <= row.number("threads") * row.number("wall_s") * 1.01 + unit, "{row:?}");
}

#[test]
fn cholesky_has_the_work_and_span_of_its_arithmetic_and_is_predicted_on_two_cores() {
    const UNIT: f64 = 0.003;
    let scratch = Scratch::new();
    for build in BUILDS {
        scratch.run(&format!("{build} -O2 -g -o program $SAMPLES/cholesky.c -lm"));
        assert_units(&traced(&scratch, 2, "3000"), UNIT, [56.0, 216.0, 44.0]);
        let row = traced(&scratch, 1, "3000");
        assert_units(&row, UNIT, [56.0, 216.0, 44.0]);
        // Scheduled by hand, oldest first, two cores take 114 of the 216 units.
        let on_two = replay(&scratch, "p --cores 2").number("tasks_s");
        assert_near(on_two / row.number("work_s"), 114.0 / 216.0, 0.05);
    }
    let report = scratch.run("rankscope report p tasks").out;
    assert!(report.contains("longest chain") && report.contains("cholesky.c:"), "{report}");
    let drawn = scratch
        .run("rankscope export p tasks --format dot | dot -Tplain | cut -d' ' -f1 | sort | uniq -c")
        .out;
    // Each task follows the last that wrote each of its tiles.
    assert!(drawn.contains(" 56 node") && drawn.contains(" 105 edge"), "{drawn}");
    scratch.run("rankscope run -o plain -- ./program 10");
    scratch.refused("rankscope replay plain --cores 2", "no OpenMP tasks were traced");
}

#[test]
fn tasks_of_every_shape_have_their_work_and_span() {
    const UNIT: f64 = 0.01;
    let scratch = Scratch::new();
    for build in BUILDS {
        scratch.run(&format!("{build} -O2 -g -o program $P/what_if/task_shapes.c"));
        for threads in [1, 2] {
            assert_units(&traced(&scratch, threads, "tree"), UNIT, [14.0, 15.0, 4.0]);
            assert_units(&traced(&scratch, threads, "loop"), UNIT, [8.0, 9.0, 2.0]);
            assert_units(&traced(&scratch, threads, "group"), UNIT, [3.0, 7.0, 6.0]);
            assert_units(&traced(&scratch, threads, "final"), UNIT, [7.0, 7.0, 7.0]);
        }
        assert_units(&traced(&scratch, 2, "copied"), UNIT, [6.0, 12.0, 9.0]);
        assert_units(&traced(&scratch, 2, "nested"), UNIT, [3.0, 9.0, 3.0]);
        assert_units(&traced(&scratch, 2, "undeferred"), UNIT, [4.0, 4.0, 4.0]);
    }
}
