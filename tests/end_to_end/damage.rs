//! Profiles that are cut, flipped or made up. `RANKSCOPE_TEST_FUZZ_ROUNDS` asks for more rounds.

use std::path::Path;

use rankscope_analyzer::advice::health;
use rankscope_analyzer::output::report::{Style, report};
use rankscope_analyzer::views::{self, VIEWS};
use rankscope_analyzer::{Options, Profile, Scope, load};
use rankscope_format::records::Record;

use crate::generator::{encode, generate, records};
use crate::harness::Scratch;
use crate::mpis::OPEN_MPI;

fn measured() -> Scratch {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/mpi/pairs.c", "");
    scratch.run(&format!(
        "rankscope run -o p --rate 0 -- {} ./program && mv p/*.rks p/host.rks",
        OPEN_MPI.launcher(2)
    ));
    scratch
}

fn rounds(usual: u64) -> u64 {
    std::env::var("RANKSCOPE_TEST_FUZZ_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

pub fn analyse(profile: &Profile) {
    let Ok(scope) = Scope::new(profile, Options::default()) else { return };
    report(&scope, VIEWS, Style::top(5));
    let tables = VIEWS.iter().flat_map(|view| [view.exported(), view.per_rank]).flatten();
    for table in tables.filter_map(|table| table(&scope).ok()) {
        table.rows.count();
    }
}

/// The figures, or `None` if the profile is refused or says that they are not whole.
fn sound_figures(file: &Path) -> Option<String> {
    const WARNINGS: [&str; 8] =
        ["damaged_file", "lost_chunks", "killed", "running", "missing", "no_end", "not_preloaded", "aborted"];
    let profile = load::open(file).ok()?;
    let scope = Scope::new(&profile, Options::default()).unwrap();
    if !health::entries(&scope).iter().all(|entry| !WARNINGS.contains(&entry.problem.name())) {
        return None;
    }
    Some(
        ["ranks", "mpi", "matrix"]
            .map(|name| {
                format!(
                    "{:?}",
                    views::named(name).unwrap().exported().unwrap()(&scope).unwrap().rows.collect::<Vec<_>>()
                )
            })
            .concat(),
    )
}

#[test]
fn a_cut_or_a_flip_at_any_byte_is_named_or_changes_no_figure() {
    let scratch = measured();
    let file = scratch.path("p/host.rks");
    let whole = sound_figures(&file).unwrap();
    let bytes = std::fs::read(&file).unwrap();
    // Without the binary, no time goes to looking up names.
    scratch.run("rm program");
    for at in 0..bytes.len() {
        std::fs::write(&file, &bytes[..at]).unwrap();
        assert!(sound_figures(&file).is_none_or(|figures| figures == whole), "cut at {at}");
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        std::fs::write(&file, flipped).unwrap();
        assert_eq!(sound_figures(&file), None, "flipped at {at}");
    }
}

/// Changes a record before it is framed, so that its checksums hold.
fn mutated(record: &Record, random: &mut fastrand::Rng) -> Option<Record> {
    let (kind, version, bytes) = record.encode(Vec::new());
    let mut bytes = bytes.unwrap();
    let at = random.usize(..bytes.len());
    let huge = [0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 1];
    match random.u8(..3) {
        0 => bytes[at] = random.u8(..),
        1 => bytes[at] = random.u8(..4),
        _ => _ = bytes.splice(at..=at, huge[random.usize(..10)..].iter().copied()),
    }
    Record::decode(kind, version, &bytes)?.ok()
}

#[test]
fn records_with_any_contents_never_panic() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$SAMPLES/align.c", "$(rankscope flags)");
    scratch.run(&format!("rankscope run -o p --trace -- {} ./program; rm program", OPEN_MPI.launcher(2)));
    // This one has threads and a file, and is killed inside a region and a call.
    scratch.write("stuck.c", "#include <mpi.h>\n#include <stdio.h>\n#include <unistd.h>\nint main(void) { MPI_Init(0, 0); fclose(fopen(\"f\", \"w\")); alarm(2);\n#pragma omp parallel num_threads(2)\n#pragma omp master\nMPI_Ssend(0, 0, MPI_INT, 0, 0, MPI_COMM_WORLD); }");
    OPEN_MPI.build(&scratch, "stuck.c", "-fopenmp");
    scratch.attempt(&format!("rankscope run -o q --trace -- {} ./program; rm program", OPEN_MPI.launcher(1)));
    let profiles = ["p", "q"].map(|name| records(&scratch.path(name)));
    let file = scratch.path("made-up.rks");
    for (seed, writers) in (0..rounds(300)).zip(profiles.iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = Vec::new();
        for (id, records) in (0..).zip(writers) {
            let changed = |record: &Record| match record {
                // These would only send the reader to look at other binaries, or make a huge job.
                Record::Symbols(_) | Record::Modules(_) | Record::World(_) => record.clone(),
                _ => (random.u8(..6) == 0)
                    .then(|| mutated(record, &mut random))
                    .flatten()
                    .unwrap_or(record.clone()),
            };
            encode(id, records.iter().map(changed).collect(), &mut bytes);
        }
        std::fs::write(&file, bytes).unwrap();
        _ = load::open(&file).inspect(analyse);
    }
}

#[test]
fn other_inputs_with_any_contents_never_panic() {
    let scratch = Scratch::new();
    scratch.compile("stacks/counted", "-pg -fno-omit-frame-pointer -no-pie");
    scratch.run("./counted");
    scratch.write("m.csv", "source,destination,bytes,job\n0,1,5,0\n1,2,18446744073709551,0\n2,0,1e3,1\n");
    scratch.write("t.conf", "SwitchName=a Nodes=n[1-2,04]x\nSwitchName=b Nodes=c Switches=a\n");
    let rank = |task| {
        format!(
            "1:0:1:{task}:1:0:{task}0:1\n2:0:1:{task}:1:{task}0:50000002:1:50100004:1:42000050:77\n1:0:1:{task}:1:{task}0:50:13\n1:0:1:{task}:1:50:90:14\n"
        )
    };
    scratch.write(
        "t.prv",
        format!(
            "#Paraver (0):90_ns:1(1):1:2(1:1,1:1)\nc:1:1:2:1:2\n{}{}3:0:1:1:1:10:50:0:1:2:1:20:50:99999:0\n",
            rank(1),
            rank(2)
        ),
    );
    scratch.write("t.pcf", "EVENT_TYPE\n0 50000002 MPI\nVALUES\n1 MPI_Allreduce\n");
    scratch.run("rankscope report t.prv");
    for (name, usual) in [("gmon.out", 10), ("t.prv", 1000), ("m.csv", 300), ("t.conf", 300)] {
        let path = scratch.path(name);
        let sound = std::fs::read(scratch.path(name)).unwrap();
        for seed in 0..rounds(usual) {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut bytes = sound.clone();
            for _ in 0..3 {
                bytes[random.usize(..sound.len())] = sound[random.usize(..sound.len())];
            }
            std::fs::write(&path, bytes).unwrap();
            _ = format!("slurm:{}", path.display()).parse::<rankscope_analyzer::network::Topology>();
            _ = load::open_any(
                std::slice::from_ref(&path),
                &load::Request { executable: Some(scratch.path("counted")), ..Default::default() },
            )
            .inspect(analyse);
        }
    }
}

#[test]
fn a_newer_format_and_a_job_past_the_limit_are_refused_at_once() {
    let scratch = measured();
    let mut writers = records(&scratch.path("p"));
    for record in writers.iter_mut().flatten() {
        if let Record::World(world) = record {
            world.size = Some(u32::MAX);
        }
    }
    let mut bytes = Vec::new();
    for (id, records) in (0..).zip(writers) {
        encode(id, records, &mut bytes);
    }
    scratch.write("huge.rks", &bytes);
    scratch.refused("rankscope report huge.rks", "ranks that can be read");
    bytes[5] = 99;
    let checksum = crc32fast::hash(&bytes[..27]).to_le_bytes();
    bytes[27..31].copy_from_slice(&checksum);
    scratch.write("newer.rks", &bytes);
    scratch.refused("rankscope report newer.rks", "written by a newer rankscope");
}

#[test]
fn a_generated_job_on_many_hosts_adds_up_even_with_a_file_copied_twice() {
    let scratch = measured();
    generate(&scratch.path("p"), 1500, &scratch.path("large"));
    scratch.run("cp large/host-node0003.rks large/copy.rks");
    assert_eq!(scratch.table("large matrix").sum("bytes"), 1500.0 * 6.0 * 1_000_008.0);
    assert_eq!(
        scratch.table("large mpi-sites").with("routine", "MPI_Sendrecv_replace").lines("calls"),
        ["1500", "1500"]
    );
}
