//! Programs that do what a sampler fears. Each must behave as it does alone, and still be measured.

use crate::harness::{Scratch, assert_near, rounds};
use crate::stacks::SAMPLING_ERROR;

/// The timer, and the perf event that high rates use.
const RATES: [u32; 2] = [100, 1000];

fn each_takes_a_fifth_of_a_second(program: &str, functions: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(&format!("harm/{program}"), "-Wl,-z,now");
    for options in RATES.map(|rate| format!("--rate {rate}")).into_iter().chain(["--heap".into()]) {
        scratch.run(&format!("rm -rf p; rankscope run -o p {options} -- ./{program}"));
        let table = scratch.table("p functions");
        for function in functions {
            assert_near(table.total_of(function), 0.2, SAMPLING_ERROR);
        }
    }
    scratch
}

#[test]
fn a_program_may_use_sigprof_block_everything_and_have_small_stacks() {
    each_takes_a_fifth_of_a_second("signals", &["with_own_profiler", "all_blocked", "on_small_stack"]);
}

#[test]
fn generated_code_coroutines_and_garbage_end_only_their_own_stacks() {
    let scratch =
        each_takes_a_fifth_of_a_second("strange_stacks", &["(generated code)", "in_coroutine", "on_garbage"]);
    assert!(scratch.table("p health").one("problem", "cut_stacks").number("count") > 20.0);
}

#[test]
fn forks_and_execs_neither_lose_time_nor_count_it_twice() {
    let functions = ["before_fork", "forked", "vforked", "spawned", "by_system", "before_exec", "after_exec"];
    let scratch = each_takes_a_fifth_of_a_second("family", &functions);
    let processes = scratch.table("p processes");
    assert_near(processes.sum("cpu_s"), 1.4, 0.1);
    assert_eq!(processes.with("exit_status", "3").0.len(), 1);
}

#[test]
fn nothing_lands_in_the_files_of_a_program_that_reuses_every_descriptor() {
    let scratch = Scratch::new();
    scratch.compile("harm/descriptors", "");
    scratch.run("ulimit -Sn 256; ulimit -Hn 1024; rankscope run -o p -e cpu-clock -- ./descriptors");
    assert_eq!(scratch.read("own"), "untouched");
    assert_near(scratch.table("p functions").total_of("afterwards"), 1.2, SAMPLING_ERROR);
}

/// `RANKSCOPE_TEST_STRESS_RUNS` asks for more runs.
#[test]
fn threads_that_allocate_load_throw_and_fork_survive_the_highest_rate() {
    let scratch = Scratch::new();
    scratch.run("cc -O2 -shared -fPIC -DNAME=spin -o plugin.so $P/stacks/plugin.c && c++ -O2 -pthread -o stress $P/harm/stress.cpp");
    for heap in ["", "--heap"].into_iter().cycle().take(rounds("RANKSCOPE_TEST_STRESS_RUNS", 6) as usize) {
        let ran = scratch.run(&format!("rm -rf p; rankscope run -o p --rate 10000 {heap} -- ./stress"));
        assert_eq!(ran.out, "survived\n");
        assert!(scratch.table("p health").with("problem", "collector_fault").0.is_empty());
        assert_eq!(scratch.table("p processes").0.len(), 1 + 5 * 6 * 4);
    }
}

/// `RANKSCOPE_TEST_PROCESSES` asks for more processes.
#[test]
fn no_child_hangs_whenever_it_is_forked_and_however_it_ends() {
    let scratch = Scratch::new();
    scratch.run("cc -O2 -shared -fPIC -DNAME=spin -o plugin.so $P/stacks/plugin.c");
    scratch.compile("harm/chaos", "-fopenmp");
    let processes = rounds("RANKSCOPE_TEST_PROCESSES", 600);
    for (seed, options) in [(1, ""), (2, "--rate 10000 -e cpu-clock"), (3, "--heap")] {
        let run = format!("rankscope run -o p {options} -- ./chaos {seed} {processes}");
        let ran = scratch.run(&format!("rm -rf p; ulimit -c 0; OMP_WAIT_POLICY=passive {run}"));
        assert_eq!(ran.out, "all ended\n");
        let problems = scratch.table("p health").lines("problem");
        for problem in ["collector_fault", "damaged_file", "lost_chunks", "incomplete"] {
            assert!(!problems.iter().any(|found| found == problem), "{problem}");
        }
    }
}

#[test]
fn the_programs_signals_and_cancellations_work_as_they_do_alone() {
    let scratch = Scratch::new();
    scratch.compile("harm/own_signals", "");
    for (setting, rate) in [("", 100), ("prlimit --sigpending=1024", 10_000)] {
        assert!(scratch.same_as_alone(setting, &format!("--rate {rate}"), "./own_signals").status.success());
        assert!(scratch.table("p functions").total_of("after_cancelling") > 0.1);
    }
}

#[test]
fn a_program_that_takes_the_samplers_signal_gets_it() {
    let scratch = Scratch::new();
    scratch.compile("harm/own_signals", "");
    for rate in RATES {
        assert!(scratch.same_as_alone("", &format!("--rate {rate}"), "./own_signals reset").status.success());
        scratch.table("p health").one("problem", "signal_taken");
    }
}

#[test]
fn go_preempts_its_goroutines_with_and_without_c_code() {
    let scratch = Scratch::new();
    for build in ["CGO_ENABLED=1 go build", "CGO_ENABLED=0 go build -buildmode=pie"] {
        scratch.run(&format!("GOCACHE=$PWD/go {build} -o preempted $P/harm/preempted.go"));
        assert_eq!(scratch.same_as_alone("", "--rate 1000", "./preempted").out, "done\n");
        assert_eq!(scratch.table("p ranks").lines("state"), ["finished"]);
    }
}

#[test]
fn a_process_with_one_thread_gains_no_thread_and_no_descriptor() {
    let scratch = Scratch::new();
    scratch.compile("harm/threads_seen", "");
    // Hardware counters do take descriptors.
    let ran = scratch.same_as_alone("", "-e task-clock", "./threads_seen");
    assert_eq!(ran.out.matches("1 threads").count(), 2);
}

#[test]
fn the_library_needs_nothing_but_glibc_and_never_calls_its_malloc() {
    let scratch = Scratch::new();
    let library = env!("RANKSCOPE_BUILT_LIBRARY");
    let needed = scratch.run(&format!("readelf --dynamic {library} | grep NEEDED")).out;
    assert!(needed.lines().all(|line| line.contains("[libc.so") || line.contains("[ld-linux")), "{needed}");
    let imports = scratch.run(&format!("nm --dynamic --undefined-only --just-symbols {library}")).out;
    let names: Vec<&str> = imports.lines().filter_map(|symbol| symbol.split('@').next()).collect();
    assert!(names.contains(&"getauxval"), "{names:?}");
    for forbidden in ["malloc", "calloc", "realloc", "posix_memalign", "memcpy", "memset", "strlen"] {
        assert!(!names.contains(&forbidden), "{forbidden}");
    }
}
