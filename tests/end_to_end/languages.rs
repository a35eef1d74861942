//! One exchange, in every language.

use crate::harness::{ROOT, Scratch};
use crate::mpis::{self, Mpi};

/// What rank 0 does, worked out by hand. It sends 10, 20 and 30 doubles, and gets one more each time.
const ROUTINES: [&str; 12] = [
    "MPI_Allreduce 1 32 32",
    "MPI_Alltoallv 1 48 48",
    "MPI_Barrier 1 0 0",
    "MPI_Bcast 1 0 56",
    "MPI_Comm_free 1 0 0",
    "MPI_Comm_split 1 0 0",
    "MPI_Finalize 1 0 0",
    "MPI_Init_thread 1 0 0",
    "MPI_Irecv 3 0 504",
    "MPI_Isend 3 480 0",
    "MPI_Sendrecv 1 40 40",
    "MPI_Waitall 4 0 0",
];

/// Returns how often rank 0 asked for its rank or the size.
fn check_tables(scratch: &Scratch, mpi: &Mpi, command: &str, what: &str) -> Vec<String> {
    scratch.run(&format!("rm -rf p; rankscope run -o p -- {} {command}", mpi.launcher(2)));
    let routines = scratch.table("p mpi --ranks 0").lines("routine calls bytes_sent bytes_received");
    let (queries, others): (Vec<_>, Vec<_>) =
        routines.into_iter().partition(|line| line.contains("Comm_rank") || line.contains("Comm_size"));
    assert_eq!(others, ROUTINES, "{what} on {mpi:?}");
    assert_eq!(
        scratch.table("p matrix").lines("source destination messages bytes"),
        ["0 1 4 520", "1 0 4 544"]
    );
    assert_eq!(
        scratch
            .table("p mpi-sizes --ranks 0")
            .with("routine", "MPI_Irecv")
            .lines("max_bytes calls avg_bytes"),
        ["128 1 88", "256 2 208"]
    );
    queries
}

#[test]
fn c_cpp_and_all_three_fortran_styles_give_the_same_tables_with_sites_in_the_source() {
    let variants =
        [("c", ""), ("c", "-lstdc++"), ("F90", "-DMPIF_H"), ("F90", "-DUSE_MPI"), ("F90", "-DUSE_MPI_F08")];
    for mpi in mpis::all() {
        // Fortran modules suit only the compiler that built them, and the standard ABI has none.
        let usable = |(extension, flags): &(&str, &str)| {
            mpi.is_debians() || *extension == "c" || *flags == "-DMPIF_H" && !mpi.standard_abi
        };
        for (extension, flags) in variants.into_iter().filter(usable) {
            let scratch = Scratch::new();
            let source =
                std::fs::read_to_string(format!("{ROOT}/tests/programs/languages/exchange.{extension}"))
                    .unwrap();
            let name = format!("exchange.{}", if flags == "-lstdc++" { "cpp" } else { extension });
            scratch.write(&name, &source);
            mpi.build(&scratch, &name, flags);
            assert_eq!(check_tables(&scratch, &mpi, "./program", flags), ["MPI_Comm_rank 1 0 0"]);
            for site in scratch.table("p mpi-sites").0 {
                assert!(site.text("file").ends_with(&name), "{site:?}");
                assert_eq!(site.text("function"), if extension == "c" { "main" } else { "exchange" });
                let line = source.lines().nth(site.number("line") as usize - 1).unwrap();
                // gfortran 12 gives some calls through a module's interface the line of their procedure.
                let misplaced = flags.starts_with("-DUSE")
                    && line == "program exchange"
                    && site.number("bytes_sent") == 0.0;
                assert!(line.contains(site.text("routine")) || misplaced, "{site:?} is at {line}");
            }
        }
    }
}

#[test]
fn python_gives_the_same_tables() {
    let scratch = Scratch::new();
    check_tables(&scratch, &mpis::OPEN_MPI, "/usr/bin/python3 $P/languages/exchange.py", "Debian's mpi4py");
    // tools/install-packages puts a build for MPICH there, which wants the library's upstream name.
    scratch.run("ln -s /usr/lib/*/libmpich.so.12 libmpi.so.12");
    let command = format!(
        "env PYTHONPATH={ROOT}/target/mpi4py MPI4PY_MPIABI=mpich LD_LIBRARY_PATH=$PWD /usr/bin/python3 $P/languages/exchange.py"
    );
    check_tables(&scratch, &mpis::MPICH, &command, "mpi4py");
}
