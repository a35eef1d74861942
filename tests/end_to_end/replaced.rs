//! A binary that is rebuilt or deleted during the run is never misread.

use crate::harness::{Scratch, is_root};

const BUILD_IDS: [&str; 2] = ["-Wl,--build-id", "-Wl,--build-id=none"];

/// `old` and `new` are programs, and `old.so` and `new.so` libraries, which differ only in one function's name.
fn build(scratch: &Scratch, build_id: &str) {
    for name in ["old", "new"] {
        let compile = format!("cc -O2 -g {build_id} -DNAME=in_{name} $P/stacks/replaced.c");
        scratch.run(&format!("{compile} -o {name} && {compile} -shared -fPIC -Wl,-Bsymbolic -o {name}.so"));
    }
}

/// Which of the two functions have samples.
#[track_caller]
fn functions_seen(scratch: &Scratch, prefix: &str, steps: &str) -> Vec<String> {
    scratch.run(&format!("rm -rf p program library.so; cp old program; cp old.so library.so; {prefix} rankscope run -o p -- ./program {steps}"));
    assert_eq!(scratch.run("ls p | grep -v '^host-'").out, "claim\n", "no copy of a binary stays");
    scratch
        .table("p functions")
        .lines("function")
        .into_iter()
        .filter(|name| name.starts_with("in_"))
        .collect()
}

#[test]
fn a_program_keeps_its_names_when_it_is_rebuilt_moved_or_deleted() {
    let scratch = Scratch::new();
    for build_id in BUILD_IDS {
        build(&scratch, build_id);
        for change in ["rm program; cp new program", "mv program moved; cp new program", "rm program"] {
            for steps in [format!("'{change}' work"), format!("work '{change}'")] {
                assert_eq!(functions_seen(&scratch, "", &steps), ["in_old"], "{build_id}: {steps}");
            }
        }
    }
}

#[test]
fn a_library_keeps_its_exported_names_when_it_is_rebuilt() {
    let scratch = Scratch::new();
    // Root may open the old file, and others have only what is loaded of it.
    let users = [Some(String::new()), is_root().then(|| scratch.as_ordinary_user())];
    for build_id in BUILD_IDS {
        build(&scratch, build_id);
        for user in users.iter().flatten() {
            let steps = "open 'rm -f library.so; cp new.so library.so' call";
            assert_eq!(functions_seen(&scratch, user, steps), ["in_old"], "{build_id} {user}");
        }
    }
}

#[test]
fn a_library_that_is_loaded_again_after_a_rebuild_is_not_taken_for_the_first() {
    let scratch = Scratch::new();
    for build_id in BUILD_IDS {
        build(&scratch, build_id);
        let seen = functions_seen(&scratch, "", "open call close 'cp new.so library.so' open call");
        assert_eq!(seen, ["in_new"], "{build_id}");
        let time = scratch.table("p functions").total_of("in_new");
        assert!((0.1..0.3).contains(&time), "{time} s is the second call's alone");
        assert!(scratch.table("p health").one("problem", "no_symbols").text("advice").contains("rebuilt"));
    }
}
