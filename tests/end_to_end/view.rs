//! `rankscope view`, in a real terminal.

use std::time::{Duration, Instant};

use rankscope_analyzer::{Profile, Scope};

use crate::harness::{Scratch, Table};
use crate::mpis::OPEN_MPI;

/// A tmux server of the test's own.
pub struct Terminal<'a>(&'a Scratch);

impl Terminal<'_> {
    pub fn open<'a>(scratch: &'a Scratch, command: &str) -> Terminal<'a> {
        let terminal = Terminal(scratch);
        terminal.tmux(&format!("new-session -d -x 80 -y 24 'stty -g > before; {command}; echo \"ended $?\"; stty -g > after; cat'"));
        terminal
    }

    pub fn tmux(&self, arguments: &str) -> String {
        self.0.run(&format!("tmux -u -f /dev/null -S socket {arguments}")).out
    }

    /// Presses the keys, and returns the screen once it shows the text.
    #[track_caller]
    pub fn press(&self, keys: &str, awaited: &str) -> String {
        self.tmux(&format!("send-keys {keys}"));
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            let screen = self.tmux("capture-pane -p");
            if screen.contains(awaited) {
                return screen;
            }
            assert!(Instant::now() < deadline, "\"{awaited}\" never showed:\n{screen}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        assert_eq!(self.tmux("display -p '#{alternate_on} #{cursor_flag} #{mouse_any_flag}'"), "0 1 0\n");
        self.0.run("until [ -s after ]; do sleep 0.05; done; cmp before after");
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.attempt("tmux -S socket kill-server");
    }
}

#[test]
fn the_browser_shows_lammps_and_gives_the_terminal_back() {
    let scratch = Scratch::new();
    scratch.run(&format!("rankscope run -o melt -- {} lmp -in $MELT", OPEN_MPI.launcher(2)));
    let terminal = Terminal::open(&scratch, "rankscope view melt");
    assert!(terminal.press("", "PairLJCut::compute").contains("2 ranks on 1 host"));
    terminal.press("2", "rank▲");
    let screen = terminal.press("r", "rank▼");
    let order: Vec<_> = screen
        .lines()
        .filter(|line| line.contains("finished"))
        .map(|line| line.split_whitespace().next().unwrap())
        .collect();
    assert_eq!(order, ["1", "0"]);
    scratch.write("ranks.csv", "mine");
    terminal.press("e", "Wrote ranks-2.csv");
    assert_eq!(scratch.read("ranks.csv"), "mine");
    assert_eq!(Table::parse(&scratch.read("ranks-2.csv")).lines("rank state"), ["0 finished", "1 finished"]);
    terminal.press("3", "▾ main");
    for (width, height) in [(1, 1), (200, 60), (20, 5), (80, 24)] {
        terminal.tmux(&format!("resize-window -x {width} -y {height}"));
    }
    terminal.press("'*'", "PairLJCut::compute");
    terminal.press("q", "ended 0");
    terminal.assert_restored();
}

#[test]
fn the_terminal_comes_back_after_ctrl_c_and_sigterm_and_an_idle_browser_sleeps() {
    for (ending, status) in [("tmux -S socket send-keys C-c", "ended 0"), ("kill $(cat pid)", "ended 143")] {
        let scratch = Scratch::new();
        scratch.run("rankscope run -o p -- true");
        scratch.refused("rankscope view p", "rankscope report");
        scratch.write("start", "echo $$ > pid; exec rankscope view p");
        let terminal = Terminal::open(&scratch, "sh start");
        terminal.press("2", "finished");
        // Its threads may still be on their way to sleep, but once there they must stay.
        scratch
            .run("while grep -q '^State:.R' /proc/$(cat pid)/task/*/status; do sleep 0.05; done; sleep 0.5");
        let switches = "cat /proc/$(cat pid)/task/*/status | grep ctxt";
        assert_eq!(scratch.run(switches).out, scratch.run(&format!("sleep 1; {switches}")).out);
        scratch.run(ending);
        terminal.press("", status);
        terminal.assert_restored();
    }
}

/// The test runs itself in the terminal, as a browser with a fault.
#[test]
fn the_terminal_comes_back_after_a_panic() {
    struct Faulty;
    impl rankscope_tui::Source for Faulty {
        fn read_again(&self, _: Option<rankscope_analyzer::model::series::Stretch>) -> Option<Vec<Profile>> {
            None
        }

        fn scope<'a>(&self, _: &'a Profile) -> std::io::Result<Scope<'a>> {
            panic!("a planted fault")
        }
    }
    if std::env::var_os("AS_BROWSER").is_some() {
        return rankscope_tui::browse(vec![Profile::default()], Faulty).unwrap();
    }
    let scratch = Scratch::new();
    let tests = std::env::current_exe().unwrap();
    let terminal = Terminal::open(
        &scratch,
        &format!("RUST_BACKTRACE=0 AS_BROWSER=1 \"{}\" --nocapture after_a_panic", tests.display()),
    );
    assert!(terminal.press("", "ended 101").contains("a planted fault"));
    terminal.assert_restored();
}

#[test]
fn a_job_is_watched_into_its_deadlock_and_the_guilty_rank_is_named() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/mpi/deadlock.c", "");
    let launch = format!("rankscope run -o p -- {} ./program", OPEN_MPI.launcher(4));
    let job = Terminal::open(
        &scratch,
        &format!(
            "{launch} > job.log 2>&1 & echo $! > pid; until rankscope export p ranks | grep -q ^0,3,.*running; do sleep 0.2; done; rankscope view p"
        ),
    );
    assert!(!job.press("", "4 ranks").contains("MPI_Barrier"));
    scratch.write("go", "");
    let screen = job.press("", "← odd").split_whitespace().collect::<Vec<_>>().join(" ");
    let report = scratch.run("rankscope report p").out.split_whitespace().collect::<Vec<_>>().join(" ");
    scratch.run(
        "kill $(cat pid); while kill -0 $(cat pid) && ! grep -q Z /proc/$(cat pid)/stat; do sleep 0.1; done",
    );
    for text in [screen, report] {
        assert!(
            text.contains("in MPI_Barrier at deadlock.c:10")
                && text.contains("ank 2 in MPI_Recv from 0 at deadlock.c:9"),
            "{text}"
        );
    }
}
