//! `rankscope view`, in a real terminal.

use std::time::{Duration, Instant};

use crate::harness::Scratch;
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
    terminal.press("3", "▾ main");
    terminal.press("q", "ended 0");
    terminal.assert_restored();
}
