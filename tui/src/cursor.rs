//! The chosen row of a list, and the part of the list that is in view.

use std::cell::Cell;
use std::ops::Range;

use ratatui::layout::Rect;

use crate::command::Command;

#[derive(Default)]
pub struct Cursor {
    pub row: usize,
    /// These follow the size of the terminal, which only drawing knows.
    first: Cell<usize>,
    area: Cell<Rect>,
}

impl Cursor {
    pub fn at(row: usize) -> Cursor {
        Cursor { row, ..Cursor::default() }
    }

    fn row_under(&self, column: u16, line: u16) -> Option<usize> {
        let area = self.area.get();
        area.contains((column, line).into()).then(|| self.first.get() + usize::from(line - area.y))
    }

    /// Whether a command is Enter, or a click on the row that is chosen already.
    pub fn opens(&self, command: &Command) -> bool {
        *command == Command::Enter
            || matches!(*command, Command::Click(column, line) if self.row_under(column, line) == Some(self.row))
    }

    pub fn apply(&mut self, command: &Command, rows: usize) {
        let page = usize::from(self.area.get().height).max(1);
        let row = match *command {
            Command::Up => self.row.saturating_sub(1),
            Command::Down => self.row + 1,
            Command::PageUp => self.row.saturating_sub(page),
            Command::PageDown => self.row + page,
            Command::Top => 0,
            Command::Bottom => rows,
            Command::Click(column, line) => self.row_under(column, line).unwrap_or(self.row),
            _ => self.row,
        };
        self.row = row.min(rows.saturating_sub(1));
    }

    /// Goes on to the next row that matches, round the end. Returns whether there is one.
    pub fn search(&mut self, rows: usize, matches: impl Fn(usize) -> bool) -> bool {
        (1..=rows)
            .map(|step| (self.row + step) % rows)
            .find(|&row| matches(row))
            .map(|row| self.row = row)
            .is_some()
    }

    /// The rows to draw in `area`, scrolled as little as keeps the chosen one among them.
    pub fn window(&self, rows: usize, area: Rect) -> Range<usize> {
        let height = usize::from(area.height);
        // After a jump, the row is put in the middle.
        let near = self.row + 1 >= self.first.get() && self.row <= self.first.get() + height;
        let first = if near { self.first.get() } else { self.row.saturating_sub(height / 2) };
        let first =
            first.min(self.row).max((self.row + 1).saturating_sub(height)).min(rows.saturating_sub(height));
        self.first.set(first);
        self.area.set(area);
        first..rows.min(first + height)
    }
}

/// In any case.
pub fn contains(text: &str, wanted: &str) -> bool {
    wanted.is_empty()
        || text.as_bytes().windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted.as_bytes()))
}
