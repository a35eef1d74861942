//! What a run is told of its memory.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Row, Scratch, assert_near, is_root, skip};
use crate::mpis::{MPICH, OPEN_MPI};

const MIB: f64 = (1 << 20) as f64;

fn about_memory(scratch: &Scratch) -> Vec<Row> {
    let kinds = ["leak", "memory_growth", "uneven_memory", "out_of_memory"];
    scratch.table("p findings").0.into_iter().filter(|row| kinds.contains(&row.text("kind"))).collect()
}

#[test]
fn growth_shows_in_a_default_run_and_its_path_with_the_heap_and_the_fixed_twin_has_neither() {
    let scratch = Scratch::new();
    MPICH.build(&scratch, "$P/memory/steps.c", "");
    let found = |options: &str, what: &str| {
        scratch.run(&format!(
            "rm -rf p; rankscope run -o p {options} -- {} ./program {what}",
            MPICH.launcher(2)
        ));
        about_memory(&scratch).iter().map(|row| row.cells("kind function")).collect::<Vec<_>>()
    };
    assert_eq!(found("", "leak"), ["memory_growth "]);
    let host = &scratch.table("p memory").0[0];
    assert_near(host.number("growth_bytes_per_iteration"), 4.0 * MIB, MIB);
    assert_near(host.number("peak_bytes"), 420.0 * MIB, 40.0 * MIB);
    let left = (host.number("limit_bytes") - host.number("peak_bytes")) / host.number("growth_bytes_per_s");
    assert_near(host.number("full_after_s"), left, 0.01 * left);

    assert_eq!(found("--heap", "leak"), ["leak make_buffer"]);
    assert_eq!(
        scratch.table("p heap").one("rank function", "1 make_buffer").number("end_bytes"),
        200.0 * MIB
    );
    assert_eq!(found("--heap", "late"), ["memory_growth make_buffer"]);
    assert!(found("", "free").is_empty() && found("--heap", "free").is_empty());
    assert_eq!(found("--heap", "lopsided"), ["uneven_memory load_table"]);
    assert_eq!(about_memory(&scratch)[0].text("rank"), "1");
}

#[test]
fn a_program_that_does_little_but_allocate_is_told_so() {
    let scratch = Scratch::new();
    scratch.compile("memory/churn", "");
    scratch.run("rankscope run -o p -- ./churn 60");
    assert_eq!(scratch.table("p findings").0[0].cells("kind function"), "allocator_churn make_nodes");
}

/// A control group below this process's own, with a limit on its memory.
struct Group(PathBuf);

impl Group {
    fn new(bytes: u64) -> Option<Group> {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let after = |prefix| groups.lines().find_map(|line| Some(line.split_once(prefix)?.1));
        let (own, limit, swap) = match after(":memory:") {
            Some(path) => {
                (format!("/sys/fs/cgroup/memory{path}"), "memory.limit_in_bytes", "memory.swappiness")
            }
            None => (format!("/sys/fs/cgroup{}", after("0::")?), "memory.max", "memory.swap.max"),
        };
        let path = Path::new(&own).join(format!("rankscope-test-{}", std::process::id()));
        fs::create_dir(&path).ok()?;
        let group = Group(path);
        let _ = fs::write(group.0.join(swap), "0");
        fs::write(group.0.join(limit), bytes.to_string()).ok().map(|()| group)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
fn a_program_that_is_killed_at_its_limit_is_reported_as_that_with_the_path_that_took_the_memory() {
    let scratch = Scratch::new();
    let Some(group) = is_root().then(|| Group::new(300 << 20)).flatten() else {
        return skip("no control group with a limit on memory can be made here");
    };
    let inside = format!("echo $$ > {}/cgroup.procs;", group.0.display());
    scratch.compile("memory/hog", "");
    for options in ["", "--heap"] {
        let ran =
            scratch.attempt(&format!("rm -rf p; {inside} rankscope run -o p {options} -- ./hog; echo $?"));
        assert_eq!(ran.out, "137\n", "{}", ran.err);
        let first = &scratch.table("p findings").0[0];
        assert!(first.text("message").contains("killed by the kernel for lack of memory"), "{}", ran.err);
        assert_eq!(scratch.table("p memory").0[0].cells("limit limit_bytes"), "cgroup 314572800");
    }
    assert_eq!(scratch.table("p findings").0[0].cells("kind function line"), "out_of_memory greedy 11");
    assert_near(scratch.table("p heap").0[0].number("peak_bytes"), 260.0 * MIB, 40.0 * MIB);

    OPEN_MPI.build(&scratch, "$P/memory/steps.c", "");
    scratch.attempt(&format!(
        "rm -rf p; {inside} rankscope run -o p --heap -- {} ./program lopsided",
        OPEN_MPI.launcher(2)
    ));
    assert_eq!(scratch.table("p findings").0[0].cells("kind rank function"), "out_of_memory 1 load_table");

    // Being killed by someone else is no lack of memory, although the group has had such kills before.
    scratch.attempt(&format!("rm -rf p; {inside} rankscope run -o p -- sh -c 'kill -9 $$'"));
    assert!(about_memory(&scratch).is_empty());
}

#[test]
fn a_program_that_is_refused_memory_leaves_the_path_that_took_it() {
    let scratch = Scratch::new();
    scratch.compile("memory/hog", "");
    scratch.attempt("rankscope run -o p --heap -- prlimit --as=200000000 --core=0 ./hog");
    let largest = &scratch.table("p heap").0[0];
    assert_eq!(largest.text("function"), "greedy");
    assert_near(largest.number("peak_bytes"), 170e6, 30e6);
}
