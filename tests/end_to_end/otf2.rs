//! OTF2, out and in, against OTF2's own tools. The Score-P traces are from the University of Maryland's Pipit, and lie
//! in `../shared/data/otf2` or where `RANKSCOPE_TEST_OTF2` says.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankscope_analyzer::load;

use crate::harness::{ROOT, Scratch, assert_near, rounds, skip_outside_ci};
use crate::mpis::OPEN_MPI;
use crate::windows::waits_by_cause;

/// What `otf2-print` sees in a trace.
#[derive(Default, Debug, PartialEq)]
struct Counts {
    /// By routine.
    calls: BTreeMap<String, u64>,
    /// The messages and the bytes that each rank sent, in the order of their locations.
    sent: Vec<[u64; 2]>,
}

fn printed(scratch: &Scratch, anchor: &str) -> Counts {
    let mut calls = BTreeMap::new();
    let mut sent = BTreeMap::<u64, [u64; 2]>::new();
    for line in scratch.run(&format!("otf2-print {anchor}")).out.lines() {
        let words = line.split([' ', ',', '"']).filter(|word| !word.is_empty()).collect_vec();
        let after = |word| words[words.iter().position(|&one| one == word).unwrap() + 1];
        match words.first() {
            Some(&"ENTER") => *calls.entry(after("Region:").to_owned()).or_default() += 1,
            Some(&("MPI_SEND" | "MPI_ISEND")) => {
                let sums = sent.entry(words[1].parse().unwrap()).or_default();
                sums[0] += 1;
                sums[1] += after("Length:").parse::<u64>().unwrap();
            }
            _ => {}
        }
    }
    calls.retain(|name, _| name.starts_with("MPI_"));
    Counts { calls, sent: sent.into_values().collect() }
}

fn loaded(scratch: &Scratch, anchor: &str) -> Counts {
    let routines = scratch.table(&format!("{anchor} mpi --totals")).0;
    let matrix = scratch.table(&format!("{anchor} matrix"));
    let of_rank =
        |rank: &String| ["messages", "bytes"].map(|column| matrix.with("source", rank).sum(column) as u64);
    Counts {
        calls: routines.iter().map(|row| (row.text("routine").into(), row.number("calls") as u64)).collect(),
        sent: matrix.lines("source").iter().dedup().map(of_rank).collect(),
    }
}

/// Exports `p` as `t.otf2`.
#[track_caller]
fn assert_loads_back(scratch: &Scratch) {
    scratch.run("rankscope export p --format otf2 -o t.otf2");
    assert_eq!(scratch.run("otf2-print -Werror -A t.otf2 > /dev/null").err, "");
    assert_eq!(loaded(scratch, "t.otf2"), printed(scratch, "t.otf2"));
    let matrix =
        |profile| scratch.table(&format!("{profile} matrix")).lines("source destination messages bytes");
    assert_eq!(matrix("t.otf2"), matrix("p"));
    let [before, after] =
        ["p", "t.otf2"].map(|profile| waits_by_cause(&scratch.table(&format!("{profile} waits"))));
    assert!(!before.is_empty());
    assert_eq!(before, after);
}

#[test]
fn lammps_is_exported_with_the_reference_bytes_and_loads_back_to_the_same_waits() {
    let scratch = Scratch::new();
    scratch.run(&format!("rankscope run -o p --trace -- {} lmp -in $MELT -log none", OPEN_MPI.launcher(2)));
    assert_loads_back(&scratch);
    let counts = printed(&scratch, "t.otf2");
    assert_eq!(counts.sent.iter().map(|sent| sent[1]).collect_vec(), [30_074_996, 30_072_412]);
    let mut measured = loaded(&scratch, "p");
    measured.calls.retain(|routine, _| routine != "MPI_Init" && routine != "MPI_Finalize");
    assert_eq!(counts, measured);

    scratch.write("other.def", "mine");
    scratch.refused("rankscope export p --format otf2 -o other.otf2", "other.def exists");
    scratch.run("test ! -e other; rankscope export p --format otf2 -o t.otf2");
}

#[test]
fn messages_that_overtake_each_other_and_files_of_several_chunks_load_back() {
    let scratch = Scratch::new();
    for (source, ranks) in [("overtaking", 2), ("random", 3)] {
        OPEN_MPI.build(&scratch, &format!("$P/mpi/{source}.c"), "");
        scratch.run(&format!(
            "rm -rf p; rankscope run -o p --trace -- {} ./program 1",
            OPEN_MPI.launcher(ranks)
        ));
        assert_loads_back(&scratch);
        assert!(source == "random" || scratch.path("t/0.evt").metadata().unwrap().len() > 2 << 20);
    }
}

#[test]
fn score_ps_traces_give_the_counts_that_otf2_print_does() {
    let directory = std::env::var("RANKSCOPE_TEST_OTF2").unwrap_or(format!("{ROOT}/../shared/data/otf2"));
    if !std::path::Path::new(&directory).is_dir() {
        return skip_outside_ci(&format!("the Score-P traces are not in {directory}"));
    }
    let scratch = Scratch::new();
    let [plain, counted] =
        ["", "-papi"].map(|kind| format!("'{directory}/ping-pong-otf2{kind}/traces.otf2'"));
    for anchor in [&plain, &counted] {
        let counts = loaded(&scratch, anchor);
        assert_eq!(counts, printed(&scratch, anchor));
        assert_eq!(counts.sent, [[8, 4_177_920]; 2]);
    }
    let last = "awk '$1 == \"METRIC\" && $2 == 0 { last = $11 } END { print last + 0 }'";
    let cycles: f64 = scratch.run(&format!("otf2-print {counted} | {last}")).out.trim().parse().unwrap();
    let counters = scratch.table(&format!("{counted} counters"));
    assert_eq!(counters.one("rank region event", "0 (run) cycles").number("value"), cycles);
}

/// It does not record what `MPI_Wait` received.
#[test]
fn eztraces_trace_gives_the_counts_that_otf2_print_does_and_only_estimates_of_waits() {
    let scratch = Scratch::new();
    scratch.run(&format!("{} eztrace -t openmpi lmp -in $MELT -log none", OPEN_MPI.launcher(2)));
    let anchor = "lmp_trace/eztrace_log.otf2";
    let counts = loaded(&scratch, anchor);
    assert_eq!(counts.calls["MPI_Send"], 2034);
    assert_eq!(counts, printed(&scratch, anchor));
    assert_eq!(scratch.table(&format!("{anchor} waits")).lines("estimate").concat().replace('1', ""), "");
    scratch.refused(&format!("rankscope replay {anchor} --ideal"), "left out the ends of many messages");
}

#[test]
fn times_and_waits_in_a_trace_by_otf2s_library_are_those_of_its_arithmetic() {
    let scratch = Scratch::new();
    for kind in ["regions", "sampled"] {
        scratch.run(&format!("rm -rf made; /usr/bin/python3 $P/write_otf2.py {kind}"));
        let table = |name: &str| scratch.table(&format!("made/traces.otf2 {name}"));
        let waits = table("waits");
        assert_eq!(
            waits.lines("kind rank routine function cause_rank time_s"),
            ["late_sender 0 MPI_Wait main 1 0.002", "wait_at_collective 0 MPI_Wait main 1 0.0003"]
        );
        assert_eq!(waits.one("kind", "late_sender").text("cause_function"), "solve");
        assert_eq!(table("matrix").lines("source destination bytes"), ["1 0 4096"]);
        assert_eq!(
            table("ranks").lines("rank host measured_s paused_s mpi_s"),
            ["0 host 0.0035 0.0004 0.0025", "1 host 0.0035 0.0004 0.0002"]
        );
        assert_near(table("functions").one("function", "solve").number("self_s"), 0.004, 1e-9);
    }
}

#[test]
fn a_trace_that_is_cut_is_refused_and_one_with_any_contents_never_panics() {
    let scratch = Scratch::new();
    scratch.run(
        "/usr/bin/python3 $P/write_otf2.py sampled && mv made sampled && /usr/bin/python3 $P/write_otf2.py",
    );
    scratch.run("mkdir ours && rankscope export made/traces.otf2 --format otf2 -o ours/traces.otf2");
    let files = ["traces.otf2", "traces.def", "traces/0.evt", "traces/1.def"];
    for (folder, name) in ["made", "sampled", "ours"].into_iter().cartesian_product(files) {
        let path = scratch.path(folder).join(name);
        let open = || load::open_any(&[scratch.path(folder).join("traces.otf2")], &Default::default());
        let sound = std::fs::read(&path).unwrap();
        // The last byte is never read, and neither is most of the anchor.
        for length in 0..if name == "traces.otf2" { 30 } else { sound.len() - 1 } {
            std::fs::write(&path, &sound[..length]).unwrap();
            let refusal = open().err().expect("it is refused").to_string();
            assert!(refusal.contains(name), "{refusal}");
        }
        for seed in 0..rounds("RANKSCOPE_TEST_FUZZ_ROUNDS", 200) {
            let mut random = fastrand::Rng::with_seed(seed.into());
            let mut bytes = sound.clone();
            for _ in 0..random.u8(1..4) {
                bytes[random.usize(..sound.len())] =
                    if random.bool() { random.u8(..) } else { sound[random.usize(..sound.len())] };
            }
            std::fs::write(&path, bytes).unwrap();
            _ = open().inspect(crate::damage::analyse);
        }
        std::fs::write(&path, sound).unwrap();
    }
    scratch.run("head -c 100 made/traces/1.evt > cut; mv cut made/traces/1.evt");
    scratch.refused("rankscope report made/traces.otf2", "1.evt is cut short");
    scratch.run("truncate -s 9G made/traces/1.evt");
    scratch.refused("rankscope report made/traces.otf2", "at most 8.00 GiB can be read");
}
