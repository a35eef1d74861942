//! The browser's state, and the frame around its screens.

use rankscope_analyzer::Scope;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use crate::command::Command;
use crate::screens::{self, Screen};

pub struct App<'a> {
    screens: Vec<Box<dyn Screen + 'a>>,
    current: usize,
    pub finished: bool,
}

impl<'a> App<'a> {
    pub fn new(scope: &'a Scope<'a>) -> App<'a> {
        App { screens: screens::all(scope), current: 0, finished: false }
    }

    pub fn apply(&mut self, command: Command) {
        let count = self.screens.len();
        match command {
            Command::Quit => self.finished = true,
            Command::Show(screen) if screen < count => self.current = screen,
            Command::NextScreen => self.current = (self.current + 1) % count,
            Command::PreviousScreen => self.current = (self.current + count - 1) % count,
            command => self.screens[self.current].apply(command),
        }
    }

    pub fn draw(&self, frame: &mut Frame) {
        let [tabs, body, footer] =
            Layout::vertical([Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)])
                .areas(frame.area());
        let tab = |(index, screen): (usize, &dyn Screen)| {
            let title = Span::from(format!(" {} {} ", index + 1, screen.title()));
            if index == self.current { title.reversed().bold() } else { title }
        };
        frame.render_widget(
            self.screens.iter().map(|screen| &**screen).enumerate().map(tab).collect::<Line>(),
            tabs,
        );
        let screen = &self.screens[self.current];
        screen.draw(frame, body);
        let keys = screen.keys().iter().chain(&[("Tab", "screen"), ("q", "quit")]);
        frame.render_widget(
            keys.flat_map(|(key, action)| [format!(" {key}").bold(), format!(" {action} ").into()])
                .collect::<Line>(),
            footer,
        );
    }
}
