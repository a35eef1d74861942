mod calls;
mod overview;
mod ranks;

use rankscope_analyzer::Scope;
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::command::Command;

pub trait Screen {
    fn title(&self) -> &'static str;
    /// For the footer: each key with what it does.
    fn keys(&self) -> &'static [(&'static str, &'static str)];
    fn apply(&mut self, command: Command);
    fn draw(&self, frame: &mut Frame, area: Rect);
}

pub fn all<'a>(scope: &'a Scope<'a>) -> Vec<Box<dyn Screen + 'a>> {
    vec![
        Box::new(overview::Overview::new(scope)),
        Box::new(ranks::Ranks::new(scope)),
        Box::new(calls::Calls::new(scope)),
    ]
}
