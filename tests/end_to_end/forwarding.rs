//! `rankscope run` passes each signal on once, and the program's status whatever befalls it.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGCONT, SIGINT, SIGPWR, SIGTERM, SIGTSTP, SIGUSR1, SIGWINCH};

use crate::harness::{RANKSCOPE, Scratch};
use crate::mpis::{MPICH, OPEN_MPI};
use crate::view::Terminal;

/// `finish` goes through rankscope, which keeps signals in order, so a second copy would come before it.
const SHELL_FUNCTIONS: &str = r#"
    await() { until "$@"; do sleep 0.01; done; }
    started() {
        await test -s t.ready; read program run < t.ready
        # An orphan's parent is 1, and `kill -1` would signal every process on the machine.
        [ $run -gt 1 ] || { echo "rankscope has gone"; kill -KILL $program; exit 1; }
    }
    has_lines() { [ "$(wc -l < t.log)" -ge $1 ]; }
    is_stopped() { grep -q '^State:.T' /proc/$1/status; }
    is_going() { ! is_stopped $1; }
    witness() { pgrep -P $run -x '\(witness\)'; }
    finish() { kill -RTMAX $run; wait; }
"#;
/// With job control, the shell gives it a process group of its own.
const START: &str = "set -m; rankscope run -- ./tally t & set +m; started";

fn with_tally() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("harm/tally", "");
    scratch
}

#[track_caller]
fn shell(scratch: &Scratch, script: &str) -> String {
    scratch.run(&format!("{SHELL_FUNCTIONS}\n{script}")).out
}

/// The signals that `tally` got in the script, sorted.
#[track_caller]
fn tallied(scratch: &Scratch, script: &str) -> Vec<i32> {
    shell(scratch, &format!("rm -f t.*; {script}"));
    logged(scratch)
}

fn logged(scratch: &Scratch) -> Vec<i32> {
    let mut numbers: Vec<i32> = scratch.read("t.log").lines().map(|line| line.parse().unwrap()).collect();
    numbers.sort();
    numbers
}

#[test]
fn a_signal_to_rankscope_or_to_the_group_arrives_once() {
    let scratch = with_tally();
    let real_time = libc::SIGRTMIN();
    let signals = [SIGINT, SIGUSR1, SIGTERM, SIGCONT, SIGWINCH, SIGPWR, real_time, real_time, real_time];
    let numbers = itertools::join(signals, " ");
    for start in [
        START,
        "set -m; rankscope stat -- ./tally t & set +m; started",
        "set -m; rankscope run -- ./tally t leave & set +m; started",
    ] {
        for target in ["$run", "-$run"] {
            let script = format!("{start}; for n in {numbers}; do kill -$n {target}; done; finish");
            assert_eq!(tallied(&scratch, &script), signals, "{script}");
        }
    }
}

#[test]
fn a_signal_to_every_process_in_turn_arrives_once() {
    let scratch = with_tally();
    // rankscope is held meanwhile, so that it does not matter how long the shell takes.
    let signal_each = "kill -STOP $run; await is_stopped $run; kill -TERM $run $(witness) $program";
    let script = format!("{START}; {signal_each}; kill -CONT -$run; finish");
    assert_eq!(tallied(&scratch, &script), [SIGTERM, SIGCONT]);
}

#[test]
fn a_queued_signal_keeps_its_value() {
    let scratch = with_tally();
    shell(&scratch, &format!("{START}; env kill -s USR1 -q 42 $run; finish"));
    assert_eq!(scratch.read("t.log"), format!("{SIGUSR1}=42\n"));
}

#[test]
fn the_witness_answers_to_the_programs_words_but_not_to_rankscopes_name_and_holds_nothing() {
    let scratch = with_tally();
    let script = r#"
        [ "$(pgrep -g $run rankscope)" = $run ] || echo found by name
        [ "$(pgrep -g $run -f rankscope)" = $run ] || echo found by arguments
        [ "$(pgrep -g $run -c -f 'tally t')" = 3 ] || echo missed
        pgrep -P $program
        witness=$(witness)
        ls -l /proc/$witness/fd | grep -e pipe -e rks
        finish
        [ ! -e /proc/$witness ] || echo left behind"#;
    assert_eq!(shell(&scratch, &format!("{START}{script}")), "");
}

#[test]
fn signals_still_arrive_when_the_witness_is_stopped_or_killed() {
    let scratch = with_tally();
    for signal in ["STOP", "KILL"] {
        let script = format!("{START}; kill -{signal} $(witness); kill -TERM $run; finish");
        assert_eq!(tallied(&scratch, &script), [SIGTERM]);
    }
}

#[test]
fn a_signal_from_the_program_reaches_its_parent_once_even_as_it_exits() {
    let scratch = with_tally();
    // The subshell becomes `tally`, which is then rankscope's parent.
    for target in ["$PPID", "0"] {
        let program =
            format!("trap \"\" RTMIN; until [ -s t.ready ]; do sleep 0.01; done; kill -RTMIN {target}");
        let script = format!(
            "set -m; (rankscope run -- bash -c '{program}' 2> t.summary & exec ./tally t) & set +m
             await grep -qs Next: t.summary; kill -RTMAX $!; wait"
        );
        let mut got = tallied(&scratch, &script);
        got.retain(|&number| number != libc::SIGCHLD);
        assert_eq!(got, [libc::SIGRTMIN()], "{target}");
    }
}

#[test]
fn rankscope_stops_with_the_program_and_never_stays_stopped_without_it() {
    let scratch = with_tally();
    let script = "
        set -m; rankscope run -- sh -c 'echo $$ $PPID > t.ready; exec sleep 150' & set +m; started
        kill -STOP $program; await is_stopped $program; sleep 0.2; is_going $run || echo stopped unasked
        kill -CONT $program
        for whom in -$run $run $program; do
            kill -TSTP $run; await is_stopped $run; is_stopped $program || echo stopped alone
            kill -CONT $whom; await is_going $run; await is_going $program; sleep 0.2
        done
        kill $run; wait";
    assert_eq!(shell(&scratch, script), "");
    // A program that takes the signal goes on, and so must rankscope, to pass on the next.
    let script = format!("{START}; kill -TSTP -$run; await has_lines 1; sleep 0.2; finish");
    assert_eq!(tallied(&scratch, &script), [SIGTSTP]);
}

#[test]
fn a_terminals_keys_and_size_arrive_once_and_job_control_works() {
    let scratch = with_tally();
    let terminal = Terminal::open(&scratch, "HISTFILE= PS1=prompt: bash --norc");
    terminal.press("", "prompt:");
    // Under a low limit on processes there is no witness.
    for limit in ["", "prlimit --nproc=500:"] {
        scratch.run("rm -f t.*");
        terminal.press(&format!("'clear; {limit} rankscope run -- ./tally t' Enter"), "");
        shell(&scratch, "started");
        terminal.press("C-c", "");
        terminal.tmux(&format!("resize-window -x {}", 90 + limit.len()));
        shell(&scratch, "started; await has_lines 2; finish");
        terminal.press("", "Next:");
        assert_eq!(logged(&scratch), [SIGINT, SIGWINCH]);
    }
    // What is typed while the shell has the terminal does not reach a program as a line.
    scratch.run("rm t.ready");
    scratch.write("echoer", "echo $$ $PPID > t.ready; exec sed s/^/heard-/");
    terminal.press("'clear; rankscope run -- sh echoer' Enter", "");
    shell(&scratch, "started");
    terminal.press("one Enter", "heard-one");
    terminal.press("C-z", "Stopped");
    terminal.press("fg Enter", "");
    shell(&scratch, "started; await is_going $program");
    terminal.press("two Enter", "heard-two");
    terminal.press("C-d", "Next:");
}

#[test]
fn timeout_and_launchers_signal_the_program_once() {
    let scratch = with_tally();
    // SIGALRM tells `timeout` that the time is up.
    let script = "timeout --foreground 150 rankscope run -- ./tally t & started
                  kill -ALRM $!; await has_lines 1; finish";
    assert_eq!(tallied(&scratch, script), [SIGTERM]);
    for mpi in [OPEN_MPI, MPICH] {
        let launcher = mpi.launcher(1);
        for line in [
            format!("rankscope run -- {launcher} ./tally t"),
            format!("{launcher} rankscope run -- ./tally t"),
        ] {
            let script = format!(
                "{line} & started; kill -USR1 $!; await has_lines 1; sleep 0.3; kill -RTMAX $program; wait"
            );
            assert_eq!(tallied(&scratch, &script), [SIGUSR1], "{line}");
        }
    }
}

#[test]
fn with_no_thread_to_be_had_the_status_and_the_reports_are_the_same() {
    let scratch = Scratch::new();
    // The limit on processes does not bind root, but no thread can have a stack of 4 EiB.
    let no_threads = format!("RUST_MIN_STACK={}", 1u64 << 62);
    for command in ["run -o p", "stat"] {
        let ran = scratch.attempt(&format!("{no_threads} rankscope {command} -- sh -c 'exit 7'"));
        assert_eq!(ran.status.code(), Some(7));
        assert!(ran.err.contains("exit 7") && !ran.err.contains("no summary"), "{}", ran.err);
    }
    let report = scratch.run("rankscope report p").out;
    assert_eq!(scratch.run(&format!("{no_threads} rankscope report p")).out, report);
    // On a terminal, a thread shows the progress.
    let terminal = Terminal::open(&scratch, &format!("{no_threads} rankscope run -- false"));
    assert!(terminal.press("", "ended 1").contains("Next:"));
}

#[test]
fn a_fault_after_the_program_has_ended_costs_one_message_and_not_the_status() {
    let scratch = Scratch::new();
    scratch.run("mkfifo unread");
    let stat = |ending: &str| {
        let program = format!("echo $$ $PPID > t.ready; {ending}");
        let mut command = std::process::Command::new(RANKSCOPE);
        command.current_dir(scratch.path("")).env("XDG_CACHE_HOME", scratch.path("cache"));
        command.stderr(std::fs::File::create(scratch.path("said")).unwrap());
        // It waits for a reader of its table, long enough to be given the fault.
        command.args(["stat", "--csv", "unread", "--", "sh", "-c", &program]).spawn().unwrap()
    };
    for fault in ["ABRT", "BUS", "SEGV", "XCPU"] {
        for (ending, code, signal) in [("exit 7", Some(7), None), ("kill -USR1 $$", None, Some(SIGUSR1))] {
            let mut running = stat(ending);
            shell(&scratch, &format!("await test -s said; started; kill -USR2 $run; kill -{fault} $run"));
            let status = running.wait().unwrap();
            assert_eq!((status.code(), status.signal()), (code, signal));
            assert_eq!(scratch.read("said").matches("there is no summary").count(), 1);
        }
    }
}

#[test]
fn running_out_of_memory_for_the_summary_keeps_the_status() {
    let scratch = Scratch::new();
    // The program lowers rankscope's limit, and leaves more to read than fits in the heap's spare room.
    let program = "prlimit --pid $PPID --as=1; for i in $(seq 200); do /bin/true; done; exit 7";
    let ran = scratch.attempt(&format!("rankscope run -- sh -c '{program}'"));
    let message = "rankscope: there is no summary (out of memory); the exit status is the program's own\n";
    assert_eq!((ran.status.code(), ran.err.as_str()), (Some(7), message));
}
