//! Each kind of finding on a real run, and `compare`. A busy machine really does unbalance a healthy run, so the
//! healthy twins are tested on made-up profiles, in the analyzer.

use itertools::Itertools;
use rankscope_format::records::{Formula, GroupCount, Record};

use crate::generator::{generate, rewrite};
use crate::harness::{Scratch, Table, assert_near};
use crate::mpis::OPEN_MPI;
use crate::planted::{Cause, Program};

fn built() -> Scratch {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/structure/findings.c", "");
    scratch
}

fn findings(scratch: &Scratch, options: &str, program: &str) -> Table {
    scratch.run(&format!("rm -rf p; rankscope run -o p {options} -- {} {program}", OPEN_MPI.launcher(2)));
    scratch.table("p findings")
}

#[test]
fn each_fault_is_found_with_its_function() {
    let scratch = built();
    let cases = [
        ("imbalance", "", "extra"),
        ("serial_section", "", "extra"),
        ("late_sender", "", "work"),
        ("late_sender", "--trace", "work"),
        ("tiny_messages", "", "main"),
        ("polling", "", "main"),
        ("system_time", "", "copy_zeros"),
    ];
    for (kind, options, function) in cases {
        assert_eq!(
            findings(&scratch, options, &format!("./program {kind}")).one("kind", kind).text("function"),
            function
        );
    }
    assert!(scratch.run("rankscope report p").out.contains("Findings\n========\n  1. Gain ~"));
    assert_eq!(findings(&scratch, "", "taskset -c 0 ./program any").with("kind", "shared_cores").0.len(), 1);
}

#[test]
fn the_gain_that_imbalance_predicts_is_what_its_fix_gains_and_compare_shows_it() {
    let scratch = built();
    let predicted =
        findings(&scratch, "", "./program imbalance").one("kind rank", "imbalance 1").number("gain_s");
    scratch.run("mv p before");
    findings(&scratch, "", "./program imbalance healthy");
    let compare = |table: &str| {
        Table::parse(&scratch.run(&format!("rankscope compare before p --table {table} --format csv")).out)
    };
    let runs = compare("scaling");
    let gained = runs.0[0].number("measured_s") - runs.0[1].number("measured_s");
    assert_near(predicted, gained, 0.2 * gained);
    let functions = compare("functions");
    assert_eq!(
        ["work", "MPI_Barrier"].map(|name| functions.one("function", name).text("within_noise").to_owned()),
        ["1", "0"]
    );
    assert_near(compare("mpi").0[0].number("change_s"), -0.4, 0.1);
    scratch.run("rankscope compare before p --fail-above 5%");
    assert_eq!(scratch.attempt("rankscope compare p before --fail-above 5%").status.code(), Some(3));
}

/// `make bench` scores a hundred of these. A busy machine adds causes of its own, which may come first.
#[test]
fn a_cause_planted_behind_shared_helpers_is_found() {
    let scratch = Scratch::new();
    for program in
        (0..7).map(|seed| Program::new(seed).enlarged()).filter(|program| program.cause != Cause::Nothing)
    {
        let findings = program.findings(&scratch);
        assert!(
            findings.0.iter().any(|finding| program.is_named_by(finding)),
            "{}\n{findings:?}",
            program.source()
        );
    }
}

#[test]
fn an_imbalance_is_found_where_ranks_wait_by_polling_or_on_a_worker_thread() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/structure/awkward.c", "-pthread");
    for way in ["by-polling", "on-a-worker"] {
        let imbalance = findings(&scratch, "", &format!("./program {way}")).one("kind", "imbalance");
        assert_eq!(imbalance.cells("rank function"), "1 solve", "{way}");
        assert_near(imbalance.number("gain_s"), 0.4, 0.15);
    }
}

#[test]
fn a_scripts_sleep_is_not_excused_by_programs_that_run_before_and_after_it() {
    let scratch = Scratch::new();
    scratch.compile("structure/phases", "-DSERIAL");
    scratch.run("rankscope run -o p -- sh -c './phases one; sleep 2; true'");
    assert_near(scratch.table("p findings").one("kind", "sleep").number("gain_s"), 2.0, 0.1);
    let time = scratch.table("p overview").one("fact", "Time");
    assert!(time.text("text").split(' ').next().unwrap().parse::<f64>().unwrap() > 2.9, "{time:?}");
}

#[test]
fn threads_that_spin_a_long_last_task_and_the_allocator_are_found() {
    let scratch = Scratch::new();
    let first = |command: &str| {
        scratch.run(&format!("rm -rf p; rankscope run -o p -- {command}"));
        scratch.table("p findings")
    };
    scratch.compile("structure/spinners", "");
    assert_eq!(first("./spinners").one("kind", "spinning").text("function"), "extra");

    assert_near(
        first("/usr/bin/python3 $P/structure/pool.py").one("kind", "last_task").number("gain_s"),
        0.5,
        0.2,
    );
    assert_eq!(scratch.table("p processes").sum("failed"), 0.0);

    scratch.compile("structure/churn", "");
    let allocator = first("./churn").one("kind", "allocator");
    assert_eq!(allocator.text("function"), "assemble");
    let settings = allocator.text("message").split(' ').filter(|word| word.starts_with("MALLOC_"));
    let settings = settings.map(|word| word.trim_end_matches([',', '.'])).join(" ");
    assert!(first(&format!("env {settings} ./churn")).with("kind", "allocator").0.is_empty());
}

/// These need hardware or hosts that a test cannot count on, so measured profiles are changed.
#[test]
fn low_ipc_a_slow_host_and_a_poor_placement_are_found_in_changed_profiles() {
    let scratch = built();
    let kinds = |arguments: &str| scratch.table(&format!("{arguments} findings")).lines("kind");
    findings(&scratch, "", "./program any");
    for (cycles, is_named, expected) in
        [(4_000_000, true, true), (500_000, true, false), (4_000_000, false, false)]
    {
        rewrite(&scratch.path("p"), &scratch.path("counted"), |_, record| match record {
            Record::Process(process) => {
                for event in process.events.iter_mut().flatten() {
                    event.refused = None;
                }
                process.events[1][2].name = "far-reads".into();
            }
            Record::Formulas(formulas) => {
                formulas.retain(|formula| formula.name != "last_level_misses");
                let formula = "{far-reads}".into();
                formulas.extend(is_named.then(|| Formula {
                    name: "last_level_misses".into(),
                    formula,
                    ..formulas[0].clone()
                }));
            }
            Record::Status(status) => status.mpi.iter_mut().for_each(|mpi| {
                mpi.compute[1] =
                    GroupCount { enabled: 1, running: 1, values: vec![cycles, 1_000_000, 30_000, 0, 0] }
            }),
            _ => {}
        });
        assert_eq!(kinds("counted").contains(&"memory_bound".into()), expected);
    }

    generate(&scratch.path("p"), 1024, &scratch.path("even"));
    assert!(!kinds("even").contains(&"slow_host".into()));
    rewrite(&scratch.path("even"), &scratch.path("slow"), |rank, record| {
        if let (Some(rank), Record::Status(status)) = (rank, record) {
            for mpi in status.mpi.iter_mut() {
                mpi.measured = 2_000_000_000;
                mpi.inside = if rank / 128 == 3 { 0 } else { 1_000_000_000 };
            }
        }
    });
    assert!(scratch.table("slow findings").one("kind", "slow_host").text("message").contains("node0003"));
    assert_eq!(scratch.table("slow groups").one("outlier", "1").text("ranks"), "384-511");

    findings(&scratch, "", "./program placement");
    scratch.write("far.csv", "rank,node\n0,0\n1,7\n");
    assert_eq!(["--placement far.csv", ""].map(|placement| kinds(&format!("--topology mesh:8 {placement} p")).contains(&"placement".into())), [true, false]);
}

#[test]
fn faults_after_forks_are_not_taken_for_memory_that_is_given_back() {
    let scratch = Scratch::new();
    scratch.compile("structure/forks_often", "");
    scratch.run("rankscope run -o p -- ./forks_often");
    let finding = scratch.table("p findings").one("kind", "system_time");
    assert!(finding.text("message").contains("Start fewer processes"), "{}", finding.text("message"));
}
