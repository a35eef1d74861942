//! The tarball and the wheel, which `make test-dist` builds into the folder that `RANKSCOPE_TEST_DIST` names.

use rankscope_format::loading::Glibc;

use crate::harness::{ROOT, Scratch, is_root};
use crate::mpis::OPEN_MPI;

const ARCH: &str = std::env::consts::ARCH;

/// The command is then `unpacked/bin/rankscope`.
fn unpacked() -> Scratch {
    let scratch = Scratch::new();
    let dist = std::env::var("RANKSCOPE_TEST_DIST").unwrap();
    scratch.run(&format!(
        "cp {dist}/*{ARCH}* . && mkdir unpacked && tar -xf *.tar.gz -C unpacked --strip-components 1"
    ));
    scratch
}

#[test]
#[ignore = "make test-dist runs it"]
fn the_command_and_its_library_need_only_glibc_2_17() {
    let scratch = unpacked();
    scratch.run("XDG_CACHE_HOME=$PWD/cache unpacked/bin/rankscope run -- true");
    for file in ["unpacked/bin/rankscope", "cache/rankscope/*.so"] {
        let needs = scratch.run(&format!("readelf --version-info {file} | grep Name:")).out;
        assert!(
            needs.contains("GLIBC_2.")
                && Glibc::needed_by(needs.replace(' ', "\0").as_bytes()) <= Glibc::needed_by(b"GLIBC_2.17\0"),
            "{needs}"
        );
    }
}

#[test]
#[ignore = "make test-dist runs it"]
fn an_ordinary_user_installs_each_and_profiles_lammps() {
    if !is_root() {
        return;
    }
    let scratch = unpacked();
    let user = scratch.as_ordinary_user() + " HOME=$PWD";
    scratch
        .run(&format!("{user} sh -c '/usr/bin/python3 -m venv env && env/bin/pip install --no-index *.whl'"));
    for prefix in ["unpacked", "env"] {
        let job = format!("{} lmp -in $MELT -log none", OPEN_MPI.launcher(2));
        scratch.run(&format!("rm -rf p; {user} {prefix}/bin/rankscope run -o p -- {job}"));
        assert_eq!(scratch.table("p matrix").lines("source bytes"), ["0 30074996", "1 30072412"]);
        assert!(scratch.table("p functions").total_of("LAMMPS_NS::PairLJCut::compute") > 0.0);
        assert!(scratch.path(prefix).join("share/man/man1/rankscope-run.1").exists());
    }
}

#[test]
#[ignore = "make test-dist runs it"]
fn on_glibc_2_17_a_program_is_profiled_and_its_exception_passes_through_a_wrapper() {
    let scratch = unpacked();
    let sysroot = format!("{ROOT}/target/sysroot/{ARCH}/{ARCH}-conda-linux-gnu/sysroot");
    let runtime = format!("{ROOT}/target/sysroot/runtime/lib");
    let loader = format!("{sysroot}/lib64/ld-2.17.so");
    let libraries = format!("{sysroot}/lib64:{runtime}:$PWD");
    let link =
        format!("{ROOT}/target/sysroot/{ARCH}/linker -L{runtime} -Wl,--disable-new-dtags,-rpath,{libraries}");
    scratch.run(
        "g++ -O2 -g -fPIC -c $P/mpi/thrown.cpp -o app.o && g++ -fPIC -DLIBRARY -c $P/mpi/thrown.cpp -o mpi.o",
    );
    scratch.run(&format!("{link} -shared mpi.o -l:libstdc++.so.6 -o libmpi.so"));
    scratch.run(&format!(
        "{link} app.o -L. -lmpi -l:libstdc++.so.6 -pthread -Wl,--dynamic-linker,{loader} -o app"
    ));

    let old = format!("{loader} --library-path {libraries} unpacked/bin/rankscope");
    assert_eq!(scratch.run(&format!("{old} run -o p -- ./app")).out, "caught\n");
    let report = scratch.run(&format!("{old} report p functions mpi --top 0")).out;
    assert!(report.contains("libc-2.17") || report.contains("libc.so.6"), "{report}");
    assert_eq!(scratch.table("p mpi").one("routine", "MPI_Barrier").text("calls"), "1");
    for thread in 0..2 {
        assert!(scratch.table(&format!("p functions --threads {thread}")).total_of("work") > 0.15);
    }
}
