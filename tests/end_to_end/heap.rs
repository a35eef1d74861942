//! `run --heap`, against arithmetic and against heaptrack.

use itertools::Itertools;

use crate::harness::{Scratch, assert_near};

const MIB: f64 = (1 << 20) as f64;

#[test]
fn every_way_to_allocate_counts_once_with_each_allocator() {
    let scratch = Scratch::new();
    // As OpenFOAM has: a library that defines `malloc` alone.
    scratch.write("fill.c", "void *__libc_malloc(unsigned long); void *malloc(unsigned long size) { return __libc_malloc(size); }");
    scratch.run("cc -O2 -shared -fPIC -o fill.so fill.c");
    for allocator in [
        "",
        "-l:libjemalloc.so.2",
        "-l:libtcmalloc_minimal.so.4",
        "$PWD/fill.so",
        "-no-pie -fno-pie",
        "-Wl,-z,now",
    ] {
        scratch.run(&format!("g++ -O2 -g -w -o kinds $P/memory/kinds.cpp -Wl,--no-as-needed {allocator}"));
        scratch.run("rm -rf p; rankscope run -o p --heap -- ./kinds");
        let heap = scratch.table("p heap");
        let mebibytes = |function: &str, column: &str| heap.with("function", function).sum(column) / MIB;
        let kept = [
            "malloc",
            "calloc",
            "realloc",
            "posix_memalign",
            "aligned_alloc",
            "new",
            "aligned_new",
            "mmap",
            "mremap",
        ];
        for (size, way) in (1..).zip(kept) {
            for column in ["peak_bytes", "end_bytes"] {
                assert_eq!(
                    mebibytes(&format!("by_{way}"), column),
                    f64::from(size),
                    "{allocator} {way} {heap:?}"
                );
            }
        }
        assert_near(mebibytes("in_small_pieces", "peak_bytes"), 200_000.0 * 64.0 / MIB, 1.2);
        assert_near(heap.with("function", "in_small_pieces").sum("allocations"), 200_000.0, 20_000.0);
        assert_eq!(mebibytes("freed_elsewhere", "peak_bytes"), 10.0);
        assert_eq!(
            mebibytes("freed_elsewhere", "end_bytes") + mebibytes("in_small_pieces", "end_bytes"),
            0.0
        );
        assert_eq!(heap.one("function", "passing_through").cells("peak_bytes allocations"), "0 1000");
    }
    let functions = scratch.table("p functions --measure allocated");
    assert_eq!(functions.one("function", "passing_through").number("total_events"), 500.0 * MIB);
    scratch.run("rankscope export p --measure heap --format pprof -o heap.pb.gz");
    let top = scratch.run("go tool pprof -top -cum -unit MB heap.pb.gz").out;
    assert!(top.lines().any(|line| line.contains(" 6MB ") && line.contains("by_new")), "{top}");
    let graph = scratch.run("rankscope export p --measure heap --format flamegraph").out;
    assert!(graph.contains("by_calloc") && !graph.contains("passing_through"));
}

#[test]
fn an_allocator_inside_the_program_is_left_alone_and_a_default_run_exports_none() {
    let scratch = Scratch::new();
    scratch.write(
        "own.c",
        "#include <string.h>\nstatic char pool[1 << 24], *next = pool;\n\
         void *malloc(size_t size) { return (next += (size + 15) & ~15ul) - ((size + 15) & ~15ul); }\n\
         void free(void *block) {}\nint main(void) { return !strdup(\"text\"); }",
    );
    scratch.run("cc -o own own.c");
    let ran = scratch.same_as_alone("", "--heap", "./own");
    assert!(ran.err.contains("allocations were not sampled"), "{}", ran.err);
    let library = scratch.run("rankscope run -o q -- printenv LD_PRELOAD").out;
    let names = scratch.run(&format!("nm -D --defined-only {library}")).out;
    assert!(names.contains(" mmap\n") && !names.contains(" malloc\n") && !names.contains(" free\n"));
}

/// The bytes of those stacks that hold over this share of the peak, the largest first. heaptrack does not see `mmap`.
fn paths_above(share: f64, folded: &str) -> Vec<f64> {
    let stacks = folded.lines().filter_map(|line| line.rsplit_once(' '));
    let stacks = stacks.filter(|(stack, _)| !stack.rsplit(';').next().unwrap().contains("mmap"));
    let sums = stacks.map(|(stack, bytes)| (stack, bytes.parse::<f64>().unwrap())).into_grouping_map().sum();
    let peak: f64 = sums.values().sum();
    sums.into_values()
        .filter(|&bytes| bytes > share * peak)
        .sorted_by(|one, other| other.total_cmp(one))
        .collect()
}

#[test]
fn the_large_paths_of_lammps_fortran_and_numpy_agree_with_heaptrack() {
    let scratch = Scratch::new();
    scratch.run("gfortran -O1 -fno-inline -g -o fields $P/memory/fields.f90");
    scratch.run("sed -e 's/0 10 0 10 0 10/0 30 0 30 0 30/' -e 's/^run.*/run 10/' $MELT > in.large");
    for command in ["lmp -in in.large -log none", "./fields", "/usr/bin/python3 $P/memory/arrays.py"] {
        scratch.run(&format!("rm -rf p theirs.*; heaptrack -o theirs {command}"));
        scratch.run("heaptrack_print theirs.* --flamegraph-cost-type peak -F folded");
        scratch.run(&format!("rankscope run -o p --heap -- {command}"));
        let theirs = paths_above(0.05, &scratch.read("folded"));
        let ours = paths_above(0.04, &scratch.run("rankscope export p --measure heap --format folded").out);
        assert!(theirs.len() >= 2 && theirs.len() <= ours.len(), "{command}: {theirs:?} {ours:?}");
        println!("{command}: {theirs:?} {ours:?}");
        for (theirs, ours) in theirs.into_iter().zip(ours) {
            assert_near(ours, theirs, 0.1 * theirs);
        }
    }
    let heap = scratch.table("p heap");
    assert_eq!(heap.one("function peak_bytes", "grid 80000000").cells("line call"), "7 calloc");
    assert_eq!(heap.one("function peak_bytes", "weights 40000000").text("line"), "11");
}
