//! A row for each rank, sorted by any column.

use rankscope_analyzer::Scope;
use rankscope_analyzer::profile::Rank;
use rankscope_analyzer::report::ranks::{self, Column};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::Screen;
use crate::command::Command;
use crate::cursor::Cursor;
use crate::table;

pub struct Ranks<'a> {
    scope: &'a Scope<'a>,
    columns: Vec<&'static Column>,
    order: Vec<&'a Rank>,
    sorted_by: usize,
    falling: bool,
    cursor: Cursor,
}

impl<'a> Ranks<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Ranks<'a> {
        Ranks {
            scope,
            columns: ranks::columns(scope),
            order: scope.ranks.clone(),
            sorted_by: 0,
            falling: false,
            cursor: Cursor::default(),
        }
    }

    fn sort(&mut self, column: usize, falling: bool) {
        (self.sorted_by, self.falling, self.cursor.row) = (column, falling, 0);
        self.order = ranks::sorted(self.scope, self.columns[column], falling);
    }
}

impl Screen for Ranks<'_> {
    fn title(&self) -> &'static str {
        "Ranks"
    }

    fn keys(&self) -> &'static [(&'static str, &'static str)] {
        &[("↑↓", "move"), ("←→", "sort by"), ("r", "reverse")]
    }

    fn apply(&mut self, command: Command) {
        let count = self.columns.len();
        match command {
            _ if count == 0 => {}
            Command::Left | Command::Right => {
                let column = (self.sorted_by + if command == Command::Left { count - 1 } else { 1 }) % count;
                self.sort(column, self.columns[column].is_amount());
            }
            Command::Reverse => self.sort(self.sorted_by, !self.falling),
            _ => self.cursor.apply(command, self.order.len()),
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if self.order.is_empty() {
            return frame.render_widget(" No process was measured; the overview says why.", area);
        }
        let window = self.cursor.window(self.order.len(), usize::from(area.height).saturating_sub(1));
        let chosen = self.cursor.row.checked_sub(window.start);
        let mut grid = ranks::grid(self.scope, &self.columns, &self.order[window], usize::MAX);
        grid.headings[self.sorted_by].push(if self.falling { '▼' } else { '▲' });
        table::draw(
            frame,
            area,
            grid,
            chosen,
            "host",
            &["off CPU", "system", "MPI", "user", "hops", "sent", "memory"],
        );
    }
}
