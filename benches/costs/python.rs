//! What Python's frames cost, beside py-spy at the same rate, and what an mpi4py call costs with its Python line.

use crate::harness::{ROOT, Scratch};
use crate::measure::{paired, result, show};

pub fn compare() {
    let scratch = Scratch::new();
    let script =
        format!("env OPENBLAS_NUM_THREADS=1 /usr/bin/python3 {ROOT}/benches/programs/python_calls.py");
    let ours = format!("rm -rf p; rankscope run -o p -- {script}");
    // py-spy may fail to wait for a child that has ended.
    let spy = format!(
        "OPENBLAS_NUM_THREADS=1 {ROOT}/target/py-spy/bin/py-spy record --native --rate 100 -o spy.svg -- {} || true",
        script.replace("env OPENBLAS_NUM_THREADS=1 ", "")
    );
    let [ours_added, spys_added] = paired(41, &script, [&ours, &spy], |line| result(&scratch, line));
    show("a script's loop, against alone", ours_added);
    show("the same under py-spy --native", spys_added);
    let [call] =
        paired(21, &format!("{script} calls"), [&format!("{ours} calls")], |line| result(&scratch, line));
    show("an mpi4py call, against alone", call);
}
