//! How often the first finding is the cause that was planted. It needs a quiet machine.

use crate::harness::{Scratch, rounds};
use crate::measure::show;
use crate::planted::{Cause, Program};

pub fn compare() {
    let scratch = Scratch::new();
    let programs = rounds("RANKSCOPE_BENCH_PROGRAMS", 100);
    let mut right = 0;
    let mut false_alarms = 0;
    for seed in 0..programs {
        let program = Program::new(seed.into());
        let findings = program.findings(&scratch);
        let first = findings.0.first();
        if first.map_or(program.cause == Cause::Nothing, |first| program.is_named_by(first)) {
            right += 1;
            continue;
        }
        false_alarms += u32::from(program.cause == Cause::Nothing);
        let got = first.map_or("no finding", |first| first.text("message"));
        show(&format!("seed {seed}, {:?}", program.cause), got);
    }
    show("right verdicts", format!("{right} of {programs}"));
    show("false alarms", false_alarms);
}
