//! The run in a few lines, what was not measured, and the hottest functions.

use rankscope_analyzer::report::{self, Grid};
use rankscope_analyzer::{Scope, calls, health, overview, text};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::Screen;
use crate::command::Command;
use crate::cursor::Cursor;
use crate::table;

const LABEL_WIDTH: usize = 11;

pub struct Overview {
    facts: Vec<(&'static str, String)>,
    functions: Grid,
    cursor: Cursor,
}

impl Overview {
    pub fn new(scope: &Scope) -> Overview {
        let overview = overview::overview(scope);
        let notes = health::notes(scope)
            .into_iter()
            .filter(|note| !health::MINOR.contains(&note.problem))
            .map(|note| ("Note", note.text));
        Overview {
            facts: [("Command", overview.command)].into_iter().chain(overview.facts).chain(notes).collect(),
            functions: report::calls::functions(scope, &calls::flat(scope), usize::MAX),
            cursor: Cursor::default(),
        }
    }
}

impl Screen for Overview {
    fn title(&self) -> &'static str {
        "Overview"
    }

    fn keys(&self) -> &'static [(&'static str, &'static str)] {
        &[("↑↓", "move")]
    }

    fn apply(&mut self, command: Command) {
        self.cursor.apply(command, self.functions.rows.len());
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        let room = usize::from(area.width).saturating_sub(LABEL_WIDTH + 1);
        let lines = self.facts.iter().flat_map(|(label, fact)| {
            let labels = std::iter::once(*label).chain(std::iter::repeat(""));
            labels.zip(text::wrap(fact, room)).map(|(label, line)| {
                Line::from(vec![format!(" {label:0$}", LABEL_WIDTH - 1).bold(), line.into()])
            })
        });
        let lines: Vec<Line> = lines.collect();
        let [facts, functions] =
            Layout::vertical([Constraint::Max(lines.len() as u16 + 1), Constraint::Min(4)]).areas(area);
        frame.render_widget(Paragraph::new(lines), facts);
        if !self.functions.rows.is_empty() {
            let window = self
                .cursor
                .window(self.functions.rows.len(), usize::from(functions.height).saturating_sub(1));
            let chosen = self.cursor.row.checked_sub(window.start);
            table::draw(
                frame,
                functions,
                self.functions.part(window),
                chosen,
                "function",
                &["mean", "min", "module", "slowest", "max"],
            );
        }
    }
}
