//! Two hosts in namespaces, with real launchers and a real Slurm.

use crate::applications::assert_melt;
use crate::harness::{ROOT, Ran, Scratch, assert_near, skip};
use crate::mpis::{self, Mpi, OPEN_MPI};

const MELT: &str = "lmp -in $MELT -log none -screen none";

fn on_cluster(scratch: &Scratch, options: &str, script: &str) -> Ran {
    scratch.write("script", script);
    scratch.run(&format!("{ROOT}/tests/cluster/with-hosts {options} '. ./script'"))
}

fn remote(mpi: &Mpi, ranks: usize) -> String {
    let options = if mpi.is_open_mpi {
        "--mca plm_rsh_agent $PWD/remote"
    } else {
        "-launcher rsh -launcher-exec $PWD/remote"
    };
    format!("{} {options}", mpi.launcher(ranks).replace("--oversubscribe", ""))
}

#[track_caller]
fn assert_melt_across_hosts(scratch: &Scratch, profile: &str) {
    assert_melt(scratch, profile);
    assert_eq!(
        scratch.table(&format!("{profile} ranks")).lines("rank host state avg_hops"),
        ["0 alpha finished 2", "1 beta finished 2"]
    );
}

#[test]
#[ignore = "make test-cluster runs it"]
fn lammps_is_reached_on_other_hosts_and_without_a_shared_file_system() {
    let scratch = Scratch::new();
    let mpirun = format!("{} --host alpha,beta", remote(&OPEN_MPI, 2));
    scratch.write(
        "job",
        format!(
            "{mpirun} -x OWN=1 -x LD_PRELOAD=libm.so.6 sh -c 'echo $OWN ${{LD_PRELOAD##*:}}; exec {}'",
            MELT.replace("$MELT", crate::harness::MELT)
        ),
    );
    let script = format!(
        "rankscope run -o scripted -- sh job
         OMPI_MCA_mca_base_env_list=OWN=1 rankscope run -o local/p -- {mpirun} {MELT}
         {mpirun} rankscope run -o local/q -- {MELT}
         mkdir joined each; cp local/p/*.rks *.local/p/*.rks joined; cp *.local/q/*.rks each"
    );
    assert_eq!(on_cluster(&scratch, "", &script).out, "1 libm.so.6\n".repeat(2));
    for profile in ["scripted", "joined", "each"] {
        assert_melt_across_hosts(&scratch, profile);
    }
    assert_eq!(scratch.table("beta.local/q ranks").lines("rank state"), ["0 missing", "1 finished"]);
}

#[test]
#[ignore = "make test-cluster runs it"]
fn two_tasks_condense_a_profile_to_the_same_tables_as_one() {
    let scratch = Scratch::new();
    let mpirun = format!("{} --host alpha,beta", remote(&OPEN_MPI, 2));
    let script = format!(
        "rankscope run -o p -- {mpirun} {MELT}; cp -a p alone; rankscope condense alone
         {mpirun} rankscope condense p 2> shared
         rankscope run -o local/p -- {mpirun} {MELT}; {mpirun} rankscope condense local/p 2> apart"
    );
    on_cluster(&scratch, "", &script);
    scratch.run("diff -r p alone");
    assert_melt_across_hosts(&scratch, "p");
    let files_by_task = |said: &str| {
        let said = scratch.read(said);
        let count = |line: &str| line.strip_prefix("rankscope: condensed ")?.split(' ').next()?.parse().ok();
        let mut counts: Vec<u32> = said.lines().filter_map(count).collect();
        counts.sort();
        counts
    };
    // A shared directory also holds the file of the launcher's host.
    assert_eq!(files_by_task("shared"), [1, 2]);
    assert_eq!(files_by_task("apart"), [1, 1]);
}

#[test]
#[ignore = "make test-cluster runs it"]
fn the_file_from_map_sends_fewer_bytes_between_hosts_with_every_launcher() {
    let scratch = Scratch::new();
    for mpi in mpis::all() {
        mpi.build(&scratch, "$P/mpi/pairs.c", "");
        let (format, option) = if mpi.is_open_mpi {
            ("rankfile", "--host alpha:2,beta:2 --use-hwthread-cpus --rankfile")
        } else {
            ("hostfile", "-f")
        };
        let launcher = remote(&mpi, 4);
        let script = format!(
            "rm -rf p q; rankscope run -o p -- {launcher} -host alpha:2,beta:2 ./program
             rankscope map p --format {format} -o placed
             rankscope run -o q -- {launcher} {option} placed ./program"
        );
        on_cluster(&scratch, "", &script);
        assert_eq!(
            ["p", "q"]
                .map(|profile| scratch.table(&format!("{profile} matrix")).with("hops", "2").sum("bytes")),
            [4e6, 32.0],
            "{mpi:?}"
        );
    }
}

#[test]
#[ignore = "make test-cluster runs it"]
fn slurm_runs_both_forms_takes_the_host_file_and_a_cancelled_job_keeps_its_data() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/mpi/ending.c", "");
    scratch.run("mv program ending");
    OPEN_MPI.build(&scratch, "$P/mpi/pairs.c", "");
    let srun = "srun --mpi=pmix";
    let batch = format!(
        "#!/bin/bash -e
         SLURM_EXPORT_ENV=PATH,HOME rankscope run -o whole -- {srun} -n 2 {MELT}
         {srun} -n 2 rankscope run -- {MELT}
         {srun} -n 4 -m block rankscope run -o p -- ./program
         rankscope map p --format hostfile -o placed
         SLURM_HOSTFILE=placed rankscope run -o q -- {srun} -n 4 --distribution=arbitrary ./program
         rankscope run -o cancelled -- {srun} -n 2 ./ending hang"
    );
    scratch.write("batch", batch);
    let script = "job=$(sbatch --parsable -N 2 --exclusive -o log batch)
        until [ -e hung ]; do [ -n \"$(squeue -h)\" ] || { cat log slurm/*.log; exit 1; }; sleep 0.2; done
        scancel $job; while [ -n \"$(squeue -h)\" ]; do sleep 0.2; done
        # Slurm loses sight of `run` once the batch script has died, and the summary takes a moment more.
        for try in $(seq 100); do pgrep -ax 'ending|rankscope' || exit 0; sleep 0.1; done; exit 1";
    on_cluster(&scratch, "--slurm", script);
    assert_melt_across_hosts(&scratch, "whole");
    assert_melt_across_hosts(&scratch, "lmp.*.rankscope");
    assert_eq!(
        ["p", "q"].map(|profile| scratch.table(&format!("{profile} matrix")).with("hops", "2").sum("bytes")),
        [4e6, 32.0]
    );
    assert_eq!(scratch.table("cancelled mpi").with("routine", "MPI_Barrier").sum("calls"), 200.0);
    assert_eq!(scratch.table("cancelled ranks").lines("rank last_mpi_call"), ["0 MPI_Recv", "1 MPI_Barrier"]);
}

#[test]
#[ignore = "make test-cluster runs it"]
fn a_disk_that_fills_or_is_full_costs_one_message_and_the_program_goes_on() {
    let scratch = Scratch::new();
    let script = "mkdir disk; mount -t tmpfs -o size=64k small disk
        rankscope run -o disk/p -- sh -c 'cat /dev/zero > disk/filler; for i in $(seq 50); do /bin/true; done; echo went on' 2> during
        rankscope run -o disk/q -- echo ran 2> before
        cp -r disk/p p";
    assert_eq!(on_cluster(&scratch, "", script).out, "went on\nran\n");
    for name in ["during", "before"] {
        let said = scratch.run(&format!("grep -c '^rankscope.*No space left' {name}")).out;
        assert_eq!(said, "1\n", "{}", scratch.read(name));
    }
    assert!(scratch.run("rankscope export p ranks").err.contains("the data ends early"));
}

#[test]
#[ignore = "make test-cluster runs it"]
fn a_run_on_a_slowed_link_is_predicted_from_one_on_a_quick_link() {
    let scratch = Scratch::new();
    let job = format!("{} --host alpha,beta --bind-to none {MELT}", remote(&OPEN_MPI, 2));
    let script = format!(
        "rankscope run --trace -o p -- {job}
         for host in alpha beta; do ./remote $host tc qdisc add dev eth0 root tbf rate 50mbit burst 4kb latency 200ms || exit 0; done
         rankscope run -o slowed -- {job}"
    );
    on_cluster(&scratch, "", &script);
    if !scratch.path("slowed").exists() {
        return skip("this kernel cannot slow a link");
    }
    let real = scratch.table("slowed ranks").one("rank", "0").number("measured_s");
    let predicted =
        crate::what_if::replay(&scratch, "p --bandwidth 50Mb/s --topology fat-tree:2").number("predicted_s");
    assert_near(predicted, real, 0.15 * real);
}
