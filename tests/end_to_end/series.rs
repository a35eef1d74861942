//! The run over time, and stretches of it.

use crate::harness::{Scratch, assert_near};
use crate::mpis::{MPICH, OPEN_MPI};
use crate::view::Terminal;

#[track_caller]
fn assert_sums_to_the_totals(scratch: &Scratch) {
    let series = scratch.table("p series");
    for rank in scratch.table("p ranks").0 {
        let rows = series.with("rank", rank.text("rank"));
        assert_near(rows.sum("cpu_s"), rank.number("user_s") + rank.number("system_s"), 1e-5);
        assert_near(rows.sum("duration_s"), rank.number("elapsed_s"), 0.02);
        for column in ["mpi_s", "bytes_sent"].into_iter().filter(|column| !rank.text(column).is_empty()) {
            assert_near(rows.sum(column), rank.number(column), 1e-5);
        }
    }
    assert_near(series.sum("io_s"), scratch.table("p io").sum("time_s"), 1e-5);
    let faults = scratch.table("p counters").with("region event", "(run) page-faults");
    assert_near(series.sum("page-faults"), faults.sum("value"), 0.0);
}

#[test]
fn a_program_in_three_acts_shows_them_and_each_has_its_own_functions() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/memory/acts.c", "");
    for options in ["", "--trace"] {
        scratch.run(&format!("rm -rf p; rankscope run -o p {options} -- {} ./program", OPEN_MPI.launcher(2)));
        assert_sums_to_the_totals(&scratch);
        let rows = scratch.table("p series").with("rank", "0");
        let talking = rows.0.iter().filter(|row| row.number("bytes_sent") > 0.0);
        let talks_from = talking.map(|row| row.number("start_s") + row.number("duration_s")).next().unwrap();
        let acts = [("compute", ""), ("communicate", "mpi_s"), ("output", "io_s")];
        for (act, (function, busy_in)) in (-1..).zip(acts) {
            let [from, to] = [0.15, 0.6].map(|offset| talks_from + f64::from(act) + offset);
            let stretch = format!("--from {from}s --to {to}s");
            let part = scratch.table(&format!("p series {stretch}"));
            for column in ["mpi_s", "io_s"] {
                let share = part.sum(column) / part.sum("duration_s");
                assert_near(share, if column == busy_in { 1.0 } else { 0.0 }, 0.3);
            }
            let functions = scratch.table(&format!("p functions {stretch}"));
            let seen =
                acts.iter().map(|act| act.0).filter(|name| !functions.with("function", name).0.is_empty());
            assert_eq!(seen.collect::<Vec<_>>(), [function], "{stretch}");
            let ledger = scratch.table(&format!("p time {stretch}"));
            assert_near(
                ledger.sum("time_s"),
                scratch.table(&format!("p ranks {stretch}")).sum("elapsed_s"),
                1e-5,
            );
            let waited = scratch.table(&format!("p waits {stretch}")).sum("time_s");
            assert!(waited <= part.sum("mpi_s") + 0.01, "{stretch}");
            scratch.run(&format!("rankscope report p --top 5 {stretch}"));
        }
        let halves = |table: &str, column: &str| {
            let of = |stretch: &str| {
                scratch.table(&format!("p {table} {stretch} {}", talks_from + 0.4)).sum(column)
            };
            assert_near(of("--to") + of("--from"), scratch.table(&format!("p {table}")).sum(column), 1e-4);
        };
        for (table, column) in
            [("mpi", "calls"), ("matrix", "bytes"), ("io", "bytes_written"), ("ranks", "mpi_s")]
        {
            halves(table, column);
        }
    }
    scratch.refused("rankscope report p --from 1h", "choose a wider one");
    scratch.refused("rankscope report p --from 2 --to 1", "--to must be later");
}

#[test]
fn children_and_later_programs_are_in_the_series_and_in_stretches() {
    let scratch = Scratch::new();
    scratch.compile("memory/churn", "");
    scratch.write("job", "./churn 10; dd if=/dev/zero of=out bs=1M count=20 2>/dev/null; exec ./churn 10");
    scratch.run(&format!("rankscope run -o p -- {} sh job", OPEN_MPI.launcher(2)));
    assert_sums_to_the_totals(&scratch);
    let end = scratch.table("p series").0.iter().map(|row| row.number("start_s")).fold(0.0, f64::max);
    let cpu = |stretch: String| {
        let ranks = scratch.table(&format!("p ranks {stretch}"));
        ranks.sum("user_s") + ranks.sum("system_s")
    };
    assert_near(
        cpu(format!("--to {}", end / 2.0)) + cpu(format!("--from {}", end / 2.0)),
        cpu(String::new()),
        1e-4,
    );
}

#[test]
fn a_stretch_that_is_chosen_in_the_browser_narrows_its_other_screens() {
    let scratch = Scratch::new();
    MPICH.build(&scratch, "$P/memory/acts.c", "");
    scratch.run(&format!("rankscope run -o p -- {} ./program", MPICH.launcher(2)));
    let terminal = Terminal::open(&scratch, "rankscope view p");
    assert!(terminal.press("3", "communicate").contains("compute"));
    terminal.press("8 G PageUp PageUp Space G", "Enter shows only");
    terminal.press("Enter", " Only ");
    let screen = terminal.press("3", "output");
    assert!(!screen.contains("compute") && !screen.contains("communicate"), "{screen}");
    terminal.press("8", "whole run");
    terminal.tmux("send-keys BSpace");
    terminal.press("3", "communicate");
}
