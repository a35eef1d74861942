//! Sanitizers and valgrind find nothing of rankscope's to report.

use crate::harness::Scratch;
use crate::mpis::MPICH;

#[test]
fn a_program_under_any_sanitizer_behaves_as_it_does_alone() {
    let scratch = Scratch::new();
    let compilers = [
        "gcc -fsanitize=thread",
        "gcc -fsanitize=thread -static-libtsan",
        "gcc -fsanitize=address",
        "gcc -fsanitize=address -static-libasan",
        "clang -fsanitize=thread",
        "clang -fsanitize=address",
        "clang -fsanitize=memory",
    ];
    for compiler in compilers {
        scratch.run(&format!("{compiler} -O1 -g -pthread -o checked $P/harm/checked.c"));
        // Older sanitizers fail by themselves where addresses are too random.
        let ran = scratch.same_as_alone("setarch -R", "--rate 1000", "./checked 500000");
        assert_eq!(ran.out, "the child ended with 0\n", "{compiler}");
        assert!(scratch.table("p functions").total_of("allocate") > 0.0, "{compiler}");
    }
}

#[test]
fn valgrind_reports_nothing_and_mpi_calls_still_count() {
    let scratch = Scratch::new();
    scratch.compile("harm/checked", "");
    let leaks = "--leak-check=full --show-leak-kinds=all --errors-for-leak-kinds=all";
    for tool in [leaks, "--tool=helgrind", "--tool=drd"] {
        let ran =
            scratch.same_as_alone("", "", &format!("valgrind -q --error-exitcode=9 {tool} ./checked 100"));
        assert!(ran.status.success() && ran.err.contains("under valgrind"), "{}", ran.err);
    }
    MPICH.build(&scratch, "$SAMPLES/ring.c", "");
    let ran = scratch
        .run(&format!("rankscope run -o q --mpi-depth 3 -- {} valgrind -q ./program", MPICH.launcher(2)));
    assert!(!ran.err.contains("librankscope"), "{}", ran.err);
    assert_eq!(scratch.table("q matrix").lines("source messages bytes"), ["0 21 2097151", "1 21 2097151"]);
    assert_eq!(scratch.table("q mpi-sites").one("routine", "MPI_Send").text("function"), "main");
}
