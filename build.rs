//! Builds the preloaded library and the region API's archive, for the command to embed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for source in ["format", "collector", "wrappers", "api", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    cc::Build::new()
        .file("api/forward.c")
        .opt_level(2)
        .debug(false)
        .cargo_metadata(false)
        .compile("rankscope");
    let variable = |name| env::var(name).expect("cargo sets its variables");
    // Above this script's own directory, so that clippy and a build share the work.
    let (target, directory) =
        (variable("TARGET"), PathBuf::from(variable("OUT_DIR")).join("../../rankscope-preload"));
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--package",
            "rankscope-wrappers",
            "--profile",
            "preload",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&directory)
        // The outer cargo holds the lock on its own build directory.
        .env("CARGO_BUILD_BUILD_DIR", &directory)
        // Under clippy, this would lint the library a second time.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the preloaded library did not build");
    let library = directory.join(target).join("preload/librankscope_preload.so");
    println!("cargo::rustc-env=RANKSCOPE_BUILT_LIBRARY={}", library.display());
}
