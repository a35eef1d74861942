//! `condense`, and what a run writes late in its life.

use itertools::Itertools;
use rankscope_format::chunk::{HEADER, Header};

use crate::generator::generate;
use crate::harness::{Scratch, assert_near};
use crate::mpis::OPEN_MPI;

/// Their order decides that of rows with equal figures, which only some runs have.
fn stacks_in_order(scratch: &Scratch) -> Vec<String> {
    let code = rankscope_analyzer::load::open_any(&[scratch.path("p")], &Default::default()).unwrap().code;
    code.stacks().map(|stack| code.innermost(stack).to_owned()).collect()
}

#[track_caller]
fn assert_condenses_to_the_same_tables(scratch: &Scratch) {
    let before = scratch.all_tables("p");
    let stacks = stacks_in_order(scratch);
    for _ in 0..2 {
        scratch.run("rankscope condense p");
        assert_eq!(stacks_in_order(scratch), stacks);
        let after = scratch.all_tables("p");
        assert!(before.keys().eq(after.keys()));
        for (name, table) in &before {
            assert_eq!(&after[name], table, "{name}");
        }
    }
}

/// Where each chunk of a sound file starts, and where the last ends.
fn chunk_starts(file: &[u8]) -> Vec<usize> {
    std::iter::successors(Some(0), |&start| Some(start + Header::of(&file[start..])?.length)).collect()
}

fn bytes(scratch: &Scratch) -> f64 {
    scratch.run("cat p/*.rks | wc -c").out.trim().parse().unwrap()
}

#[test]
fn no_table_changes() {
    let scratch = Scratch::new();
    let melt = format!("{} lmp -in in.long -log none -screen none", OPEN_MPI.launcher(2));
    scratch.run("sed -E 's/^run.*/run 1500/' $MELT > in.long");
    scratch.run(&format!("rankscope run -o p --heap -- {melt}"));
    let before = bytes(&scratch);
    assert_condenses_to_the_same_tables(&scratch);
    assert!(bytes(&scratch) < before);
    scratch.refused("rankscope report p --from 0.5s", "has been condensed");

    scratch.run(&format!("rm -r p; rankscope run -o p --trace -- {melt}"));
    assert_condenses_to_the_same_tables(&scratch);

    scratch.compile("openmp/constructs", "-fopenmp");
    // So many processes share a dictionary of stacks.
    scratch.write(
        "script",
        "./constructs; dd if=/dev/zero of=f count=99; seq 9 | xargs -n 1 sh -c 'sleep 0.03'",
    );
    scratch.run("rm -r p; rankscope run -o p -- sh script");
    assert_condenses_to_the_same_tables(&scratch);
}

#[test]
fn a_job_that_was_killed_in_a_write_keeps_its_tables_and_its_warning() {
    let scratch = Scratch::new();
    scratch.attempt("rankscope run -o p -- timeout -s KILL 1.5 sh -c 'while :; do :; done'");
    scratch.run("for file in p/*.rks; do head -c 50 $file > torn; cat torn >> $file; done");
    assert_condenses_to_the_same_tables(&scratch);
    assert!(scratch.run("rankscope export p ranks").err.contains("50 bytes"));
}

#[test]
fn of_a_run_that_is_in_a_profile_twice_the_copy_that_goes_furthest_counts() {
    let scratch = Scratch::new();
    let melt = format!("{} lmp -in $MELT -log none -screen none", OPEN_MPI.launcher(2));
    scratch.run(&format!(
        "rankscope run -o p --trace -- {melt}; cp p/*.rks whole; rankscope condense p; cp p/*.rks condensed"
    ));
    let whole = std::fs::read(scratch.path("whole")).unwrap();
    let starts = chunk_starts(&whole);
    std::fs::write(scratch.path("part"), &whole[..starts[starts.len() / 2]]).unwrap();
    let tables = || scratch.run("for table in mpi waits ranks; do rankscope export p $table; done").out;
    let expected = tables();
    for [one, other] in
        [["whole", "condensed"], ["condensed", "whole"], ["part", "condensed"], ["condensed", "part"]]
    {
        scratch.run(&format!("rm p/*.rks; cp {one} p/a.rks; cp {other} p/b.rks"));
        assert_eq!(tables(), expected, "{one} beside {other}");
        scratch.run("cat p/b.rks >> p/a.rks; rm p/b.rks");
        assert_eq!(tables(), expected, "{one} before {other}");
        scratch.refused("rankscope condense p", "the same processes twice");
    }
    scratch.run("head -c 50 whole > p/a.rks; rankscope condense p");
    scratch.refused("rankscope report p", "damaged throughout");
}

#[test]
fn a_run_that_has_not_ended_is_left_alone() {
    let scratch = Scratch::new();
    scratch.run("rankscope run -o p -- sh -c 'rankscope condense p 2> said; echo $? > status'");
    assert!(scratch.read("said").contains("has not ended"), "{}", scratch.read("said"));
    assert_ne!(scratch.read("status"), "0\n");
    scratch.run("rankscope report p --to 10s");
}

#[test]
fn a_kill_at_any_instant_and_a_full_disk_leave_a_profile_with_the_same_totals() {
    let scratch = Scratch::new();
    let melt = format!("{} lmp -in $MELT -log none -screen none", OPEN_MPI.launcher(2));
    scratch.run(&format!("rankscope run -o model -- {melt}"));
    generate(&scratch.path("model"), 512, &scratch.path("p"));
    let totals = || scratch.run("rankscope export p mpi; rankscope export p functions");
    let before = totals().out;
    let full = scratch.attempt("trap '' XFSZ; ulimit -f 8; rankscope condense p");
    assert!(!full.status.success() && full.err.contains("is as it was"), "{}", full.err);
    for milliseconds in [10, 20, 40, 80, 160] {
        scratch.attempt(&format!("timeout -s KILL 0.{milliseconds:03} rankscope condense p"));
        let after = totals();
        assert_eq!((&after.out, &after.err[..]), (&before, ""));
    }
    assert_eq!(
        scratch.run(&format!("{} rankscope condense p; ls p | grep -vc rks$ || :", OPEN_MPI.launcher(2))).out,
        "0\n"
    );
    assert_eq!(totals().out, before);

    // A host's stacks outlast damage to their first copy.
    let file = scratch.path("p/host-node0001.rks");
    let mut bytes = std::fs::read(&file).unwrap();
    let mut neighbours = chunk_starts(&bytes).into_iter().tuple_windows();
    let (repeated, ..) =
        neighbours.find(|&(start, next, end)| bytes[start..next] == bytes[next..end]).unwrap();
    bytes[repeated + HEADER] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    let damaged = totals();
    assert!(damaged.out == before && damaged.err.contains("host-node0001"), "{}", damaged.err);
}

/// The first 1,000 ticks are all sampled, and of the 400 after those one in 16.
#[test]
fn an_old_process_takes_fewer_samples_for_the_same_time() {
    let scratch = Scratch::new();
    let busy = "import time\nwhile time.process_time() < 14: sum(range(99999))";
    scratch.write("busy.py", busy);
    crate::late::run_as_if_an_hour_old(&scratch, "python3 busy.py");
    let functions = scratch.table("p functions");
    assert_near(functions.sum("self_s"), 14.0, 0.3);
    let profile = rankscope_analyzer::load::open_any(&[scratch.path("p")], &Default::default()).unwrap();
    let samples = profile.jobs.iter().flat_map(|job| &job.ranks).flat_map(|rank| rank.samples.iter());
    assert_near(samples.map(|sample| sample.count as f64).sum(), 1025.0, 100.0);
}
