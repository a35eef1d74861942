//! Scaling models, against planted exponents and against Extra-P.

use std::fmt::Write;

use crate::harness::{ROOT, Scratch, Table, assert_near};

const SIZES: [u32; 6] = [2, 4, 8, 16, 32, 64];

/// A Paraver trace in which every rank computes, and then calls `MPI_Alltoall`, for so many seconds.
fn write_run(scratch: &Scratch, ranks: u32, seconds: [f64; 2]) {
    let [computed, end] = [seconds[0], seconds[0] + seconds[1]].map(|seconds| (seconds * 1e9) as u64);
    let tasks = vec!["1:1"; ranks as usize].join(",");
    let mut trace = format!("#Paraver (01/01/2020 at 00:00):{end}_ns:1({ranks}):1:{ranks}({tasks})\n");
    for task in 1..=ranks {
        let thread = format!("{task}:1:{task}:1");
        writeln!(
            trace,
            "1:{thread}:0:{computed}:1\n1:{thread}:{computed}:{end}:13\n2:{thread}:{computed}:50000002:11\n2:{thread}:{end}:50000002:0"
        )
        .unwrap();
    }
    scratch.write(&format!("on{ranks}.prv"), trace);
    scratch.write(&format!("on{ranks}.pcf"), "EVENT_TYPE\n0 50000002 MPI\nVALUES\n11 MPI_Alltoall\n");
}

#[test]
fn planted_exponents_are_found_and_are_those_of_extra_p() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut points = [String::new(), String::new()];
    for ranks in SIZES {
        let size = f64::from(ranks);
        let seconds = [2.0 + 200.0 / size, 0.5 + 0.02 * size * size.log2()];
        let seconds = seconds.map(|time| time * (0.998 + 0.004 * random.f64()));
        write_run(&scratch, ranks, seconds);
        for (line, time) in points.iter_mut().zip(seconds) {
            write!(line, "{ranks}:{time} ").unwrap();
        }
    }
    scratch.write("points", points.join("\n"));
    let theirs =
        format!("PYTHONPATH={ROOT}/target/extrap /usr/bin/python3 $P/what_if/extrap_models.py 512 < points");
    let theirs = Table::parse(&scratch.run(&theirs).out);
    let ours = Table::parse(&scratch.run("rankscope compare on*.prv --predict 512 --format csv").out);
    for ((name, planted), theirs) in
        [("(the rest)", [-1.0, 0.0]), ("MPI_Alltoall", [1.0, 1.0])].into_iter().zip(&theirs.0)
    {
        let own = ours.one("name", name);
        for row in [&own, theirs] {
            assert_eq!(["exponent", "log_exponent"].map(|column| row.number(column)), planted, "{row:?}");
        }
        assert_near(own.number("predicted_s") / theirs.number("predicted_s"), 1.0, 0.05);
    }
    let run = ours.one("name", "(run)");
    let truth = 2.0 + 200.0 / 512.0 + 0.5 + 0.02 * 512.0 * 9.0;
    assert!(
        run.number("low_s") < truth && truth < run.number("high_s") && run.number("high_s") < 1.5 * truth,
        "{run:?}"
    );

    let words = scratch.run("rankscope compare on*.prv --predict 512 | tr '\\n' ' '").out;
    assert!(words.contains("largest part will be MPI_Alltoall"), "{words}");
    scratch.refused("rankscope compare on{2,4,8,16,16}.prv --predict 512", "5 different numbers of ranks");
}
