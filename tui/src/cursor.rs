//! The chosen row of a list, and the part of the list that is in view.

use std::cell::Cell;
use std::ops::Range;

use crate::command::Command;

#[derive(Default)]
pub struct Cursor {
    pub row: usize,
    /// These follow the size of the terminal, which only drawing knows.
    first: Cell<usize>,
    page: Cell<usize>,
}

impl Cursor {
    pub fn apply(&mut self, command: Command, rows: usize) {
        let page = self.page.get().max(1);
        let row = match command {
            Command::Up => self.row.saturating_sub(1),
            Command::Down => self.row + 1,
            Command::PageUp => self.row.saturating_sub(page),
            Command::PageDown => self.row + page,
            Command::Top => 0,
            Command::Bottom => rows,
            _ => self.row,
        };
        self.row = row.min(rows.saturating_sub(1));
    }

    /// The rows to draw in `height` lines, scrolled as little as keeps the chosen one among them.
    pub fn window(&self, rows: usize, height: usize) -> Range<usize> {
        let first = self
            .first
            .get()
            .min(self.row)
            .max((self.row + 1).saturating_sub(height))
            .min(rows.saturating_sub(height));
        self.first.set(first);
        self.page.set(height);
        first..rows.min(first + height)
    }
}
