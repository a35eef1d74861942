//! The real terminal: taking it over, waiting for keys, and always giving it back.

use std::io;

use rankscope_analyzer::Scope;
use ratatui::crossterm::event::{self, Event};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::app::App;
use crate::command;

pub fn browse(scope: &Scope) -> io::Result<()> {
    let mut app = App::new(scope);
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            restore();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    // This also restores the terminal after a panic.
    let mut terminal = ratatui::try_init()?;
    let mut interact = || {
        while !app.finished {
            terminal.draw(|frame| app.draw(frame))?;
            if let Event::Key(key) = event::read()?
                && let Some(command) = command::from_key(key)
            {
                app.apply(command);
            }
        }
        Ok(())
    };
    let result = interact();
    restore();
    result
}

fn restore() {
    let _ = ratatui::try_restore();
    let _ = ratatui::crossterm::execute!(io::stdout(), ratatui::crossterm::cursor::Show);
}
