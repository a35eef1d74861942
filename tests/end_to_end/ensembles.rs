//! Scripts that run many processes and several MPI jobs.

use crate::harness::{Scratch, assert_near};
use crate::mpis::{MPICH, OPEN_MPI};

#[test]
fn two_jobs_at_once_and_a_thousand_processes_stay_apart() {
    let scratch = Scratch::new();
    for (name, mpi) in [("first", OPEN_MPI), ("second", MPICH)] {
        mpi.build(&scratch, "$SAMPLES/ring.c", "");
        scratch.run(&format!("mv program {name}"));
    }
    let first = OPEN_MPI.launcher(2);
    let second = MPICH.launcher(3);
    let many = "for i in $(seq 1000); do expr $i % 100 > /dev/null; done";
    scratch.write("campaign", format!("{first} ./first & {second} ./second & {many}; wait"));
    let summary = scratch.run("rankscope run --arguments -o p -- sh campaign").err;
    assert!(summary.contains("10 failed"), "{summary}");

    let jobs = scratch.table("p jobs");
    let matrix = scratch.table("p matrix");
    assert_eq!(
        jobs.lines("command ranks state exit_status"),
        ["./first 2 finished 0", "./second 3 finished 0"]
    );
    let pairs = |command| {
        matrix.with("job", jobs.one("command", command).text("job")).lines("source destination bytes")
    };
    assert_eq!(pairs("./first"), ["0 1 2097151", "1 0 2097151"]);
    assert_eq!(pairs("./second"), ["0 1 2097151", "1 2 2097151", "2 0 2097151"]);

    let processes = scratch.table("p processes");
    for number in 1..=1000 {
        let expected = if number % 100 == 0 { "1 1" } else { "0 0" };
        assert_eq!(
            processes.one("command", &format!("expr {number} '%' 100")).cells("exit_status failed"),
            expected
        );
    }
    assert!(scratch.run("rankscope report p ensemble").out.contains("expr 300 '%' 100"));
}

#[test]
fn a_straggler_is_named_and_the_cores_in_use_are_told() {
    let scratch = Scratch::new();
    let campaign = |times: &str| {
        scratch.run(&format!(
            "rm -rf p; echo {times} | taskset -c 0,1 rankscope run -o p --arguments -- xargs -n 1 -P 2 sleep"
        ));
        scratch.table("p findings").with("kind", "straggler")
    };
    assert!(campaign("0.2 0.2 0.2 0.2 0.2 0.2").0.is_empty());
    let finding = campaign("0.2 0.2 0.2 0.2 0.2 1.2").one("kind", "straggler");
    assert!(finding.text("message").contains("sleep 1.2"));
    assert_near(finding.number("gain_s"), 1.0, 0.15);
    assert!(scratch.run("rankscope report p ensemble").out.contains("of 2 cores busy"));
}

#[test]
fn steps_beside_one_job_are_told_and_a_killed_one_has_times_that_are_marked() {
    let scratch = Scratch::new();
    scratch.compile("harm/threaded", "");
    OPEN_MPI.build(&scratch, "$SAMPLES/ring.c", "");
    scratch.write(
        "steps",
        format!("./threaded; timeout -s KILL 0.2 sleep 9; {} ./program", OPEN_MPI.launcher(2)),
    );
    let summary = scratch.run("rankscope run -o p -- sh steps").err;
    assert!(summary.contains("Ensemble") && summary.contains("outside any MPI job"), "{summary}");
    let processes = scratch.table("p processes");
    assert_eq!(
        ["sleep '***'", "./threaded"].map(|command| processes.one("command", command).cells("cut_short")),
        ["1", "0"]
    );
}
