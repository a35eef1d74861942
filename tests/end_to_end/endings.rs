//! Jobs that are killed, aborted, crashed or only partly profiled.

use crate::harness::Scratch;
use crate::mpis;

#[test]
fn a_rank_that_aborts_crashes_or_is_killed_leaves_its_data_and_how_it_ended() {
    let scratch = Scratch::new();
    for mpi in mpis::all() {
        mpi.build(&scratch, "$P/mpi/ending.c", "");
        let endings = [
            ("abort", "aborted MPI_Abort", "MPI_Abort"),
            ("crash", "killed MPI_Barrier", "SIGSEGV"),
            ("kill", "killed MPI_Barrier", "SIGKILL"),
        ];
        for (way, end, told) in endings {
            let ran = scratch.attempt(&format!(
                "ulimit -c 0; rm -rf p; rankscope run -o p -- {} ./program {way}",
                mpi.launcher(2)
            ));
            assert!(!ran.status.success());
            assert_eq!(
                scratch.table("p ranks").lines("rank state last_mpi_call"),
                ["0 killed MPI_Recv".into(), format!("1 {end}")]
            );
            assert_eq!(scratch.table("p mpi").with("routine", "MPI_Barrier").sum("calls"), 200.0);
            let advice = scratch.table("p health").with("rank", "1").lines("advice").concat();
            assert!(advice.contains(told), "{way} on {mpi:?}: {advice}");
        }
    }
}

#[test]
fn killing_rankscope_itself_keeps_the_data_and_leaves_no_process() {
    let scratch = Scratch::new();
    mpis::MPICH.build(&scratch, "$P/mpi/ending.c", "");
    let launcher = mpis::MPICH.launcher(2);
    scratch.run(&format!("rankscope run -o p -- {launcher} ./program hang & until [ -e hung ]; do sleep 0.1; done; rankscope export p ranks > live; kill -9 $!"));
    assert_eq!(scratch.read("live").matches("running").count(), 2);
    scratch.run("while rankscope export p ranks | grep running; do sleep 0.1; done");
    assert_eq!(scratch.table("p mpi").with("routine", "MPI_Barrier").sum("calls"), 200.0);
    assert!(
        scratch
            .table("p functions")
            .with("module", "program")
            .lines("function")
            .iter()
            .all(|name| !name.contains("+0x"))
    );
}

#[test]
fn ranks_of_an_mpmd_job_that_are_not_profiled_are_named_and_in_no_average() {
    let scratch = Scratch::new();
    for mpi in mpis::all() {
        mpi.build(&scratch, "$P/mpi/pairs.c", "");
        scratch.run(&format!(
            "cp program other; rm -rf p q; rankscope run -o q -- {} ./program : -np 2 ./other",
            mpi.launcher(2)
        ));
        assert_eq!(
            scratch.table("q ranks").lines("job rank bytes_sent"),
            [0, 1, 2, 3].map(|rank| format!("0 {rank} 1000008"))
        );
        let ran =
            scratch.run(&format!("{} rankscope run -o p -- ./program : -np 2 ./other", mpi.launcher(2)));
        assert!(ran.err.contains("ranks 2-3: no data"), "{}", ran.err);
        assert_eq!(
            scratch.table("p ranks").with("state", "missing").lines("rank mpi_s bytes_sent"),
            ["2  ", "3  "]
        );
        for function in scratch.table("p functions").0 {
            crate::harness::assert_near(
                function.number("mean_self_s"),
                function.number("self_s") / 2.0,
                1e-8,
            );
        }
    }
}

#[test]
fn a_limit_on_file_size_stops_the_measuring_with_one_message() {
    let scratch = Scratch::new();
    let ran = scratch.attempt("rankscope run -- true 2> /dev/null; ulimit -f 2; rankscope run -o p -- sh -c 'for i in $(seq 30); do /bin/true; done; exit 4'");
    assert_eq!((ran.status.code(), ran.err.matches("File too large").count()), (Some(4), 1), "{}", ran.err);
    assert_eq!(scratch.table("p health").with("problem", "incomplete").0.len(), 1);
}

#[test]
fn a_profile_holds_no_environment_but_the_listed_settings() {
    let scratch = Scratch::new();
    scratch.run("SECRET=hunter2 OMP_NUM_THREADS=3 rankscope run -o p -- true");
    let records = format!("{:?}", crate::generator::records(&scratch.path("p")));
    assert!(
        records.contains("OMP_NUM_THREADS") && !records.contains("hunter2") && !records.contains("PATH"),
        "{records}"
    );
}
