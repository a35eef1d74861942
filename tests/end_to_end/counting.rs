//! Every call and byte, against the tallies that the programs keep themselves.

use crate::harness::{Scratch, assert_near};
use crate::mpis::{self, MPICH, Mpi, OPEN_MPI};

/// Returns the scratch directory, with the profile in `p`.
fn agrees(mpi: &Mpi, source: &str, ranks: usize, options: &str, arguments: &str) -> Scratch {
    let scratch = Scratch::new();
    mpi.build(&scratch, &format!("$P/mpi/{source}"), "");
    scratch.run(&format!("rankscope run -o p {options} -- {} ./program {arguments}", mpi.launcher(ranks)));
    let expected = scratch.run("cat expected.*").out;
    for (table, columns) in [
        ("mpi", "rank routine calls bytes_sent bytes_received"),
        ("matrix", "source destination messages bytes"),
    ] {
        let mut expected: Vec<&str> =
            expected.lines().filter_map(|line| line.strip_prefix(table)?.strip_prefix(' ')).collect();
        expected.sort();
        let measured = scratch.table(&format!("p {table}")).lines(columns);
        let missing: Vec<_> = expected.iter().filter(|line| !measured.contains(&line.to_string())).collect();
        let wrong: Vec<_> = measured.iter().filter(|line| !expected.contains(&line.as_str())).collect();
        assert!(measured == expected, "{mpi:?} {arguments}: expected {missing:#?} but found {wrong:#?}");
    }
    let routines = scratch.table("p mpi");
    let sizes = scratch.table("p mpi-sizes");
    assert_eq!(sizes.sum("calls"), routines.sum("calls"));
    assert_eq!(scratch.table("p mpi-sites").sum("bytes_sent"), routines.sum("bytes_sent"));
    scratch
}

fn agrees_on_all(source: &str, ranks: usize) {
    for mpi in mpis::all().iter() {
        drop(agrees(mpi, source, ranks, "", ""));
    }
}

#[test]
fn every_send_mode_and_every_end_of_a_request_counts() {
    for mpi in mpis::all() {
        let scratch = agrees(&mpi, "point_to_point.c", 2, "", "");
        let size = scratch.run("cat p/*.rks | wc -c").out.trim().parse::<u64>().unwrap();
        assert!(size < 200_000, "millions of polls made a profile of {size} bytes");
    }
}

#[test]
fn collectives_count_in_every_form_without_reading_ignored_arguments() {
    agrees_on_all("collectives.c", 3);
}

#[test]
fn one_sided_calls_and_files_count_but_not_the_calls_inside_them() {
    agrees_on_all("windows_and_files.c", 2);
}

#[test]
fn partitioned_requests_and_large_counts_count() {
    for mpi in mpis::all().iter().filter(|mpi| mpi.has_version_4()) {
        drop(agrees(mpi, "version4.c", 2, "", ""));
    }
}

#[test]
fn a_session_needs_no_mpi_init() {
    for mpi in mpis::all().iter().filter(|mpi| mpi.has_version_4()) {
        drop(agrees(mpi, "sessions.c", 2, "", ""));
    }
}

#[test]
fn random_programs_agree_to_the_byte() {
    for (seed, mpi) in (1..).zip(mpis::all()) {
        agrees(&mpi, "random.c", 3, "", &seed.to_string());
    }
    agrees(&OPEN_MPI, "random.c", 5, "", "77");
}

#[test]
fn concurrent_threads_lose_no_count() {
    agrees_on_all("threads.c", 1);
}

#[test]
fn calls_from_callbacks_count_and_exceptions_pass_through() {
    agrees_on_all("callbacks.cpp", 2);
}

#[test]
fn no_limit_drops_sites_communicators_or_threads() {
    agrees(&OPEN_MPI, "many.c", 1, "", "");
}

#[test]
fn pcontrol_pauses_the_counting_and_the_clock() {
    let scratch = agrees(&MPICH, "pause.c", 1, "--paused", "");
    let rank = scratch.table("p ranks").one("rank", "0");
    assert!(rank.number("paused_s") >= 0.599 && rank.number("measured_s") < 0.3, "{rank:?}");
    let parts = ["init_s", "measured_s", "paused_s", "finalize_s"].map(|part| rank.number(part));
    assert!(parts.iter().sum::<f64>() <= rank.number("elapsed_s"));
}

#[test]
fn mpi_depth_tells_apart_the_callers_of_a_layer() {
    let scratch = Scratch::new();
    MPICH.build(&scratch, "$P/mpi/layered.c", "-O0");
    scratch.run("rankscope run -o shallow -- ./program && rankscope run -o deep --mpi-depth 2 -- ./program");
    let sites = |profile| {
        scratch
            .table(&format!("{profile} mpi-sites"))
            .with("routine", "MPI_Barrier")
            .lines("function line calls callers")
    };
    assert_eq!(sites("shallow"), ["layer 5 4 "]);
    assert_eq!(sites("deep"), ["layer 5 1 output (layered.c:13)", "layer 5 3 solve (layered.c:9)"]);
}

#[test]
fn the_ring_reproduces_ibms_table_of_hops_and_sizes() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$SAMPLES/ring.c", "");
    scratch.run(&format!("rankscope run -o p -- {} ./program", OPEN_MPI.launcher(32)));
    let hops: Vec<f64> =
        scratch.table("p ranks --topology mesh:4x4x2").0.iter().map(|rank| rank.number("avg_hops")).collect();
    let expected = (0..32).map(|rank| match rank {
        15 | 31 => 7.0,
        3 | 7 | 11 | 19 | 23 | 27 => 4.0,
        _ => 1.0,
    });
    assert_eq!(hops, expected.collect::<Vec<_>>());
    assert_eq!(scratch.table("p matrix --topology torus:4x4x2").one("source", "31").text("hops"), "3");
    assert_eq!(
        scratch.table("p matrix --topology mesh:8 --ranks-per-node 4 --ranks 2-3").lines("source hops"),
        ["2 0", "3 1"]
    );
    scratch.refused("rankscope report p --topology mesh:4x4", "has 16 nodes, but the job's 32 ranks need 32");
    for routine in ["MPI_Send", "MPI_Irecv"] {
        let bins = scratch.table("p mpi-sizes --ranks 0").with("routine", routine);
        assert_eq!((bins.0.len(), bins.0[0].cells("max_bytes calls").as_str()), (19, "4 3"));
        assert_near(bins.0[0].number("avg_bytes"), 7.0 / 3.0, 1e-9);
    }

    scratch.run(
        "rankscope export p --format mpi-profile -o ibm && rankscope export p --format send-bytes -o ibm",
    );
    let text = scratch.read("ibm/mpi_profile.0");
    let has_line = |words: &[&str]| {
        text.lines().any(|line| line.split_whitespace().take(words.len()).eq(words.iter().copied()))
    };
    assert!(has_line(&["MPI_Send", "21", "99864.3"]) && has_line(&["3", "2.3"]), "{text}");
    for kind in ["minimum", "median ", "maximum"] {
        let task = text.lines().find(|line| line.contains(kind)).unwrap().rsplit(' ').next().unwrap();
        assert!(scratch.path(&format!("ibm/mpi_profile.{task}")).exists());
    }
    let matrix = (0..32 * 32)
        .flat_map(|cell| if cell % 32 == (cell / 32 + 1) % 32 { 2_097_151f64 } else { 0.0 }.to_ne_bytes());
    assert!(std::fs::read(scratch.path("ibm/send_bytes.matrix")).unwrap().into_iter().eq(matrix));
}

#[test]
fn another_pmpi_tool_still_works_and_its_calls_are_not_the_programs() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/standins/other_tool.c", "-shared -fPIC -o tool.so");
    OPEN_MPI.build(&scratch, "$SAMPLES/ring.c", "");
    let ran = scratch
        .run(&format!("LD_PRELOAD=$PWD/tool.so rankscope run -o p -- {} ./program", OPEN_MPI.launcher(2)));
    assert!(ran.out.contains("the other tool saw 42 sends"));
    let routines = scratch.table("p mpi");
    assert_eq!(routines.with("routine", "MPI_Send").lines("calls"), ["21", "21"]);
    assert!(routines.with("routine", "MPI_Allreduce").0.is_empty());
}

#[test]
fn a_program_with_no_mpi_or_a_stub_is_not_fooled() {
    let scratch = Scratch::new();
    scratch.compile("standins/optional_mpi", "");
    scratch.compile("standins/stub_mpi", "-shared -fPIC");
    scratch.compile("standins/stub_user", "./stub_mpi");
    scratch.run("rankscope run -o none -- ./optional_mpi && rankscope run -o stub -- ./stub_user");
    assert!(scratch.table("none mpi").0.is_empty() && scratch.table("stub mpi").0.is_empty());
}

#[test]
fn mpi_may_be_loaded_late_and_locally_even_beside_a_stub() {
    for mpi in [OPEN_MPI, MPICH] {
        let scratch = Scratch::new();
        scratch.compile("standins/load_locally", "");
        scratch.compile("standins/stub_mpi", "-shared -fPIC");
        scratch.compile("standins/stub_user", "-shared -fPIC ./stub_mpi");
        mpi.build(&scratch, "$SAMPLES/ring.c", "-shared -fPIC");
        scratch.run(&format!(
            "rankscope run -o p -- {} ./load_locally ./stub_user ./program ./stub_user",
            mpi.launcher(2)
        ));
        assert_eq!(
            scratch.table("p mpi").with("routine", "MPI_Send").lines("calls bytes_sent"),
            ["21 2097151"; 2]
        );
    }
}

#[test]
fn an_unknown_mpi_gets_calls_and_times_but_no_bytes() {
    let scratch = Scratch::new();
    scratch.compile("standins/stub_mpi", "-shared -fPIC -DUNKNOWN");
    scratch.compile("standins/stub_user", "./stub_mpi");
    assert!(scratch.run("rankscope run -o p -- ./stub_user").err.contains("ABI is unknown"));
    assert_eq!(scratch.table("p mpi").one("routine", "MPI_Send").cells("calls bytes_sent"), "1 ");
    assert_eq!(scratch.table("p ranks").lines("state bytes_sent"), ["finished "]);
}
