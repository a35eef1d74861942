//! Programs that cannot load the collector, or that would mistake its names for MPI's, run as they do alone.

use crate::harness::{Scratch, is_root};

const HELLO: &str = "int puts(const char *); int main(void) { return puts(\"hello\") < 0; }";

#[track_caller]
fn runs_as_alone_however_it_is_started(scratch: &Scratch, problem: &str, cause: &str) {
    let ran = scratch.same_as_alone("", "", "./other");
    assert!(
        ran.status.success()
            && scratch.table("p health").one("problem", "not_preloaded").text("advice").contains(cause)
    );

    scratch.run("printf '#! ./other\\n' > script; chmod +x script");
    let spawn = "import os; os.waitpid(os.posix_spawnp('other', ['other'], os.environ), 0)";
    let starters =
        ["sh -c './other; ./script; true'", "env other", &format!("/usr/bin/python3 -c \"{spawn}\"")];
    for starter in starters {
        assert!(scratch.same_as_alone("PATH=$PATH:.", "", starter).status.success());
        assert!(scratch.table("p health").with("problem", problem).0[0].text("advice").contains(cause));
    }
}

#[test]
fn a_program_with_another_c_library_runs_unmeasured() {
    let scratch = Scratch::new();
    scratch.write("hello.c", HELLO);
    scratch.run("musl-gcc -o other hello.c");
    runs_as_alone_however_it_is_started(&scratch, "child_other_libc", "another C library");
}

#[test]
fn a_program_on_an_older_glibc_runs_unmeasured() {
    let scratch = Scratch::new();
    scratch.write("hello.c", HELLO);
    // A copy of this system's dynamic linker, which claims to be of an old release.
    scratch.run(
        "cc -o other hello.c; linker=$(ldd other | grep -o '/.*ld-linux[^ ]*')
         LC_ALL=C sed -E 's/release version 2\\.[0-9]{2}/release version 2.12/' $linker > old-linker
         chmod +x old-linker; cc -o other hello.c -Wl,--dynamic-linker=$PWD/old-linker",
    );
    runs_as_alone_however_it_is_started(&scratch, "child_older_glibc", "older glibc");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_runs_unmeasured() {
    let scratch = Scratch::new();
    scratch.write("exit.s", ".globl _start\n_start: mov $1, %eax\nxor %ebx, %ebx\nint $0x80\n");
    scratch.run(
        "as --32 -o exit.o exit.s && ld -m elf_i386 -pie -dynamic-linker /lib/ld-linux.so.2 -o other exit.o",
    );
    runs_as_alone_however_it_is_started(&scratch, "child_other_architecture", "another architecture");
}

#[test]
fn a_program_of_a_user_who_cannot_reach_the_profile_runs_unmeasured() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    scratch.run("chmod 700 .");
    let ran = scratch.same_as_alone("XDG_CACHE_HOME=$PWD/cache", "", "setpriv --reuid=65534 /bin/echo hello");
    assert_eq!(ran.out, "hello\n");
    scratch.table("p health").one("problem", "child_out_of_reach");
}

#[test]
fn weak_references_to_mpi_and_openmp_are_null_unless_those_are_linked() {
    let scratch = Scratch::new();
    scratch.compile("standins/load_locally", "");
    scratch.run("cc -shared -fPIC -o libstub.so $P/standins/stub_mpi.c");
    let with_mpi = "-Wl,--no-as-needed,-rpath,. ./libstub.so";
    for (flags, shown) in [
        ("", "MPI 0 0"),
        ("-Wl,-z,now,-z,relro", "MPI 0 0"),
        ("-pg -fno-omit-frame-pointer", "MPI 0 0"),
        (with_mpi, "MPI 1 1"),
    ] {
        scratch.compile("standins/weak_names", flags);
        assert_eq!(scratch.same_as_alone("", "", "./weak_names").out, format!("{shown}, OpenMP 0\n"));
    }
    scratch.run("cc -shared -fPIC -o weak.so $P/standins/weak_names.c");
    assert_eq!(scratch.same_as_alone("", "", "./load_locally ./weak.so").out, "MPI 0 0, OpenMP 0\n");
}
