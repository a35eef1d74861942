//! What `run --heap` adds, beside heaptrack.

use crate::harness::Scratch;
use crate::measure::{paired, seconds, show};

pub fn compare() {
    let scratch = Scratch::new();
    scratch.compile("memory/churn", "");
    let tools = ["rm -rf p; rankscope run -o p --heap -- ./churn 20", "heaptrack -o theirs ./churn 20"];
    let [ours, theirs] = paired(9, "./churn 20", tools, |line| seconds(|| scratch.run(line)));
    show("20 million allocations, against alone", &ours);
    show("the same under heaptrack", &theirs);
    show("added time, against heaptrack's", format!("{:.3}", (ours.median - 1.0) / (theirs.median - 1.0)));
}
