//! The views of a call graph, their filters, and `gmon.out`.

use crate::harness::{Scratch, assert_near};
use crate::stacks::SAMPLING_ERROR;

pub fn shares() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("mkdir old && cp -r $P/stacks $P/harm old && cc -O2 -g -o shares old/stacks/shares.c && rankscope run -o p -- ./shares");
    scratch
}

#[test]
fn graph_filters_source_and_assembly_show_the_known_shares() {
    let scratch = shares();
    let graph = scratch.table("p graph");
    for (edge, seconds) in
        [("main large", 0.45), ("both large", 0.45), ("main both", 0.9), ("small inlined", 0.15)]
    {
        assert_near(graph.one("caller callee", edge).number("total_s"), seconds, SAMPLING_ERROR);
    }
    assert_near(scratch.table("p libraries").one("module", "shares").number("total_s"), 1.5, SAMPLING_ERROR);

    let functions = |options: &str| scratch.table(&format!("p functions {options}"));
    assert_near(functions("--focus both").total_of("large"), 0.45, SAMPLING_ERROR);
    assert_near(functions("--hide large --hide 'mid*'").one("function", "both").number("self_s"), 0.9, 0.1);
    let own = scratch.table("p libraries").one("module", "shares").number("self_s");
    assert_near(functions("--library shares").sum("self_s"), own, 1e-6);
    let major = functions("--min-share 20% --threads 0");
    assert_eq!(major.lines("function"), ["(minor functions)", "both", "large", "main", "middle"]);
    assert_eq!(major.total_of("large"), functions("").total_of("large"));
    scratch.refused("rankscope report p --focus lrage", "the nearest is \"large\"");

    let report = |words: &str| scratch.run(&format!("rankscope report p {words} | tr -s ' '")).out;
    assert!(report("graph").contains(" from both\n") && report("bottom-up").contains(" both\n"));
    scratch.run("mv old moved");
    assert!(report("source").contains("--source-path"));
    let source = report("source --source-path moved --focus inlined");
    assert!(source.lines().any(|line| line.contains("the smallest share") && line.contains('%')), "{source}");
    if cfg!(target_arch = "x86_64") {
        let assembly = report("assembly --focus both");
        let call = assembly.lines().find(|line| line.ends_with("<middle>")).expect(&assembly);
        let words: Vec<&str> = call.split_whitespace().collect();
        assert_near(words[0].trim_end_matches('%').parse().unwrap(), 50.0, 5.0);
        scratch.run(&format!("objdump -d shares | grep ' {}:.*call.*<middle>'", words[1]));
    }
}

#[test]
fn gmon_files_agree_with_gprof_alone_and_summed() {
    let scratch = Scratch::new();
    scratch.compile("stacks/counted", "-pg -fno-omit-frame-pointer");
    scratch.run("./counted && mv gmon.out first && rankscope run -o p -- ./counted");
    for (files, runs) in [("first", 1.0), ("first gmon.out", 2.0)] {
        let functions = scratch.table(&format!("{files} functions --executable counted"));
        let gprof = scratch.run(&format!("gprof -b -q counted {files} | grep '^\\[' ")).out;
        for name in ["leaf", "often", "seldom", "main"] {
            let line = gprof.lines().find(|line| line.contains(&format!(" {name} ["))).expect(&gprof);
            let figures: Vec<f64> = line.split_whitespace().filter_map(|word| word.parse().ok()).collect();
            let row = functions.one("function", name);
            assert_near(row.number("self_s"), figures[1], 0.011);
            assert_near(row.number("total_s"), figures[1] + figures[2], 0.021);
        }
        assert_eq!(functions.one("function", "quick").number("calls"), 300.0 * runs);
        let graph = scratch.table(&format!("{files} graph --executable counted"));
        assert_eq!(graph.one("caller callee", "seldom leaf").number("calls"), 100.0 * runs);
    }
    scratch.refused("rankscope report gmon.out", "--executable");
    scratch.refused("rankscope report gmon.out --executable /bin/ls", "not written by this build");
    scratch.refused("head -c 100 first > cut; rankscope report cut --executable counted", "cut short");
}
