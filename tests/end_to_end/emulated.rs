//! Runs the AArch64 build in `tools/pmu-vm`. `make test-pmu` builds it and sets the variable.

use crate::harness::{ROOT, Ran, Scratch};

/// Builds a C file for the emulated machine, with the region API.
pub fn compile(scratch: &Scratch, source: &str, flags: &str) {
    scratch.run(&format!(
        "mkdir -p vm && aarch64-linux-gnu-gcc -O2 -g -fomit-frame-pointer -pthread -I{ROOT}/api/c {source} {ROOT}/api/forward.c {flags}"
    ));
}

/// Runs a script in a copy of `vm/`, and unpacks the files that it leaves in `out/` here.
pub fn run(scratch: &Scratch, script: &str) -> Ran {
    let command = std::env::var("RANKSCOPE_TEST_AARCH64").expect("run this through make");
    std::fs::copy(command, scratch.path("vm/rankscope")).unwrap();
    scratch.write("vm/script", script);
    scratch.run(&format!(
        "PMU_VM_TIMEOUT=170 {ROOT}/tools/pmu-vm vm 'mkdir out; PATH=$PATH:$PWD sh -e script && echo @@@@ && tar -cz -C out . | base64' > serial;
         status=$?; sed '/^@@@@/,$d' serial; [ $status = 0 ] && sed '1,/^@@@@/d' serial | base64 -d | tar -xz"
    ))
}
