//! Many profiles of one program, copied from two real runs.

use rankscope_format::records::Record;

use crate::generator::rewrite;
use crate::harness::Scratch;

const HOUR: u64 = 3600 * 1_000_000_000;

/// Writes `runs/0` and so on, an hour apart and with some noise. From `first_slow` on, `solve` takes 400 ms longer.
pub fn plant(scratch: &Scratch, count: u64, first_slow: u64) {
    scratch.compile("what_if/slower", "");
    scratch.run(
        "SOLVE_MS=100 rankscope run -o quick -- ./slower; SOLVE_MS=500 rankscope run -o slow -- ./slower",
    );
    let mut random = fastrand::Rng::with_seed(1);
    for run in 0..count {
        let age = (count - run) * HOUR;
        let noise = random.u64(..10_000_000);
        let model = scratch.path(if run < first_slow { "quick" } else { "slow" });
        rewrite(&model, &scratch.path(&format!("runs/{run}")), |_, record| match record {
            Record::Launch(launch) => launch.started -= age,
            Record::Process(process) => process.started -= age,
            Record::Status(status) if status.end.is_some() => status.elapsed += noise,
            _ => {}
        });
    }
}
