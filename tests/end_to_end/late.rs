//! Runs a program as if it had been running for an hour.

use rankscope_format::settings::{Settings, VARIABLE};

use crate::harness::Scratch;

/// The profile is `p`. The command under `rankscope run` waits for its settings to be changed, and then goes on.
pub fn run_as_if_an_hour_old(scratch: &Scratch, line: &str) {
    scratch.run("rm -f given changed; mkfifo given changed");
    scratch.write("late", format!("printf %s ${VARIABLE} > given; export {VARIABLE}=$(cat changed); {line}"));
    std::thread::scope(|threads| {
        threads.spawn(|| scratch.run("rankscope run -o p -- sh late"));
        let settings = Settings::from_variable(scratch.read("given").as_bytes()).unwrap();
        scratch.write("changed", Settings { head_start: 3_600_000_000_000, ..settings }.to_variable());
    });
}
