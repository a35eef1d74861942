//! An empty parallel region, a write and a short process, each beside the same with no profiler.

use crate::harness::Scratch;
use crate::measure::{best, build, result, show_ratio};

pub fn compare() {
    let scratch = Scratch::new();
    let cases = [
        ("a parallel region, libgomp", "gcc -fopenmp", "region"),
        ("a parallel region, libomp", "clang -fopenmp=libomp", "region"),
        ("a write of 4 KiB", "gcc -fopenmp", "write"),
        ("a process, from its start to its end", "gcc -fopenmp", "process"),
    ];
    for (what, compiler, kind) in cases {
        build(&scratch, compiler, "beyond_mpi", "");
        let [bare, ours] = best(7, ["", "rankscope run --"], |tool| {
            result(&scratch, &format!("{tool} ./beyond_mpi {kind}"))
        });
        show_ratio(what, "µs", ours / 1e3, "bare", bare / 1e3);
    }
}
