//! The HTML report and the flame graph, in a real browser.

use crate::harness::{ROOT, Scratch};
use crate::mpis::OPEN_MPI;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>\"'&amp;]]>";

fn uneven() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("name", HOSTILE);
    scratch.run("mpicc.openmpi -O2 -o plain $P/mpi/uneven.c && objcopy --redefine-sym \"culprit=$(cat name)\" plain '<img>'");
    scratch.run(&format!("rankscope run -o p -- {} './<img>' \"$(cat name)\"", OPEN_MPI.launcher(2)));
    scratch
}

#[test]
fn a_browser_follows_a_finding_searches_and_sorts_and_names_stay_text() {
    let scratch = uneven();
    scratch
        .run("rankscope export p --format html -o p.html; rankscope export p --format flamegraph -o p.svg");
    let node = format!("NODE_PATH={ROOT}/target/node/node_modules node {ROOT}/tests/browser/page.cjs");
    scratch.run(&format!("{node} p.html p.svg \"$(cat name)\""));

    scratch.run("mv p '<img>.p'; rankscope compare '<img>.p' '<img>.p' --format html -o both.html");
    let both = scratch.read("both.html");
    assert!(
        both.contains("&lt;img src=x") && both.contains("load balance") && !both.contains("<img"),
        "{both}"
    );
}

#[test]
fn source_is_in_the_page_only_when_it_is_asked_for() {
    let scratch = Scratch::new();
    scratch.run("mpicc.openmpi -O2 -g -o uneven $P/mpi/uneven.c");
    scratch.run(&format!("rankscope run -o p -- {} ./uneven", OPEN_MPI.launcher(2)));
    let has_source = |options| {
        scratch.run(&format!("rankscope export p --format html {options}")).out.contains("sink += turn")
    };
    assert!(!has_source("") && has_source("--source"));
    scratch.refused("rankscope export p mpi --source", "--source is for --format html");
}

#[test]
fn a_page_of_many_ranks_is_small_and_says_what_it_leaves_out() {
    let scratch = Scratch::new();
    scratch.run(&format!("rankscope run -o model -- {} lmp -in $MELT -log none", OPEN_MPI.launcher(2)));
    crate::generator::generate(&scratch.path("model"), 1000, &scratch.path("many"));
    let page = scratch.run("rankscope export many --format html").out;
    assert!(page.len() < 3_000_000, "{} bytes", page.len());
    assert!(page.contains("each column is the mean of 8 ranks") && page.contains("It has 800 more"));
}
