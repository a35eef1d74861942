//! The real readers of each export.

use crate::graphs::shares;
use crate::harness::{Scratch, assert_near};

#[test]
fn pprof_and_folded_stacks_hold_the_same_times_as_the_table() {
    let scratch = shares();
    let large = scratch.table("p functions").total_of("large");
    let top = scratch
        .run("rankscope export p --format pprof -o p.gz && HOME=$PWD go tool pprof -top -unit us p.gz")
        .out;
    let words: Vec<&str> =
        top.lines().find(|line| line.ends_with(" large")).expect(&top).split_whitespace().collect();
    assert_near(words[3].trim_end_matches("us").parse::<f64>().unwrap() / 1e6, large, 1e-6);
    let folded = scratch.run("rankscope export p --format folded | awk '/^main;(both;)?large/ { sum += $NF } END { print sum }'").out;
    assert_near(folded.trim().parse::<f64>().unwrap() / 1e6, large, 1e-6);
}

#[test]
fn hostile_names_stay_text_everywhere_and_a_closed_pipe_ends_quietly() {
    const NAME: &str = "=a,\"b\";<c>&amp;\\N\x1b[2J\nd";
    let scratch = Scratch::new();
    scratch.compile("stacks/faults", "-g0");
    scratch.write("name", NAME);
    scratch.run("mkdir 'a b' && objcopy --redefine-sym \"slow=$(cat name)\" faults 'a b/<x>' && rankscope run -o 'a b/p' -- 'a b/<x>'");
    assert_eq!(
        scratch.table("'a b/p' functions").0[0].text("function"),
        format!("'{}", NAME.replace('\x1b', "\\u{1b}"))
    );
    let shown = NAME.replace('\x1b', "\\u{1b}").replace('\n', "\\n");
    let report = scratch.run("rankscope report 'a b/p' functions tree graph assembly").out;
    assert!(report.contains(&shown) && !report.contains('\x1b'), "{report}");
    let words = "python3 -c 'import sys, xml.etree.ElementTree as x; print(*x.parse(sys.stdin).getroot().itertext())'";
    for drawing in ["flamegraph", "dot | dot -Tsvg"] {
        let text = scratch.run(&format!("rankscope export 'a b/p' --format {drawing} | {words}")).out;
        assert!(text.contains(&shown) && text.contains("<x>"), "{text}");
    }
    let folded = scratch.run("rankscope export 'a b/p' --format folded").out;
    assert!(folded.contains(&format!("main;{} ", shown.replace(';', ":"))), "{folded}");
    for what in [
        "export 'a b/p' functions",
        "export 'a b/p' --format dot",
        "export 'a b/p' --format pprof",
        "report 'a b/p'",
    ] {
        assert_eq!(scratch.run(&format!("(sleep 0.1; rankscope {what}) | true")).err, "");
    }
}
