//! Stacks are whole and names are right, however the program was built.

use crate::harness::{Scratch, Table, assert_near};
use crate::mpis::OPEN_MPI;

/// A sample weighs 10 ms, and each end of a stretch of work may fall on either side of one.
pub const SAMPLING_ERROR: f64 = 0.04;

#[track_caller]
fn assert_shares(functions: &Table, names: [&str; 3]) {
    for (name, seconds) in names.into_iter().zip([0.9, 0.45, 0.15]) {
        assert_near(functions.total_of(name), seconds, SAMPLING_ERROR);
    }
    assert_near(functions.total_of("main"), 1.5, SAMPLING_ERROR);
}

#[test]
fn shares_of_60_30_and_10_show_in_every_language_with_perf_refused() {
    let scratch = Scratch::new();
    scratch.compile("harm/forbid_perf", "");
    let builds = [
        ("cc -O2 -g $P/stacks/shares.c", "", ""),
        ("c++ -O2 -g -x c++ $P/stacks/shares.c", "solver::", "<int>"),
        ("gfortran -O2 -g -cpp -ffree-line-length-none $P/stacks/shares.f90", "solver::", ""),
        ("rustc --edition 2024 -O -g $P/stacks/shares.rs", "shares::", ""),
    ];
    for (build, prefix, suffix) in builds {
        scratch
            .run(&format!("{build} -o shares && rm -rf p && ./forbid_perf rankscope run -o p -- ./shares"));
        let names = ["large", "middle", "small"].map(|name| format!("{prefix}{name}{suffix}"));
        assert_shares(&scratch.table("p functions"), names.each_ref().map(String::as_str));
    }
}

#[test]
fn every_way_to_link_and_to_keep_debug_information_gives_the_same_lines() {
    let scratch = Scratch::new();
    let apart = "objcopy --only-keep-debug s s.debug && strip s && objcopy --add-gnu-debuglink=s.debug s";
    let builds = [
        ("-pie -fPIE -gdwarf-5 -gz=zlib", "true"),
        ("-no-pie -gdwarf-4", apart),
        ("-fuse-ld=lld -pie -fPIE", "objcopy --compress-debug-sections=zstd s"),
        ("-fuse-ld=lld -no-pie -Wl,--build-id=none", "true"),
    ];
    let line = scratch.run("grep -n 'smallest share' $P/stacks/shares.c | cut -d: -f1").out;
    for (flags, then) in builds {
        let launcher = OPEN_MPI.launcher(2);
        scratch.run(&format!("cc -O2 -g {flags} -o s $P/stacks/shares.c && {then} && rm -rf p && {launcher} rankscope run -o p -- ./s"));
        for rank in 0..2 {
            assert_shares(
                &scratch.table(&format!("p functions --ranks {rank}")),
                ["large", "middle", "small"],
            );
        }
        let inlined = scratch.table("p lines").one("function line", &format!("inlined {}", line.trim()));
        assert!(inlined.text("file").ends_with("stacks/shares.c"));
        assert_near(inlined.number("total_s"), 0.3, 2.0 * SAMPLING_ERROR);
    }
}

#[test]
fn awkward_frames_unwind_to_main_and_no_time_counts_twice() {
    let scratch = Scratch::new();
    scratch.compile("stacks/awkward", "");
    scratch.run("rankscope run -o p -- ./awkward");
    let functions = scratch.table("p functions --focus main");
    for name in ["below_megabyte", "below_realigned", "below_recursion", "recurse", "handler", "in_kernel"] {
        assert_near(functions.total_of(name), 0.2, SAMPLING_ERROR);
    }
    assert_near(scratch.table("p functions").total_of("main"), 1.0, SAMPLING_ERROR);
    assert!(scratch.table("p functions --threads 1").0.is_empty(), "the idle thread adds nothing");
}

#[test]
fn libraries_at_one_address_keep_their_own_names_and_stripped_code_gets_none() {
    let scratch = Scratch::new();
    scratch.compile("stacks/reload", "-s");
    // They are linked at an address, as by `prelink`, far from where anything else is mapped.
    let build =
        "cc -O2 -g -shared -fPIC -fno-toplevel-reorder -Wl,-Ttext-segment=0x3000000000 $P/stacks/plugin.c";
    scratch.run(&format!(
        "{build} -DNAME=first -o a.so && {build} -DNAME=other -o b.so && {build} -DNAME=gone -s -o c.so"
    ));
    let addresses = scratch.run("rankscope run -o p -- ./reload ./a.so ./b.so ./c.so | uniq").out;
    assert_eq!(addresses.lines().count(), 1, "the test needs them at one address");
    let functions = scratch.table("p functions");
    for key in ["first a.so", "other b.so", "work c.so"] {
        assert_near(functions.one("function module", key).number("total_s"), 0.2, SAMPLING_ERROR);
    }
    let stripped = functions.with("module", "c.so").lines("function");
    assert!(stripped.len() == 2 && stripped[0].starts_with("c.so+0x"), "{stripped:?}");
    assert_near(functions.total_of("main"), 0.6, SAMPLING_ERROR);
}

#[test]
fn names_outlive_the_binary_and_a_rebuilt_one_is_noticed() {
    let scratch = Scratch::new();
    scratch.compile("stacks/faults", "");
    let rebuild = "cc -O2 -g -o new $P/stacks/shares.c && mv new faults";
    scratch.run(&format!(
        "rankscope run -o kept -- ./faults && rankscope run -o p -- sh -c './faults; {rebuild}'"
    ));
    assert_near(scratch.table("kept functions").total_of("slow"), 0.4, SAMPLING_ERROR);
    assert!(scratch.run("rankscope report kept assembly").out.contains("rebuilt"));
    assert!(
        scratch
            .table("p functions")
            .with("module", "faults")
            .0
            .iter()
            .all(|row| row.text("function").starts_with("faults+0x"))
    );
    assert!(scratch.table("p health").one("problem", "no_symbols").text("advice").contains("rebuilt"));
}

#[test]
fn samples_on_page_faults_count_faults_and_show_no_seconds() {
    let scratch = Scratch::new();
    scratch.compile("stacks/faults", "");
    scratch.compile("harm/forbid_perf", "");
    let refused = scratch.run("./forbid_perf rankscope run -o q --sample-on page-faults -- ./faults");
    assert!(refused.err.contains("so samples are of CPU time"), "{}", refused.err);
    assert_near(scratch.table("q functions").total_of("slow"), 0.4, SAMPLING_ERROR);

    if scratch.run("rankscope run -o p --sample-on page-faults -- ./faults").err.contains("cannot sample") {
        return crate::harness::skip("perf_event_open is refused here");
    }
    let functions = scratch.table("p functions");
    for (name, faults) in [("many", 30000.0), ("few", 10000.0)] {
        assert_near(functions.one("function", name).number("self_events"), faults, 300.0);
        assert_eq!(functions.one("function", name).cells("event self_s"), "page-faults ");
    }
}

#[test]
fn threads_shorter_than_a_period_are_sampled_in_proportion() {
    let scratch = Scratch::new();
    scratch.compile("stacks/brief", "");
    scratch.run("rankscope run -o p -- ./brief");
    let functions = scratch.table("p functions");
    assert!(functions.total_of("brief") > 0.5, "{functions:?}");
    assert!(functions.total_of("(unsampled)") < 0.5 * functions.total_of("brief"), "{functions:?}");
}
