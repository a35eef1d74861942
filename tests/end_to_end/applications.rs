//! Real applications, as Debian builds them.

use crate::harness::{Scratch, assert_near};
use crate::mpis::OPEN_MPI;

/// The counts that three other tools give for LAMMPS's melt on 2 ranks.
#[track_caller]
pub fn assert_melt(scratch: &Scratch, profile: &str) {
    let routines = scratch.table(&format!("{profile} mpi"));
    let reference = [
        ("Send", 1017),
        ("Irecv", 1017),
        ("Wait", 1017),
        ("Sendrecv", 39),
        ("Allreduce", 90),
        ("Bcast", 64),
        ("Reduce", 3),
        ("Scan", 1),
        ("Barrier", 5),
    ];
    for (routine, calls) in reference {
        assert_eq!(
            routines.with("routine", &format!("MPI_{routine}")).lines("rank calls"),
            [format!("0 {calls}"), format!("1 {calls}")]
        );
    }
    let matrix = scratch.table(&format!("{profile} matrix")).lines("source destination bytes messages");
    assert_eq!(matrix, ["0 1 30074996 1056", "1 0 30072412 1056"]);
}

#[test]
fn lammps_gives_the_reference_counts_and_open_mpis_own_matrix() {
    let scratch = Scratch::new();
    let monitor = "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename monitored";
    let ran =
        scratch.run(&format!("rankscope run -o melt -- {} {monitor} lmp -in $MELT", OPEN_MPI.launcher(2)));
    assert!(ran.out.contains("Total wall time") && !ran.out.contains("rankscope"));
    assert!(
        ran.err.lines().count() < 24 && ran.err.lines().all(|line| line.chars().count() <= 80),
        "{}",
        ran.err
    );
    assert!(ran.err.ends_with("Next: rankscope report melt\n"));

    assert_melt(&scratch, "melt");
    let routines = scratch.table("melt mpi");
    let matrix = scratch.table("melt matrix").lines("source destination bytes messages");
    let monitored = scratch.run("cat monitored.*.prof | awk '$1 == \"E\" {print $2, $3, $4, $6}'").out;
    assert_eq!(monitored.lines().collect::<Vec<_>>(), matrix);

    for rank in scratch.table("melt ranks").0 {
        let in_calls = routines.with("rank", rank.text("rank")).sum("time_s")
            - rank.number("init_s")
            - rank.number("finalize_s");
        assert_near(rank.number("mpi_s"), in_calls, 0.001);
        assert!(
            rank.number("mpi_s") < rank.number("measured_s")
                && rank.number("measured_s") < rank.number("elapsed_s")
        );
    }
    // On a busy machine, waiting for the other rank can take longer than anything else.
    let functions = scratch.table("melt functions");
    let hottest = functions.0.iter().find(|row| row.text("module") != "MPI").unwrap();
    assert_eq!(hottest.cells("function module"), "LAMMPS_NS::PairLJCut::compute liblammps.so.0");
    let tree = scratch.run("rankscope report melt tree").out;
    let path =
        ["main", "Input::file", "Verlet::run", "PairLJCut::compute"].map(|name| tree.find(name).unwrap());
    assert!(path.is_sorted(), "{tree}");

    scratch
        .run("rankscope export --all -o tables && rankscope export melt ranks --format json -o ranks.json");
    assert_eq!(scratch.read("tables/matrix.csv"), scratch.run("rankscope export matrix").out);
    let json: serde_json::Value = serde_json::from_str(&scratch.read("ranks.json")).unwrap();
    assert_eq!(json[1]["bytes_sent"], 30_072_412);
}

#[test]
fn hpc_challenge_passes_its_own_checks() {
    let scratch = Scratch::new();
    // The example's grid of 2 by 2 becomes 1 by 2.
    scratch.run("sed -E 's/^2( +Ps)/1\\1/' /usr/share/doc/hpcc/examples/_hpccinf.txt > hpccinf.txt");
    scratch.run(&format!("rankscope run -o p -- {} hpcc", OPEN_MPI.launcher(2)));
    let results = scratch.read("hpccoutf.txt");
    assert!(
        results.contains("Success=1")
            && results.contains("MPIRandomAccess_Errors=0")
            && !results.contains("FAILED")
    );
    let routines = scratch.table("p mpi");
    assert!(routines.with("routine", "MPI_Testany").sum("calls") > 1e6);
    let received: f64 = ["Recv", "Irecv", "Sendrecv"]
        .iter()
        .map(|name| routines.with("routine", &format!("MPI_{name}")).sum("bytes_received"))
        .sum();
    assert_eq!(received, scratch.table("p matrix").sum("bytes"));
}
