//! Programs that do what a sampler fears. Each must behave as it does alone, and still be measured.

use crate::harness::{Scratch, assert_near};
use crate::stacks::SAMPLING_ERROR;

/// The timer, and the perf event that high rates use.
const RATES: [u32; 2] = [100, 1000];

fn each_takes_a_fifth_of_a_second(program: &str, functions: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(&format!("harm/{program}"), "-Wl,-z,now");
    for rate in RATES {
        let measure = || {
            scratch.run(&format!("rm -rf p; rankscope run -o p --rate {rate} -- ./{program}"));
            let table = scratch.table("p functions");
            functions.iter().map(|function| table.total_of(function)).collect::<Vec<_>>()
        };
        // A thread that shares its core can miss the kernel's ticks for a while. Any other failure is final.
        let is_near = |times: &Vec<f64>| times.iter().all(|time| (time - 0.2).abs() <= SAMPLING_ERROR);
        let times = Some(measure()).filter(is_near).unwrap_or_else(measure);
        times.into_iter().for_each(|time| assert_near(time, 0.2, SAMPLING_ERROR));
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
    for _ in 0..std::env::var("RANKSCOPE_TEST_STRESS_RUNS").map_or(5, |runs| runs.parse().unwrap()) {
        assert_eq!(scratch.run("rm -rf p; rankscope run -o p --rate 10000 -- ./stress").out, "survived\n");
        assert!(scratch.table("p health").with("problem", "collector_fault").0.is_empty());
        assert_eq!(scratch.table("p processes").0.len(), 1 + 5 * 6 * 4);
    }
}
