//! Replay with shared links, overlap and frequencies. The answers that are worked out by hand are beside the code.

use crate::harness::{Row, Scratch, Table, assert_near};
use crate::mpis::{MPICH, OPEN_MPI};

pub fn replay(scratch: &Scratch, arguments: &str) -> Row {
    Table::parse(&scratch.run(&format!("rankscope replay {arguments} --format csv")).out).0.remove(0)
}

/// The seconds that SimGrid gives for the same program. `shape` has the attributes of its cluster.
fn simulated(scratch: &Scratch, ranks: usize, shape: &str, arguments: &str) -> f64 {
    let platform = format!(
        r#"<?xml version="1.0"?><!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
           <cluster id="all" prefix="n" radical="1-{ranks}" suffix="" speed="1Gf" bw="100kBps" lat="0us"
                    sharing_policy="SPLITDUPLEX" {shape}/></platform>"#
    );
    scratch.write("platform.xml", platform);
    let settings = [
        "network/model:CM02",
        "network/crosstraffic:0",
        "smpi/simulate-computation:no",
        "smpi/alltoall:ring",
    ];
    let settings = settings.map(|setting| format!("--cfg={setting}")).join(" ");
    let line = format!(
        "seq -f n%g {ranks} > hosts; smpirun -np {ranks} -platform platform.xml -hostfile hosts {settings} ./simulated {arguments}"
    );
    scratch.run(&line).out.trim().parse().unwrap()
}

#[test]
fn shared_links_give_the_times_that_simgrid_does() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/what_if/patterns.c", "");
    scratch.run("smpicc -o simulated $P/what_if/patterns.c");
    let cases = [
        ("incast", 6, "", "fat-tree:6", "switch1.0 0"),
        (
            "alltoall",
            8,
            r#"topology="FAT_TREE" topo_parameters="2;4,2;1,1;1,1""#,
            "fat-tree:4x2 --thin 4",
            "switch2.0",
        ),
        ("shift", 10, r#"topology="TORUS" topo_parameters="5,2""#, "torus:5x2", "would gain"),
    ];
    for (pattern, ranks, shape, topology, said) in cases {
        // Each message takes 10 s, so what the calls really took counts for nothing.
        let arguments = format!("{pattern} 1000000 2");
        let launcher = OPEN_MPI.launcher(ranks);
        scratch.run(&format!("rm -rf p; rankscope run --trace -o p -- {launcher} ./program {arguments}"));
        let options = format!("p --latency 0 --bandwidth 100kB/s --ranks-per-node 1 --topology {topology}");
        let expected = simulated(&scratch, ranks, shape, &arguments);
        assert_near(replay(&scratch, &options).number("predicted_s"), expected, 0.02 * expected);
        let words = scratch.run(&format!("rankscope replay {options} | tr -s ' '")).out;
        assert!(words.contains(said) && words.contains("delay to messages"), "{words}");
    }
    scratch.refused(
        "rankscope replay p --topology torus:5x2 --bandwidth 1GB/s --thin 2 2>&1 | tail -1 >&2",
        "is for a fat tree",
    );
}

#[test]
fn with_nothing_changed_the_model_gives_the_run_that_was_measured() {
    let scratch = Scratch::new();
    MPICH.build(&scratch, "$P/what_if/patterns.c", "");
    for job in [
        format!("{} ./program chatter 8 20000", MPICH.launcher(2)),
        format!("{} lmp -in $MELT -log none", OPEN_MPI.launcher(2)),
    ] {
        scratch.run(&format!("rm -rf p; rankscope run --trace -o p -- {job}"));
        let row = replay(&scratch, "p");
        assert_near(row.number("unchanged_s") / row.number("measured_s"), 1.0, 0.05);
    }

    assert!(scratch.attempt("rankscope replay p --bandwidth 1,5GB/s").err.contains("needs its unit"));
    // Each rank sends 30 MB, one message at a time.
    let table = Table::parse(&scratch.run("rankscope replay p --bandwidth 1MB/s,2MB/s --format csv").out);
    for (row, seconds) in table.0.iter().zip([30.0, 15.0]) {
        assert_near(row.number("predicted_s"), seconds, 0.1 * seconds + row.number("measured_s"));
    }
    let [alone, overlapped] = ["", "--overlap"]
        .map(|option| replay(&scratch, &format!("p --bandwidth 100MB/s {option}")).number("predicted_s"));
    assert!(overlapped < alone - 0.05, "{overlapped} against {alone}");
}

#[test]
fn the_rank_with_less_to_do_gets_the_lower_frequency() {
    let scratch = Scratch::new();
    // Rank 0 computes for 100 ms and rank 1 for 40, which it could take 2.5 times as long over.
    let mut trace =
        String::from("#Paraver (01/01/2020 at 00:00):100000001_ns:1(2):1:2(1:1,1:1),1\nc:1:1:2:1:2\n");
    for (thread, computed) in [("1:1:1:1", 100_000_000), ("2:1:2:1", 40_000_000)] {
        trace += &format!("1:{thread}:0:{computed}:1\n1:{thread}:{computed}:100000001:5\n");
        trace += &format!("2:{thread}:{computed}:50000002:8:50100004:1\n2:{thread}:100000001:50000002:0\n");
    }
    scratch.write("t.prv", trace);
    scratch.write("t.pcf", "EVENT_TYPE\n0 50000002 MPI\nVALUES\n8 MPI_Barrier\n");
    let line =
        "rankscope replay t.prv --frequencies '0.5GHz, 1GHz,2000MHz' --beta 1 --static-share 0 --format csv";
    let table = Table::parse(&scratch.run(line).out);
    assert_eq!(table.0.iter().map(|row| row.number("hertz")).collect::<Vec<_>>(), [2e9, 1e9]);
    // At half the frequency and 0.75 of the voltage, the power is 0.28125 of what it was.
    assert_near(table.0[0].number("energy_saved"), (1.0 - 0.28125) / 2.0, 1e-6);
}
