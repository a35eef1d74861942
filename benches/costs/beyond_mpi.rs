//! Parallel regions, a write and a short process, each beside the same with no profiler.

use crate::harness::Scratch;
use crate::measure::{build, result, show_ratio, typical};

pub fn compare() {
    let scratch = Scratch::new();
    let cases = [
        ("an empty parallel region, libgomp", "gcc -fopenmp", "region"),
        ("an empty parallel region, libomp", "clang -fopenmp=libomp", "region"),
        ("a parallel loop over 10,000 numbers, libgomp", "gcc -fopenmp", "loop"),
        ("a parallel loop over 10,000 numbers, libomp", "clang -fopenmp=libomp", "loop"),
        ("a write of 4 KiB", "gcc -fopenmp", "write"),
        ("each of 2,000 processes from posix_spawn", "gcc -fopenmp", "process"),
        ("each of 2,000 processes from fork and exec", "gcc -fopenmp", "forked"),
    ];
    for (what, compiler, kind) in cases {
        build(&scratch, compiler, "beyond_mpi", "");
        let rounds = if ["process", "forked"].contains(&kind) { 7 } else { 31 };
        let [bare, ours] = typical(rounds, ["", "rankscope run --"], |tool| {
            result(&scratch, &format!("{tool} ./beyond_mpi {kind}"))
        });
        show_ratio(what, "µs", ours / 1e3, "bare", bare / 1e3);
    }
}
