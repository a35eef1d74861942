//! Taking figures on a noisy machine, and printing them.

use std::time::Instant;

use crate::harness::{ROOT, Scratch};

/// Builds `benches/programs/NAME.c` as `./NAME`.
pub fn build(scratch: &Scratch, compiler: &str, name: &str, flags: &str) {
    scratch.run(&format!("{compiler} -O2 -g -o {name} {ROOT}/benches/programs/{name}.c {flags}"));
}

/// The figure that a benchmark program prints after the word `result`.
pub fn result(scratch: &Scratch, line: &str) -> f64 {
    let out = scratch.run(line).out;
    out.lines().find_map(|line| line.strip_prefix("result ")?.parse().ok()).expect("a result")
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The least seconds and megabytes of three runs.
pub fn time_and_memory(scratch: &Scratch, line: &str) -> (f64, f64) {
    let mut kibibytes = f64::INFINITY;
    let [time] = best(3, [line], |line| {
        let time = seconds(|| scratch.run(&format!("env time -o peak -f %M {line} > /dev/null")));
        kibibytes = kibibytes.min(scratch.read("peak").trim().parse().unwrap());
        time
    });
    (time, kibibytes * 1024.0 / 1e6)
}

/// The least figure for each case. The cases take turns, so that a slow spell hits all alike.
pub fn best<T, const N: usize>(rounds: usize, cases: [T; N], mut figure: impl FnMut(&T) -> f64) -> [f64; N] {
    (0..rounds).fold([f64::INFINITY; N], |best, _| std::array::from_fn(|at| best[at].min(figure(&cases[at]))))
}

/// Of many rounds of both cases, the one with the median ratio. For figures that depend on where the machine
/// happens to put two threads, which makes the least figure a matter of luck.
pub fn typical<T>(rounds: usize, cases: [T; 2], mut figure: impl FnMut(&T) -> f64) -> [f64; 2] {
    let mut pairs: Vec<[f64; 2]> = (0..rounds).map(|_| cases.each_ref().map(&mut figure)).collect();
    pairs.sort_by(|one, other| (one[1] / one[0]).total_cmp(&(other[1] / other[0])));
    pairs[rounds / 2]
}

pub fn show(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<52} {figure}");
}

pub fn show_ratio(what: &str, unit: &str, ours: f64, peer: &str, theirs: f64) {
    let real = rankscope_analyzer::base::text::real;
    show(
        what,
        format!("{} {unit}; {peer} {} {unit}; ratio {}", real(ours), real(theirs), real(ours / theirs)),
    );
}
