//! A program that fits its limits alone fits them profiled, and one that confines itself comes to no harm.

use crate::harness::{Scratch, is_root, rounds};

/// Of the 0.2 s that the programs spend in each function, samples find at least this much on the busiest machine.
const MOST_OF_IT: f64 = 0.1;

fn with_program(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(&format!("harm/{name}"), "");
    scratch
}

#[track_caller]
fn fits_and_is_measured(scratch: &Scratch, setting: &str, options: &str, limit: &str) {
    let ran = scratch.same_as_alone(setting, options, &format!("./limited {limit}"));
    assert!(ran.out.ends_with("fitted\n"), "{}", ran.err);
    assert!(scratch.table("p functions").total_of("at_the_limit") > MOST_OF_IT);
    assert_eq!(scratch.table("p ranks").one("rank", "0").text("state"), "finished");
}

#[test]
fn hundreds_of_small_threads_leave_the_address_space_to_the_program() {
    let scratch = with_program("limited");
    fits_and_is_measured(&scratch, "prlimit --as=1000000000", "", "address-space");
    scratch.table("p health").one("problem", "no_room_to_sample");
}

#[test]
fn a_program_may_take_all_its_memory() {
    let scratch = with_program("limited");
    assert_eq!(scratch.same_as_alone("prlimit --as=1000000000", "", "./limited all-memory").out, "fitted\n");
}

#[test]
fn a_program_gets_every_descriptor_that_its_limit_allows() {
    let scratch = with_program("limited");
    for limits in ["256:256", "256:4096"] {
        fits_and_is_measured(&scratch, &format!("prlimit --nofile={limits}"), "-e cpu-clock", "descriptors");
    }
}

/// `RANKSCOPE_TEST_PROCESSES` asks for more rounds.
#[test]
fn a_limit_that_the_program_sets_is_never_seen_to_change() {
    let scratch = with_program("limited");
    let command = format!("./limited own-limit {}", rounds("RANKSCOPE_TEST_PROCESSES", 600));
    assert_eq!(
        scratch.same_as_alone("prlimit --nofile=256:4096", "-e cpu-clock --rate 5000", &command).out,
        "fitted\n"
    );
    assert!(scratch.table("p health").with("problem", "thread_not_counted").0.is_empty());
}

#[test]
fn an_ordinary_user_keeps_their_processes_and_their_locked_memory() {
    if !is_root() {
        return;
    }
    let scratch = with_program("limited");
    let user = scratch.as_ordinary_user();
    // The program, its 50 children, and rankscope itself.
    fits_and_is_measured(&scratch, &format!("{user} prlimit --nproc=52"), "", "processes");
    fits_and_is_measured(&scratch, &format!("{user} prlimit --memlock=8388608"), "", "locked");
    let ran = scratch.same_as_alone(&format!("{user} prlimit --nproc=2"), "", "sh -c 'exit 7'");
    assert_eq!(ran.status.code(), Some(7));
}

#[test]
fn measuring_ends_where_a_seccomp_filter_would_punish_it() {
    let scratch = with_program("confined");
    for filter in ["strict", "allow-list", "no-timers"] {
        let ran = scratch.same_as_alone("", "--rate 1000", &format!("./confined {filter}"));
        assert!(ran.status.success() && ran.err.contains("seccomp filter"), "{filter}: {}", ran.err);
        assert!(scratch.table("p functions").total_of("before") > MOST_OF_IT);
    }
}

#[track_caller]
fn is_measured_throughout(way: &str) {
    let scratch = with_program("confined");
    scratch.run("mkdir empty");
    assert_eq!(scratch.same_as_alone("", "", &format!("./confined {way}")).out, "done\n");
    let functions = scratch.table("p functions");
    for function in ["before", "after", "in_child"] {
        assert!(functions.total_of(function) > MOST_OF_IT, "{function} with {way}");
    }
    assert_eq!(scratch.table("p ranks").lines("state"), ["finished"; 2]);
}

#[test]
fn measuring_goes_on_under_a_filter_that_allows_it() {
    is_measured_throughout("no-ptrace");
}

#[test]
fn measuring_goes_on_after_a_change_of_user_or_of_root_directory() {
    if is_root() {
        is_measured_throughout("user");
        is_measured_throughout("root-directory");
    }
}
