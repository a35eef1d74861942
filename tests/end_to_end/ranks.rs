//! The right ranks, however MPI is reached and whatever starts it.

use crate::harness::{Scratch, assert_near, is_root};
use crate::mpis::{self, MPICH, OPEN_MPI};

const EXCHANGE: &str = "$P/numbers/exchange.c";

fn problems(scratch: &Scratch) -> Vec<String> {
    scratch.table("p health").lines("problem")
}

#[track_caller]
fn assert_exchanged(scratch: &Scratch) {
    assert_eq!(scratch.table("p matrix").lines("source destination messages bytes"), ["0 1 10 8000"]);
    assert_eq!(scratch.table("p ranks").lines("rank state"), ["0 finished", "1 finished"]);
    assert!(scratch.table("p mpi").one("routine", "MPI_Recv").number("time_s") > 0.15);
}

#[test]
fn mpi_is_counted_through_dlsym_and_deep_binding() {
    let scratch = Scratch::new();
    let run = format!("rm -rf p; rankscope run -o p -- {}", MPICH.launcher(2));
    for scope in ["global", "local"] {
        scratch.run(&format!("{run} /usr/bin/python3 $P/numbers/by_ctypes.py {scope}"));
        assert_eq!(
            scratch.table("p mpi").with("routine", "MPI_Barrier").lines("rank calls"),
            ["0 10", "1 10"]
        );
    }
    for (linking, loading) in [("", "RTLD_LAZY"), ("-Wl,-z,now", "RTLD_NOW"), ("-fno-plt", "RTLD_NOW")] {
        MPICH.build(&scratch, EXCHANGE, &format!("-shared -fPIC {linking}"));
        scratch.run("mv program libexchange.so");
        MPICH.build(&scratch, EXCHANGE, &format!("-DHOST={loading}"));
        scratch.run(&format!("{run} ./program"));
        assert_exchanged(&scratch);
    }
}

#[test]
fn ranks_with_no_measured_mpi_get_the_launchers_numbers_and_a_note() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "cc -O2 -g -o static {EXCHANGE} $(pkg-config --cflags mpich) -l:libmpich.a $(pkg-config --static --libs mpich | sed 's/-lmpich//')"
    ));
    scratch.compile("numbers/mapped", "");
    let launcher = MPICH.launcher(2);
    for form in [format!("rankscope run -o p -- {launcher}"), format!("{launcher} rankscope run -o p --")] {
        let summary = scratch.run(&format!("rm -rf p; {form} sh -c './static; true'")).err;
        assert_eq!(scratch.table("p ranks").lines("rank state"), ["0 finished", "1 finished"]);
        assert_near(
            scratch.table("p functions --ranks 0").one("function", "exchange").number("self_s"),
            0.3,
            0.05,
        );
        assert!(summary.contains("MPI ran unmeasured") && !summary.contains("Off CPU"), "{summary}");
    }
    scratch.run(&format!("rm -rf p; rankscope run -o p -- {} ./mapped", OPEN_MPI.launcher(3)));
    assert_eq!(scratch.table("p ranks").0.len(), 3);
    assert!(problems(&scratch).contains(&"no_mpi".into()));
}

#[test]
fn processes_in_their_own_pid_namespaces_stay_apart() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, EXCHANGE, "");
    let launcher = format!("{} --mca btl self,tcp --mca btl_tcp_if_include lo", OPEN_MPI.launcher(2));
    scratch.run(&format!("rankscope run -o p -- {launcher} unshare -pf ./program"));
    assert_exchanged(&scratch);
    scratch.run("rm -r p; rankscope run -o p -- sh -c 'unshare -pf sleep 0.2 & unshare -pf --mount-proc sleep 0.2; wait'");
    assert_eq!(scratch.table("p ranks").lines("state"), ["finished", "finished"]);
}

#[test]
fn shells_that_wait_are_no_ranks_and_memory_is_what_was_in_use_at_one_time() {
    let scratch = Scratch::new();
    let step = "dd if=/dev/zero of=/dev/null bs=100M count=2 status=none";
    let summary =
        scratch.run(&format!("rankscope run -o p -- timeout 60 sh -c '{step}; sleep 0.1; {step}; true'")).err;
    assert_eq!(scratch.table("p ranks").0.len(), 3);
    assert_eq!(scratch.table("p processes").0.len(), 5);
    let in_all = summary.split("; ~").nth(1).and_then(|rest| rest.split(" MiB").next()).unwrap();
    assert_near(in_all.parse().unwrap(), 110.0, 20.0);
}

#[test]
fn a_parent_that_works_is_a_rank_or_has_a_note() {
    let scratch = Scratch::new();
    for work in ["i=0; while ((i < 400000)); do ((i++)); done", "printf %01000000d 1 > file"] {
        scratch.run(&format!("rm -rf p; rankscope run -o p -- bash -c '{work}; sleep 1; true'"));
        assert_eq!(scratch.table("p ranks").0.len(), 2, "{work}");
    }
    OPEN_MPI.build(&scratch, EXCHANGE, "");
    let script =
        format!("i=0; while ((i < 600000)); do ((i++)); done; {} ./program; true", OPEN_MPI.launcher(2));
    scratch.run(&format!("rm -rf p; rankscope run -o p -- bash -c '{script}'"));
    assert!(problems(&scratch).contains(&"outside_jobs".into()));
}

#[test]
fn two_intel_mpi_jobs_at_once_keep_their_ranks_and_long_integers_count() {
    let Some(intel) = mpis::intel_prefix() else { return };
    let scratch = Scratch::new();
    let setting = format!(
        "export I_MPI_ROOT={intel} PATH={intel}/bin:$PATH LD_LIBRARY_PATH={intel}/lib I_MPI_FABRICS=shm;"
    );
    scratch.run(&format!("{setting} mpigcc -O2 -g -o program {EXCHANGE}"));
    // The jobs' ranks start crosswise: 0 of the first, 1 and then 0 of the second, and 1 of the first.
    scratch.write("first", "sleep 0.$((PMI_RANK * 6)); SIZE=100 ./program; true");
    scratch.write("second", "sleep 0.$((4 - PMI_RANK * 2)); SIZE=200 ./program; true");
    scratch.run(&format!(
        "{setting} rankscope run -o p -- sh -c 'mpiexec -n 2 sh first & mpiexec -n 2 sh second; wait'"
    ));
    let moved = |profile: &str| {
        scratch.table(&format!("{profile} mpi")).lines("job routine bytes_sent bytes_received")
    };
    let has = |rows: &[String], job, bytes| {
        rows.contains(&format!("{job} MPI_Send {bytes} 0"))
            && rows.contains(&format!("{job} MPI_Recv 0 {bytes}"))
    };
    let rows = moved("p");
    let jobs = |bytes| (0..2).filter(|&job| has(&rows, job, bytes)).count();
    assert_eq!([jobs(1000), jobs(2000)], [1, 1], "{rows:?}");
    assert_eq!(scratch.table("p matrix").lines("source destination bytes"), ["0 1 1000", "0 1 2000"]);

    scratch.run(&format!(
        "{setting} mkdir each; cd each; cp ../program .
         for job in first second; do mpiexec -n 2 rankscope run -- sh ../$job & done; wait"
    ));
    let profiles = scratch.run("ls -d each/*/").out;
    let mut bytes: Vec<_> =
        profiles.lines().flat_map(|path| scratch.table(&format!("{path} matrix")).lines("bytes")).collect();
    bytes.sort();
    assert_eq!(bytes, ["1000", "2000"], "{profiles}");
    assert!(profiles.lines().all(|path| [1000, 2000].iter().any(|&bytes| has(&moved(path), 0, bytes))));

    scratch.run(&format!(
        "{setting} gfortran -w -fdefault-integer-8 -fallow-argument-mismatch -I{intel}/include -o long $P/numbers/long_integers.F90 \
         -L{intel}/lib -lmpifort -lmpi && rm -r p && rankscope run -o p -- mpiexec -ilp64 -n 2 ./long"
    ));
    assert_eq!(scratch.table("p matrix").lines("source destination messages bytes"), ["0 1 1 800"]);
}

#[test]
fn the_variables_of_slurm_and_pals_are_read_as_they_are_meant() {
    let scratch = Scratch::new();
    // `script` gives the shell a terminal, as `srun --pty` does.
    let step = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1";
    scratch.run(&format!("{step} script -qec 'rankscope run -- true && rankscope run -- true' /dev/null"));
    let profiles = scratch.run("ls -d */").out;
    assert_eq!(profiles.lines().count(), 2, "{profiles}");

    let passed = scratch
        .run("SRUN_EXPORT_ENV=NONE SLURM_EXPORT_ENV=ALL rankscope run -o p -- printenv SRUN_EXPORT_ENV")
        .out;
    assert!(passed.starts_with("LD_PRELOAD,RANKSCOPE_SETTINGS"), "{passed}");

    let pals = "for rank in 1 0 2; do PALS_APID=7 PALS_RANKID=$rank rankscope run -o pals -- sleep 0.$((2 + 2 * rank)) & done; wait";
    let summary = scratch.run(pals).err;
    assert!(summary.matches("Ran ").count() == 1 && summary.contains("3 ranks on 1 host"), "{summary}");
    assert_eq!(scratch.table("pals processes").lines("rank command").len(), 3);
}

#[test]
fn waiting_for_a_tasks_dependences_is_waiting() {
    let scratch = Scratch::new();
    for compiler in ["gcc", "clang"] {
        scratch.run(&format!("{compiler} -O2 -g -w -fopenmp -o program $P/numbers/dependences.c"));
        for how in ["", "taskwait"] {
            scratch.run(&format!("rm -rf p; rankscope run -o p -- ./program {how}"));
            assert_near(scratch.table("p openmp").one("kind", "parallel").number("barrier_s"), 0.4, 0.15);
        }
    }
}

#[test]
fn the_bytes_of_a_mapped_file_are_not_known() {
    let scratch = Scratch::new();
    scratch.compile("numbers/mapped", "");
    scratch.run("rankscope run -o p -- ./mapped");
    let files = scratch.table("p io");
    let bytes =
        |name| files.one("path", scratch.path(name).to_str().unwrap()).cells("bytes_read bytes_written");
    assert_eq!(["plain", "read", "written"].map(bytes), ["0 100", " 100", " "]);
    assert!(problems(&scratch).contains(&"mapped_file".into()));
}
