//! What programs mark for other tools, each with its real library.

use crate::harness::{ROOT, Scratch, assert_near};

fn regions(scratch: &Scratch) -> Vec<String> {
    scratch.table("p regions").lines("region calls")
}

#[test]
fn nvtx_ranges_and_itt_tasks_in_python_become_regions() {
    let scratch = Scratch::new();
    let packages = format!("PYTHONPATH={ROOT}/target/annotations");
    scratch.same_as_alone(&packages, "", "/usr/bin/python3 $P/annotations/ranges.py itt");
    assert_eq!(regions(&scratch), ["step 7", "step/solve 21"]);
    scratch.same_as_alone(&packages, "", "/usr/bin/python3 $P/annotations/ranges.py nvtx");
    assert_eq!(regions(&scratch), ["step 7", "step/solve 21", "whole 1"]);
    let seconds = |region| scratch.table("p regions").one("region", region).number("total_s");
    assert!(seconds("step") > 0.21);
    assert_near(seconds("whole"), seconds("step"), 0.1);

    scratch.same_as_alone(&packages, "--no-annotations", "/usr/bin/python3 $P/annotations/ranges.py nvtx");
    assert_eq!(regions(&scratch), [""; 0]);
}

#[test]
fn nvtx_ranges_cost_little_however_many_there_are_and_a_users_tool_comes_first() {
    let scratch = Scratch::new();
    let build = format!("cc -I{ROOT}/target/annotations/nvidia/nvtx/include $P/annotations/ranges.c");
    scratch.run(&format!("{build} -o ranges && {build} -DTOOL -shared -fPIC -o tool.so"));
    scratch.same_as_alone("", "", "./ranges");
    let mut found = regions(&scratch);
    assert_eq!(found.len(), 10_001);
    found.retain(|region| !region.starts_with("turn "));
    assert_eq!(found, ["(other regions) 10004", "aten::add 1000", "plain 1", "plain/widé 1", "started 1"]);
    let counters = scratch.table("p counters");
    assert!(
        counters.with("region", "aten::add").0.is_empty() && !counters.with("region", "plain").0.is_empty()
    );

    let ran = scratch.same_as_alone("NVTX_INJECTION64_PATH=$PWD/tool.so", "", "./ranges");
    assert!(ran.out.starts_with("the user's tool"));
    assert!(!scratch.run("rankscope run -o q -- env").out.contains("NVTX"));
}

#[test]
fn kokkos_kernels_become_regions_with_no_more_fences_and_a_users_tool_comes_first() {
    let scratch = Scratch::new();
    let build = "c++ -O1 -I/usr/include/trilinos $P/annotations/kernels.cpp";
    scratch
        .run(&format!("{build} -o kernels -ltrilinos_kokkoscore && {build} -DTOOL -shared -fPIC -o tool.so"));
    scratch.same_as_alone("", "", "./kernels");
    assert_eq!(regions(&scratch), ["step 1", "step/add 3", "step/fill 5", "step/prefix 1"]);
    for (setting, option) in
        [("KOKKOS_PROFILE_LIBRARY=./tool.so", ""), ("", "--kokkos-tools-library=./tool.so")]
    {
        assert!(scratch.same_as_alone(setting, "", &format!("./kernels {option}")).out.starts_with("fill\n"));
    }
}

#[test]
fn petsc_stages_become_regions_and_its_own_log_keeps_them() {
    let scratch = Scratch::new();
    scratch.run("mpicc.openmpi -o stages $P/annotations/stages.c $(pkg-config --cflags --libs petsc)");
    let log = scratch.run("rankscope run -o p -- mpirun.openmpi -n 1 ./stages -log_view").out;
    assert!(log.contains("Event Stage 2: Solve"), "{log}");
    assert_eq!(regions(&scratch), ["Assemble 4", "Assemble/Solve 8"]);
}

#[test]
fn likwid_markers_become_regions() {
    let scratch = Scratch::new();
    scratch.run("cc -fopenmp -o markers $P/annotations/markers.c -llikwid");
    scratch.same_as_alone("", "", "./markers");
    assert_eq!(regions(&scratch), ["triad 12"]);
}
