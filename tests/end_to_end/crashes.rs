//! A process that a catchable signal ends loses nothing, dies as it would alone, and says where.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGABRT, SIGSEGV, SIGTERM};

use crate::harness::{RANKSCOPE, ROOT, Scratch};

fn with_program() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("harm/dying", "");
    scratch
}

fn line_of_the_fault() -> usize {
    let source = std::fs::read_to_string(format!("{ROOT}/tests/programs/harm/dying.c")).unwrap();
    1 + source.lines().position(|line| line.contains("/* FAULT */")).unwrap()
}

#[test]
fn each_way_to_die_keeps_the_samples_and_names_the_place() {
    let scratch = with_program();
    let fault = format!("SIGSEGV in strike (dying.c:{}), called from work", line_of_the_fault());
    let real_time = libc::SIGRTMIN() + 1;
    let ways = [
        ("fault", SIGSEGV, fault.as_str()),
        ("fault-in-thread", SIGSEGV, &fault),
        ("fault-raised-again", SIGSEGV, &fault),
        ("fault-handled-once", SIGSEGV, &fault),
        ("copy", SIGSEGV, ", called from strike (dying.c:"),
        ("overflow", SIGSEGV, "SIGSEGV in recurse (dying.c:"),
        ("abort", SIGABRT, "SIGABRT in strike (dying.c:"),
        ("abort-handled", SIGABRT, "SIGABRT in strike (dying.c:"),
        ("term", SIGTERM, "SIGTERM in strike (dying.c:"),
        ("real-time", real_time, " in strike (dying.c:"),
    ];
    for (way, signal, place) in ways {
        let ran = scratch.attempt(&format!("ulimit -c 0; exec {RANKSCOPE} run -o {way} -- ./dying {way}"));
        assert_eq!(ran.status.signal(), Some(signal), "{way}");
        let advice = scratch.table(&format!("{way} health")).one("problem", "killed").cells("advice");
        assert!(advice.contains(place), "{way}: {advice}");
        assert!(ran.err.contains("dying.c:"), "{}", ran.err);
        // The first checkpoint after the start would be due only after a second.
        assert!(scratch.table(&format!("{way} functions")).total_of("work") > 0.1, "{way}");
        assert_eq!(scratch.table(&format!("{way} processes")).lines("cut_short"), ["0"]);
    }
}

#[test]
fn the_core_dump_has_the_same_cause_and_stack_as_alone() {
    let scratch = with_program();
    if scratch.run("cat /proc/sys/kernel/core_pattern").out.contains(['|', '/']) {
        return crate::harness::skip("core dumps do not go to the working directory");
    }
    for way in ["fault", "abort"] {
        let examine = |tool: &str| {
            scratch.attempt(&format!("rm -rf core* p; ulimit -c unlimited; {tool} ./dying {way}"));
            let questions = "-ex 'p $_siginfo.si_code' -ex 'p $_siginfo.si_signo' -ex 'info symbol $pc' -ex 'frame function strike' -ex 'info line'";
            let answers = scratch.run(&format!("gdb -batch -nx {questions} dying core* 2> /dev/null")).out;
            // The rest holds addresses and process ids.
            let is_stable = |line: &&str| {
                line.starts_with('$') || line.contains(" in section ") || line.contains("terminated with")
            };
            answers.lines().filter(is_stable).map(String::from).collect::<Vec<_>>()
        };
        let alone = examine("");
        assert_eq!(alone.len(), 4, "{alone:?}");
        assert_eq!(examine("rankscope run -o p --"), alone);
    }
}

#[test]
fn workers_that_their_pool_terminates_keep_all_their_cpu_time() {
    let scratch = Scratch::new();
    let pool = "import multiprocessing, os
def work(n): return sum(i * i for i in range(n))
with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(work, [3000000] * 4, 1)
print(sum(os.times()[2:4]))";
    scratch.write("pool.py", pool);
    let by_kernel: f64 =
        scratch.run("rankscope run -o p -- /usr/bin/python3 pool.py").out.trim().parse().unwrap();
    let processes = scratch.table("p processes");
    assert_eq!(processes.lines("cut_short"), ["0"; 3]);
    let workers = processes.sum("cpu_s") - processes.one("rank", "0").number("cpu_s");
    // The kernel's figures are rounded down to 10 ms, and go on while a process is torn down.
    crate::harness::assert_near(workers, by_kernel, 0.05);
}
