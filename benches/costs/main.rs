//! What rankscope costs, each figure beside a peer's from the same run. Arguments choose comparisons.

mod beyond_mpi;
mod calls;
#[path = "../../tests/end_to_end/emulated.rs"]
mod emulated;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/end_to_end/generator.rs"]
mod generator;
mod growth;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/end_to_end/harness.rs"]
mod harness;
mod heap;
mod history;
mod lammps;
#[path = "../../tests/end_to_end/late.rs"]
mod late;
#[path = "../../tests/end_to_end/made_history.rs"]
mod made_history;
#[path = "../../tests/end_to_end/made_trace.rs"]
mod made_trace;
mod mapping;
#[path = "../../tests/end_to_end/matrices.rs"]
mod matrices;
mod measure;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/end_to_end/planted.rs"]
mod planted;
mod python;
mod regions;
mod scale;
mod tenfold;
mod traces;
mod verdicts;
mod view;

const COMPARISONS: &[(&str, fn())] = &[
    ("calls", calls::compare),
    ("regions", regions::compare),
    ("lammps", lammps::compare),
    ("mapping", mapping::compare),
    ("scale", scale::compare),
    ("growth", growth::compare),
    ("traces", traces::compare),
    ("billion", traces::billion),
    ("tenfold", tenfold::compare),
    ("history", history::compare),
    ("view", view::compare),
    ("verdicts", verdicts::compare),
    ("python", python::compare),
    ("heap", heap::compare),
    ("beyond-mpi", beyond_mpi::compare),
    // It goes last, since commands have started slowly for minutes after its gigabytes of files.
    ("million", scale::million),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, compare) in COMPARISONS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            println!("\n{name}");
            compare();
        }
    }
}
