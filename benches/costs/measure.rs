//! Taking figures on a noisy machine, and printing them.

use std::time::Instant;

use crate::harness::{ROOT, Scratch};

/// Builds `benches/programs/NAME.c` as `./NAME`.
pub fn build(scratch: &Scratch, compiler: &str, name: &str, flags: &str) {
    scratch.run(&format!("{compiler} -O2 -g -o {name} {ROOT}/benches/programs/{name}.c {flags}"));
}

/// The command of version 0.1.0, which `make bench` builds.
pub fn first_release() -> String {
    std::env::var("RANKSCOPE_FIRST_RELEASE").expect("make bench sets RANKSCOPE_FIRST_RELEASE")
}

/// The figure that a benchmark program prints after the word `result`.
pub fn result(scratch: &Scratch, line: &str) -> f64 {
    let out = scratch.run(line).out;
    out.lines().find_map(|line| line.strip_prefix("result ")?.parse().ok()).expect("a result")
}

/// One on each line.
pub fn numbers(text: &str) -> Vec<f64> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The median seconds and the most megabytes of some runs.
pub fn time_and_memory(scratch: &Scratch, rounds: usize, line: &str) -> (f64, f64) {
    let mut kibibytes = 0f64;
    let [time] = medians(rounds, [line], |line| {
        let time = seconds(|| scratch.run(&format!("env time -o peak -f %M {line} > /dev/null")));
        kibibytes = kibibytes.max(scratch.read("peak").trim().parse().unwrap());
        time
    });
    (time, kibibytes * 1024.0 / 1e6)
}

/// The least figure for each case. The cases take turns, so that a slow spell hits all alike.
pub fn best<T, const N: usize>(rounds: usize, cases: [T; N], mut figure: impl FnMut(&T) -> f64) -> [f64; N] {
    (0..rounds).fold([f64::INFINITY; N], |best, _| std::array::from_fn(|at| best[at].min(figure(&cases[at]))))
}

/// The median figure for each case. The cases take turns in a shuffled order.
pub fn medians<T, const N: usize>(rounds: usize, cases: [T; N], figure: impl FnMut(&T) -> f64) -> [f64; N] {
    let figures = shuffled_rounds(rounds, &cases, figure);
    std::array::from_fn(|index| sorted(figures[index].clone())[rounds / 2])
}

/// Each case's figures, round by round.
fn shuffled_rounds<T>(rounds: usize, cases: &[T], mut figure: impl FnMut(&T) -> f64) -> Vec<Vec<f64>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut figures = vec![Vec::new(); cases.len()];
    let mut order: Vec<usize> = (0..cases.len()).collect();
    for _ in 0..rounds {
        random.shuffle(&mut order);
        for &index in &order {
            figures[index].push(figure(&cases[index]));
        }
    }
    figures
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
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

/// The median of the ratios of many pairs, and the range that holds the true median with 95% confidence.
pub struct Ratio {
    pub median: f64,
    low: f64,
    high: f64,
    /// The median figure that the ratios are of.
    pub base: f64,
}

impl std::fmt::Display for Ratio {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Ratio { median, low, high, base } = self;
        write!(
            out,
            "{median:.3} × ({low:.3} to {high:.3}), of {}",
            rankscope_analyzer::base::text::real(*base)
        )
    }
}

/// Runs `base` and the cases once in each round, in a shuffled order, and compares each case with its own round's base.
pub fn paired<const N: usize>(
    rounds: usize,
    base: &str,
    cases: [&str; N],
    mut figure: impl FnMut(&str) -> f64,
) -> [Ratio; N] {
    let lines: Vec<&str> = cases.into_iter().chain([base]).collect();
    let figures = shuffled_rounds(rounds, &lines, |line| figure(line));
    // The number of pairs below the true median is binomial, with a standard deviation of √n ÷ 2.
    let reach = ((rounds as f64).sqrt().ceil() as usize).min(rounds / 2);
    std::array::from_fn(|index| {
        let ratios = sorted(figures[index].iter().zip(&figures[N]).map(|(case, base)| case / base).collect());
        let base = sorted(figures[N].clone())[rounds / 2];
        Ratio {
            median: ratios[rounds / 2],
            low: ratios[rounds / 2 - reach],
            high: ratios[rounds / 2 + reach],
            base,
        }
    })
}
