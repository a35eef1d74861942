//! From a key press to the next frame of the browser, beside the 16 ms that a frame lasts.

use rankscope_analyzer::{Options, Scope, load};
use rankscope_tui::App;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode};

use crate::harness::Scratch;
use crate::measure::{seconds, show, show_ratio};

/// Moves, sorts, zooms and opens. `\n` is Enter and `\x1b` Escape.
const KEYS: &str = "jjlrlhGg*+++lj--0vjvjvj\nj\x1bv";

pub fn compare() {
    let scratch = Scratch::new();
    crate::scale::large_profiles(&scratch);
    crate::made_trace::generate(10_000_000, 8, &scratch.path("trace"));
    for (what, name) in [("65,536 ranks", "q"), ("10 million calls", "trace")] {
        let profile = load::open_any(&[scratch.path(name)], &Default::default()).unwrap();
        let scopes = [Scope::new(&profile, Options::default()).unwrap()];
        let mut terminal = Terminal::new(TestBackend::new(200, 60)).unwrap();
        let mut slowest = (0.0, String::new());
        let mut longest_wait = 0.0f64;
        for screen in '1'..='9' {
            // Each key's time is the less of two walks, as a busy machine stalls one now and then.
            let walks = [(); 2].map(|()| {
                let mut app = App::new(&scopes);
                let press = |key| {
                    let code = match key {
                        '\n' => KeyCode::Enter,
                        '\x1b' => KeyCode::Esc,
                        key => KeyCode::Char(key),
                    };
                    let handling = seconds(|| app.handle(&Event::Key(code.into())));
                    // The terminal works a new screen out on another thread, and takes keys meanwhile.
                    let mut made = None;
                    longest_wait = longest_wait.max(seconds(|| made = app.order().map(|order| order.make())));
                    handling
                        + seconds(|| {
                            if let Some(made) = made {
                                app.install(made);
                            }
                            terminal.draw(|frame| app.draw(frame)).map(drop)
                        })
                };
                std::iter::once(screen).chain(KEYS.chars()).map(press).collect::<Vec<f64>>()
            });
            for (at, key) in std::iter::once(screen).chain(KEYS.chars()).enumerate() {
                let time = walks[0][at].min(walks[1][at]);
                if time > slowest.0 {
                    slowest = (time, format!("{key:?} on screen {screen}"));
                }
            }
        }
        show_ratio(
            &format!("the slowest key on {what}, {}", slowest.1),
            "ms",
            slowest.0 * 1e3,
            "a frame",
            16.0,
        );
        show("  the longest that a screen takes to work out", format!("{longest_wait:.2} s"));
    }
}
