//! Phases and iterations. `RANKSCOPE_TEST_PHASE_RUNS` asks for more runs of each.

use crate::harness::{Scratch, assert_near};
use crate::mpis::OPEN_MPI;

fn assert_planted(scratch: &Scratch, command: &str, iterations: usize) {
    let cases: [(_, &[_]); 3] = [
        ("three", &[("first", 0.5), ("second", 0.3), ("third", 0.2)]),
        ("one", &[("first", 1.0)]),
        ("twins", &[("first", 0.5), ("second", 0.5)]),
    ];
    for _ in 0..std::env::var("RANKSCOPE_TEST_PHASE_RUNS").map_or(1, |runs| runs.parse().unwrap()) {
        for (case, expected) in cases {
            scratch.run(&format!("rm -rf p; rankscope run -o p {command} {case}"));
            let (phases, report) = (scratch.table("p phases"), scratch.run("rankscope report p phases").out);
            assert_eq!(
                phases.lines("function"),
                expected.iter().map(|phase| phase.0).collect::<Vec<_>>(),
                "{command}\n{report}"
            );
            for &(function, share) in expected.iter() {
                assert_near(phases.one("function", function).number("share"), share, 0.05);
            }
            if case == "three" {
                assert_eq!(scratch.table("p iterations").0.len(), iterations, "{report}");
            }
        }
    }
}

#[test]
fn planted_phases_are_found_by_their_calls_or_by_their_code() {
    let scratch = Scratch::new();
    for (flags, options) in [("-DAPART", ""), ("", ""), ("", "--trace")] {
        OPEN_MPI.build(&scratch, "$P/structure/phases.c", flags);
        assert_planted(&scratch, &format!("{options} -- {} ./program", OPEN_MPI.launcher(2)), 30);
    }
}

#[test]
fn planted_phases_are_found_with_no_mpi() {
    let scratch = Scratch::new();
    scratch.compile("structure/phases", "-DSERIAL");
    assert_planted(&scratch, "-- ./phases", 5);
}

#[test]
fn lammps_shows_its_steps_and_its_neighbour_lists() {
    let scratch = Scratch::new();
    for options in ["", "--trace"] {
        scratch.run(&format!(
            "rm -rf p; rankscope run -o p --rate 250 {options} -- {} lmp -in $MELT -log none",
            OPEN_MPI.launcher(2)
        ));
        let (phases, report) = (scratch.table("p phases"), scratch.run("rankscope report p phases").out);
        assert_eq!(scratch.table("p iterations").0.len(), 250, "{report}");
        assert_eq!(phases.0[0].cells("function bursts"), "LAMMPS_NS::PairLJCut::compute 476", "{report}");
        // Set-up builds the lists once more, in the same code.
        let building = phases.one("after", "LAMMPS_NS::CommBrick::borders");
        assert!((24.0..=26.0).contains(&building.number("bursts")), "{report}");
        // It computes forces too, and with a sample to a burst either function may come first.
        let line = report.lines().find(|line| line.starts_with("      2 ")).unwrap();
        assert!(line.contains("NPairHalfBinAtomonlyNewton::build"), "{report}");
    }
}

#[test]
fn steps_are_counted_whatever_some_of_them_skip_or_add() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/structure/uneven.c", "");
    scratch.run(&format!("rankscope run -o p -- {} ./program", OPEN_MPI.launcher(1)));
    assert_eq!(scratch.table("p iterations").0.len(), 200);
}

#[test]
fn computation_before_the_first_call_and_after_the_last_has_its_phases() {
    let scratch = Scratch::new();
    scratch.write("ends.c", "#include <mpi.h>\nstatic void spin(double time) { for (double until = MPI_Wtime() + time; MPI_Wtime() < until;); }\nint main(void) { MPI_Init(0, 0); spin(0.6); MPI_Barrier(MPI_COMM_WORLD); spin(0.2); return MPI_Finalize(); }");
    OPEN_MPI.build(&scratch, "ends.c", "");
    for options in ["", "--trace"] {
        scratch.run(&format!("rm -rf p; rankscope run -o p {options} -- {} ./program", OPEN_MPI.launcher(1)));
        let phases = scratch.table("p phases");
        assert_eq!(phases.lines("bursts"), ["1", "1"], "{options}");
        assert_near(phases.0[0].number("share"), 0.75, 0.05);
    }
}

#[test]
fn a_long_run_is_estimated_from_its_first_bursts() {
    let scratch = Scratch::new();
    scratch.write("long.c", "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); for (int turn = 0; turn < 30000; turn++) { for (double until = MPI_Wtime() + 4e-5; MPI_Wtime() < until;); MPI_Barrier(MPI_COMM_WORLD); } return MPI_Finalize(); }");
    OPEN_MPI.build(&scratch, "long.c", "");
    scratch.run(&format!("rankscope run -o p -- {} ./program", OPEN_MPI.launcher(1)));
    let phases = scratch.table("p phases");
    assert_eq!(phases.0[0].text("estimate"), "1");
    assert_near(phases.0[0].number("bursts"), 30_000.0, 3000.0);
    assert_near(phases.0[0].number("share"), 1.0, 0.05);
    assert!(scratch.run("rankscope report p phases").out.contains("runs about"));
}
