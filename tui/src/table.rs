//! Draws a grid, shortening names and dropping columns until it fits.

use std::ops::Range;

use rankscope_analyzer::base::text;
use rankscope_analyzer::output::grid::{self, Grid};
use rankscope_analyzer::views::Table;
use rankscope_analyzer::views::cell::Kind;
use rankscope_analyzer::views::table::{Layout as Columns, Row, Subject};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use crate::command::Command;
use crate::cursor::{self, Cursor};

/// Returns the width that it takes.
pub fn draw(
    frame: &mut Frame,
    area: Rect,
    mut grid: Grid,
    mut widths: Vec<usize>,
    chosen: Option<usize>,
) -> u16 {
    let room = usize::from(area.width);
    let taken = grid.fit(&mut widths, room + 1).saturating_sub(1);
    let line = |cells: &[String]| {
        let text = grid.line(cells, &widths);
        Line::from(format!(
            "{}{}",
            text.get(1..).unwrap_or_default(),
            " ".repeat((room + 1).saturating_sub(text::width(&text)))
        ))
    };
    let rows = grid
        .lines
        .iter()
        .enumerate()
        .map(|(index, row)| if Some(index) == chosen { line(row).reversed() } else { line(row) });
    frame.render_widget(
        Paragraph::new(
            [line(&grid.headings).bold().underlined()].into_iter().chain(rows).collect::<Vec<_>>(),
        ),
        area,
    );
    taken as u16
}

/// The rows of a table that fit in `area` below its headings.
pub fn window(cursor: &Cursor, rows: usize, area: Rect) -> Range<usize> {
    cursor.window(rows, Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas::<2>(area)[1])
}

/// Draws a table whose rows are made only as they come into view.
pub fn draw_window(
    frame: &mut Frame,
    area: Rect,
    cursor: &Cursor,
    rows: usize,
    grid: impl FnOnce(Range<usize>) -> Grid,
) {
    let window = window(cursor, rows, area);
    let chosen = cursor.row.checked_sub(window.start);
    let grid = grid(window);
    let widths = grid.widths();
    draw(frame, area, grid, widths, chosen);
}

/// The rows of a table that people see, kept so that they can be drawn and exported.
pub struct Sheet<'a> {
    pub columns: Columns,
    pub rows: Vec<Row<'a>>,
}

impl<'a> Sheet<'a> {
    pub fn new(table: Table<'a>) -> Sheet<'a> {
        let rows: Vec<Row> = table.rows.filter(|row| !row.is_detail).collect();
        Sheet { columns: grid::without_empty_columns(table.layout, &rows), rows }
    }

    /// The first of the rows that are most like the subject.
    pub fn find(&self, subject: &Subject) -> usize {
        let likeness = |&row: &usize| self.rows[row].subject.likeness(subject);
        (0..self.rows.len()).rev().max_by_key(likeness).unwrap_or(0)
    }

    /// These rows, in this order.
    pub fn table<'s>(&'s self, rows: impl Iterator<Item = usize> + 's) -> Table<'s> {
        let all: &[Row<'s>] = &self.rows;
        Table::from_rows(self.columns.clone(), rows.map(|row| all[row].clone()))
    }
}

/// A table that scrolls.
pub struct List<'a> {
    sheet: Sheet<'a>,
    grid: Grid,
    widths: Vec<usize>,
    pub cursor: Cursor,
}

impl<'a> List<'a> {
    pub fn new(table: Table<'a>) -> List<'a> {
        let sheet = Sheet::new(table);
        let grid = Grid::new(&sheet.columns, &sheet.rows);
        List { widths: grid.widths(), grid, sheet, cursor: Cursor::default() }
    }

    pub fn len(&self) -> usize {
        self.grid.lines.len()
    }

    /// What the chosen row is about.
    pub fn subject(&self) -> Option<Subject> {
        Some(self.sheet.rows[*self.grid.sources.get(self.cursor.row)?].subject)
    }

    pub fn table(&self) -> Option<Table<'_>> {
        (self.len() > 0).then(|| self.sheet.table(0..self.sheet.rows.len()))
    }

    /// Returns false for a search that finds nothing.
    pub fn apply(&mut self, command: &Command) -> bool {
        match command {
            Command::Search(wanted) => {
                let has = |line: usize| {
                    let mut cells = self.grid.lines[line].iter().zip(&self.grid.kinds);
                    cells.any(|(cell, &kind)| kind != Kind::Number && cursor::contains(cell, wanted))
                };
                return self.cursor.search(self.grid.lines.len(), has);
            }
            Command::Reveal(_, subject) => {
                let row = self.sheet.find(subject);
                self.cursor.row = self.grid.sources.partition_point(|&source| source < row);
            }
            _ => self.cursor.apply(command, self.len()),
        }
        true
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, focused: bool) {
        let window = window(&self.cursor, self.len(), area);
        let chosen = self.cursor.row.checked_sub(window.start).filter(|_| focused);
        draw(frame, area, self.grid.part(window), self.widths.clone(), chosen);
    }
}

/// Prose in the place of a table.
pub fn say(frame: &mut Frame, area: Rect, message: &str) {
    let lines = text::wrap(message, usize::from(area.width).saturating_sub(2))
        .into_iter()
        .map(|line| Line::from(format!(" {line}")));
    frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()), area);
}
