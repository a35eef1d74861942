//! Folders of profiles.

use crate::harness::{Scratch, Table, assert_near};
use crate::made_history::plant;

#[test]
fn a_slowdown_is_found_at_its_run_and_a_second_call_reads_only_what_is_new() {
    let scratch = Scratch::new();
    plant(&scratch, 60, 41);
    let history = "XDG_CACHE_HOME=$PWD/cache rankscope history";
    let table =
        |which: &str| Table::parse(&scratch.run(&format!("{history} runs --table {which} --format csv")).out);
    let trends = table("trends");
    assert_eq!(trends.lines("program ranks runs slower_from function"), ["slower 1 60 runs/41 solve"]);
    assert_near(trends.sum("function_change_s"), 0.4, 0.1);

    // The copy is no other run, and the new one has failed.
    scratch.attempt(
        "cp -r runs/7 runs/copy; FAIL=1 SOLVE_MS=0 rankscope run -o 'runs/new, \"one\"' -- ./slower",
    );
    let opened = "XDG_CACHE_HOME=$PWD/cache strace -f -e trace=openat -o calls rankscope history runs > text
         grep -o 'runs/.*/.*rks' calls | cut -d/ -f2 | cut -c1-3 | sort -u";
    assert_eq!(scratch.run(opened).out, "cop\nnew\n");
    let text = scratch.run("tr -s ' \\n' ' ' < text").out;
    assert!(text.contains("with runs/41") && text.contains("solve takes"), "{text}");
    let runs = table("runs");
    assert_eq!(runs.0.len(), 61);
    assert_eq!(runs.0[0].cells("profile failed"), "runs/new, \"one\" 1");
    assert_near(
        table("losses").one("cause", "failed").number("core_hours") * 3600.0,
        runs.0[0].number("elapsed_s"),
        1e-6,
    );
    scratch.refused(&format!("mkdir empty; {history} empty"), "no finished profile");
}

#[test]
fn scripts_are_programs_of_their_own_and_a_launchers_options_are_not() {
    let scratch = Scratch::new();
    scratch.compile("what_if/slower", "");
    scratch.run(
        "export SOLVE_MS=0; echo './slower; ./slower' > twice; echo 'SOLVE_MS=1 exec ./slower' > once
         rankscope run -o a -- sh twice; rankscope run -o b -- sh once
         rankscope run -o c -- ./slower; rankscope run -o d -- nice -n 1 $PWD/slower",
    );
    let trends = scratch.run("XDG_CACHE_HOME=$PWD/cache rankscope history --table trends --format csv").out;
    assert_eq!(
        Table::parse(&trends).lines("program ranks runs"),
        ["sh once 1 1", "sh twice 1 1", "slower 1 2"]
    );
}
