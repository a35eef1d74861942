//! OpenMP, with GCC's runtime and with LLVM's.

use crate::harness::{ROOT, Scratch, assert_near};
use crate::mpis::OPEN_MPI;

/// GCC's code also runs on LLVM's runtime, which has the same entry points.
const BUILDS: [&str; 3] =
    ["gcc -fopenmp", "clang -fopenmp=libomp", "gcc -fopenmp -Wl,--as-needed -l:libomp.so.5"];

/// The number of the first line in a source file that holds the text.
fn line_of(source: &str, text: &str) -> usize {
    let source = std::fs::read_to_string(format!("{ROOT}/{source}")).unwrap();
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

#[test]
fn a_hybrid_program_gets_its_planted_factors_and_the_finding_names_the_loop() {
    let scratch = Scratch::new();
    let line = line_of("samples/hybrid.c", "#pragma");
    let planted = [
        ("openmp_load_balance", 50.0 / 60.0),
        ("openmp_communication_efficiency", 60.0 / 80.0),
        ("openmp_parallel_efficiency", 50.0 / 80.0),
        ("serial_share", 20.0 / 80.0),
        ("load_balance", 1.0),
    ];
    for build in BUILDS {
        scratch.run(&format!("{build} -O2 -g $SAMPLES/hybrid.c $(mpicc.openmpi --showme:compile) $(mpicc.openmpi --showme:link)"));
        let launcher = OPEN_MPI.launcher(2) + " --bind-to none --mca mpi_yield_when_idle 1";
        scratch.run(&format!("rm -rf p; OMP_WAIT_POLICY=passive rankscope run -o p -- {launcher} ./a.out"));
        let factors = scratch.table("p efficiency");
        for (metric, value) in planted {
            assert_near(factors.one("metric", metric).number("value"), value, 0.05);
        }
        let region = scratch.table("p openmp").one("rank", "1");
        assert_eq!(region.cells("function line calls threads"), format!("sweep {line} 10 2"), "{build}");
        assert_near(region.number("load_balance"), 40.0 / 60.0, 0.05);
        assert_near(region.number("barrier_s") / region.number("time_s"), 40.0 / 60.0, 0.1);
        let findings = scratch.table("p findings");
        let finding = findings.one("kind", "thread_imbalance");
        assert!(finding.text("message").contains(&format!("sweep (hybrid.c:{line})")), "{finding:?}");
        assert_eq!(findings.one("kind", "serial_section").text("function"), "work");
    }
}

#[test]
fn every_kind_of_construct_computes_the_same_and_is_counted_where_it_is_written() {
    let scratch = Scratch::new();
    for build in BUILDS {
        scratch.run(&format!(
            "{build} -O2 -g $P/openmp/constructs.c && rm -rf p && rankscope run -o p -- ./a.out"
        ));
        let table = scratch.table("p openmp");
        assert_eq!(
            table.with("function kind", "loops parallel").lines("calls threads"),
            ["7 2"; 4],
            "{build}"
        );
        assert_eq!(table.one("function kind", "loops task").text("calls"), "28", "{build}");
        let tasks = table.one("function kind", "tasks task");
        assert_eq!(tasks.text("calls"), "20");
        // GCC gives a task the line of its first statement.
        let directive = line_of("tests/programs/openmp/constructs.c", "omp task");
        assert!([directive, directive + 1].contains(&(tasks.number("line") as usize)), "{tasks:?}");
        let region = table.one("function kind", "tasks parallel");
        assert!((0.2..=2.0 * region.number("time_s")).contains(&tasks.number("time_s")), "{table:?}");
    }
}

#[test]
fn workers_hang_under_the_opener_and_their_spinning_is_not_work() {
    let scratch = Scratch::new();
    for build in BUILDS {
        scratch.run(&format!("{build} -O2 -g $P/openmp/constructs.c"));
        let findings = |kind: &str| {
            scratch.run(&format!("rm -rf p; OMP_WAIT_POLICY=active rankscope run -o p -- ./a.out {kind}"));
            scratch.table("p findings").lines("kind function")
        };
        findings("none");
        assert_near(scratch.table("p functions").total_of("even"), 0.8, 0.1);
        assert_near(scratch.table("p functions --threads 1-9").total_of("main"), 0.4, 0.08);

        assert!(findings("small_regions").contains(&"small_regions small".into()), "{build}");
        assert!(findings("thread_locks").contains(&"thread_locks locked".into()), "{build}");
        let region = scratch.table("p openmp").one("function", "locked");
        assert_near(region.number("lock_s") / region.number("time_s"), 0.5, 0.1);
        assert_near(scratch.table("p functions").total_of("work"), 0.6, 0.05);
        assert!(
            scratch.table("p efficiency").one("metric", "openmp_parallel_efficiency").number("value") < 0.55
        );
    }
}

#[test]
fn runtimes_that_are_loaded_locally_each_serve_their_own_library() {
    let scratch = Scratch::new();
    scratch.compile("standins/load_locally", "");
    for (name, build) in ["gnu", "llvm"].into_iter().zip(BUILDS) {
        scratch
            .run(&format!("{build} -O2 -g -shared -fPIC -o {name}.so $P/openmp/constructs.c -Dloops={name}"));
    }
    scratch.run("rankscope run -o p -- ./load_locally ./llvm.so ./gnu.so");
    for name in ["gnu", "llvm"] {
        let regions = scratch.table("p openmp").with("function kind", &format!("{name} parallel"));
        assert_eq!(regions.lines("calls threads"), ["7 2"; 4]);
    }
}

#[test]
fn teams_of_any_shape_get_their_efficiency_or_none() {
    let scratch = Scratch::new();
    for build in &BUILDS[..2] {
        scratch.run(&format!("{build} -O2 -g -pthread $P/openmp/awkward.c"));
        let efficiency = |kind: &str| {
            scratch
                .attempt(&format!("rm -rf p; OMP_WAIT_POLICY=passive rankscope run -o p -- ./a.out {kind}"));
            scratch.table("p efficiency").one("metric", "openmp_parallel_efficiency")
        };
        for (kind, expected) in
            [("sizes", 7.0 / 12.0), ("in_turn", 1.0), ("killed", 1.0), ("doacross", 0.5), ("teams", 1.0)]
        {
            let value = efficiency(kind).number("value");
            assert!((value - expected).abs() < 0.12, "{kind} with {build}: {value}");
            assert!(scratch.table("p openmp").0[0].number("threads") >= 2.0, "{kind} with {build}");
        }
        assert_eq!(efficiency("at_once").text("value"), "");
        scratch.table("p health").one("problem", "openmp_overlap");
    }
    scratch.run("gcc -fopenmp -O2 $P/openmp/awkward.c; ulimit -s 8192; rankscope run -- ./a.out deep");
}
