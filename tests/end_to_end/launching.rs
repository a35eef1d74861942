//! `rankscope run`: its two forms, its profile directory, and leaving the program alone.

use std::os::unix::process::ExitStatusExt;

use crate::harness::Scratch;
use crate::mpis::{self, MPICH, OPEN_MPI};

const RING: [&str; 2] = ["0 0 1 21 2097151", "0 1 0 21 2097151"];
const MATRIX: &str = "job source destination messages bytes";

#[test]
fn one_binary_profiles_every_mpi_in_both_forms() {
    for mpi in mpis::all() {
        let scratch = Scratch::new();
        mpi.build(&scratch, "$SAMPLES/ring.c", "");
        let launcher = mpi.launcher(2);
        let forms = [
            (format!("rankscope run -o whole -- {launcher} ./program"), "whole"),
            (format!("{launcher} rankscope run -o 'per rank' -- ./program"), "'per rank'"),
            (format!("{launcher} rankscope run -- ./program"), "program.*.rankscope"),
        ];
        for (line, profile) in forms {
            let ran = scratch.run(&line);
            assert_eq!(ran.out, "passed 21 messages round a ring of 2\n");
            assert_eq!(ran.err.matches("Next: ").count(), 1, "{}", ran.err);
            assert_eq!(scratch.table(&format!("{profile} matrix")).lines(MATRIX), RING);
            assert_eq!(
                scratch.table(&format!("{profile} ranks")).lines("state last_mpi_call"),
                ["finished MPI_Finalize"; 2]
            );
        }
        // The names were stored with the profile.
        scratch.run("rm program");
        assert_eq!(scratch.table("'per rank' mpi-sites").one("routine", "MPI_Send").text("function"), "main");
    }
}

#[test]
fn a_second_launch_never_joins_an_earlier_profile() {
    for mpi in [OPEN_MPI, MPICH] {
        let scratch = Scratch::new();
        mpi.build(&scratch, "$SAMPLES/ring.c", "");
        let line = format!("{} rankscope run -o p -- ./program", mpi.launcher(2));
        let before = scratch.run(&format!("{line} >/dev/null && cksum p/*")).out;
        let again = scratch.attempt(&line);
        assert!(
            !again.status.success() && again.err.contains("holds another run's profile"),
            "{}",
            again.err
        );
        scratch.refused("rankscope run -o p -- echo ran", "holds another run's profile");
        assert_eq!(scratch.run("cksum p/*").out, before);
    }
}

#[test]
fn two_jobs_in_one_run_keep_their_own_ranks() {
    for mpi in [OPEN_MPI, MPICH] {
        let scratch = Scratch::new();
        mpi.build(&scratch, "$SAMPLES/ring.c", "");
        scratch.run(&format!("rankscope run -o p -- sh -c '{0} ./program; {0} ./program'", mpi.launcher(2)));
        assert_eq!(scratch.table("p matrix --job 0").lines(MATRIX), RING);
        assert_eq!(scratch.table("p ranks").lines("job rank"), ["0 0", "0 1", "1 0", "1 1"]);
    }
}

#[test]
fn runs_at_once_get_a_profile_each_and_only_one_gets_a_named_directory() {
    let scratch = Scratch::new();
    scratch.run("for i in 1 2 3 4 5 6; do rankscope run -- sleep 0.0$i & done; wait");
    let commands = (1..=6)
        .flat_map(|number| scratch.table(&format!("sleep.{number}.rankscope processes")).lines("command"));
    let mut commands: Vec<String> = commands.collect();
    commands.sort();
    assert_eq!(commands, (1..=6).map(|number| format!("sleep 0.0{number}")).collect::<Vec<_>>());
    assert_eq!(
        scratch.run("for i in 1 2 3 4 5 6; do rankscope run -o same -- echo ran & done; wait").out,
        "ran\n"
    );
}

#[test]
fn each_mistake_gets_one_message_and_does_no_damage() {
    let scratch = Scratch::new();
    scratch.run("mkdir used && echo data > used/file && echo '#!/no/such/shell' > script && chmod +x script");
    assert_eq!(
        scratch.refused("rankscope run -o new -- no-such-command", "command not found").status.code(),
        Some(127)
    );
    assert_eq!(scratch.refused("rankscope run -- used/file", "Permission denied").status.code(), Some(126));
    scratch.refused("rankscope run -o new -- ./script", "its interpreter was not found");
    scratch.refused("rankscope run -o used -- echo ran", "used is not empty");
    scratch.refused("rankscope run -o script -- echo ran", "script is a file");
    scratch.refused("rankscope run -e cycels -- echo ran", "the nearest is \"cycles\"");
    for command in ["report", "view", "export --format send-bytes"] {
        scratch.refused(&format!("rankscope {command} used"), "used is not a rankscope profile");
        scratch.refused(&format!("rankscope {command} absent"), "cannot read absent");
        scratch.refused(&format!("rankscope {command}"), "there is no profile in this directory");
    }
    assert_eq!(scratch.run("find . | sort; cat used/file").out, ".\n./script\n./used\n./used/file\ndata\n");
    scratch.run("rankscope run -o p -- true");
    scratch.refused("rankscope export p rnaks", "the nearest is \"ranks\"");
    scratch.refused("rankscope report p --ranks 5", "there is no rank 5");
    scratch.refused("rankscope export p ranks -o p/*.rks", "is part of a profile");
    scratch.refused("rankscope view p", "needs a terminal");
}

#[test]
fn status_signal_input_and_output_pass_through() {
    let scratch = Scratch::new();
    let ran = scratch.attempt("printf 'a\\0b' | rankscope run -- sh -c 'cat; echo own >&2; exit 42'");
    assert_eq!((ran.status.code(), ran.out.as_str()), (Some(42), "a\0b"));
    assert!(ran.err.starts_with("own\n"));
    for signal in [libc::SIGSEGV, libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE] {
        let mut command = std::process::Command::new(crate::harness::RANKSCOPE);
        command.current_dir(scratch.path("")).args([
            "run",
            "--",
            "sh",
            "-c",
            &format!("ulimit -c 0; kill -{signal} $$"),
        ]);
        assert_eq!(command.output().unwrap().status.signal(), Some(signal));
    }
}

#[test]
fn a_signal_to_rankscope_reaches_the_program() {
    let scratch = Scratch::new();
    scratch.write("program", "trap 'echo caught; exit 7' USR1; touch ready; while :; do sleep 0.05; done");
    let ran = scratch.attempt(
        "rankscope run -- sh program & until [ -e ready ]; do sleep 0.05; done; kill -USR1 $!; wait $!",
    );
    assert_eq!((ran.status.code(), ran.out.as_str()), (Some(7), "caught\n"));
}

#[test]
fn the_program_inherits_what_it_would_have_alone() {
    let scratch = Scratch::new();
    scratch.compile("harm/inherited", "");
    for setting in [
        "env",
        "taskset -c 0 env --ignore-signal=PIPE,CHLD,HUP,URG --block-signal=USR1,URG",
        "ulimit -Sn 100; exec 7</dev/null <&-; env",
    ] {
        let alone = scratch.run(&format!("{setting} ./inherited")).out;
        assert_eq!(scratch.run(&format!("{setting} rankscope run --rate 1000 -- ./inherited")).out, alone);
    }
}

#[test]
fn a_home_or_library_with_spaces_in_its_path_works() {
    let scratch = Scratch::new();
    scratch.run("XDG_CACHE_HOME=$PWD/cache rankscope run -- true && mkdir 'my lib' && cp cache/rankscope/*.so 'my lib/own.so'");
    for (number, setting) in ["HOME=\"$PWD/my home\"", "RANKSCOPE_LIBRARY='my lib/own.so'"].iter().enumerate()
    {
        scratch.run(&format!(
            "env -u XDG_CACHE_HOME TMPDIR=$PWD {setting} rankscope run -o 'p {number}' -- true"
        ));
        assert_eq!(scratch.table(&format!("'p {number}' ranks")).lines("state"), ["finished"]);
    }
}

#[test]
fn a_run_whose_directory_was_removed_writes_nothing_into_a_later_one() {
    let scratch = Scratch::new();
    scratch.compile("harm/threaded", "");
    scratch.write("first", "touch started; until [ -e replaced ]; do sleep 0.01; done; ./threaded; exit 3");
    let ran = scratch.attempt(
        "rankscope run -o p -- sh first & until [ -e started ]; do sleep 0.01; done
         mv p removed; rm -r removed; rankscope run -o p -- true 2> /dev/null
         cksum p/* > before; touch replaced; wait $!",
    );
    assert_eq!(ran.status.code(), Some(3));
    assert_eq!(ran.err, "rankscope: p was removed during the run, so there is no profile\n");
    assert_eq!(scratch.run("cksum p/*").out, scratch.read("before"));
}
