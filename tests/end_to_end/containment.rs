//! A panic anywhere in the collector stops the measuring, and the program goes on.

use std::path::Path;

use crate::harness::{ROOT, Scratch, rounds};
use crate::mpis::MPICH;

/// One that panics at the step which `RANKSCOPE_TEST_PANIC_AT` counts to.
fn library_with_faults() -> String {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults");
    let built = std::process::Command::new(env!("CARGO"))
        .args([
            "build",
            "--locked",
            "--package=rankscope-wrappers",
            "--profile=preload",
            "--features=inject-faults",
        ])
        .arg("--target-dir")
        .arg(&directory)
        .current_dir(ROOT)
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    directory.join("preload/librankscope_preload.so").display().to_string()
}

/// The steps are spread over the whole run, and `RANKSCOPE_TEST_PANICS` asks for more of them.
#[test]
fn a_panic_at_any_step_leaves_the_programs_output_and_status_alone() {
    let scratch = Scratch::new();
    let library = library_with_faults();
    MPICH.build(&scratch, "$P/mpi/everything.c", "-fopenmp $(rankscope flags)");
    let has_panicked_at = |step: u32| {
        let run = "rankscope run -o p --trace --mpi-depth 2 -- ./program";
        let ran = scratch
            .attempt(&format!("rm -rf p; RANKSCOPE_LIBRARY={library} RANKSCOPE_TEST_PANIC_AT={step} {run}"));
        assert_eq!(
            (ran.status.code(), ran.out.as_str()),
            (Some(5), "3 2 3\n"),
            "at step {step}: {}",
            ran.err
        );
        assert!(ran.err.matches("measuring stopped early, so").count() <= 1, "{}", ran.err);
        ran.err.contains("an injected fault") && scratch.path("p/incomplete").exists()
    };
    let beyond_the_last = (8..).map(|power| 1 << power).find(|&step| !has_panicked_at(step)).unwrap();
    let count = rounds("RANKSCOPE_TEST_PANICS", 60);
    let reported = (0..count).filter(|at| has_panicked_at(1 + at * beyond_the_last / count)).count() as u32;
    assert!(reported > count / 4, "only {reported} of {count} panics were reported");
}
