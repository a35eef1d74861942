//! Draws a grid, shortening names and dropping columns until it fits.

use std::ops::Range;

use rankscope_analyzer::report::Grid;
use rankscope_analyzer::text;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use crate::command::Command;
use crate::cursor::{self, Cursor};

const GAP: usize = 2;
/// A column of names is not squeezed below this while others could be dropped.
const NAME_ROOM: usize = 32;
/// The first to go first.
const SPARE: [&str; 25] = [
    "syncs",
    "seeks",
    "opens",
    "rate",
    "pid",
    "callers",
    "then",
    "mean",
    "min",
    "module",
    "off CPU",
    "system",
    "received",
    "slowest",
    "max",
    "user",
    "hops",
    "sent",
    "MPI",
    "memory",
    "calls",
    "at",
    "called in",
    "until",
    "host",
];

/// Returns the width that it takes.
pub fn draw(
    frame: &mut Frame,
    area: Rect,
    mut grid: Grid,
    mut widths: Vec<usize>,
    chosen: Option<usize>,
) -> u16 {
    let (room, mut spare) = (usize::from(area.width), SPARE.iter());
    let taken = |widths: &[usize]| widths.iter().map(|width| width + GAP).sum::<usize>().saturating_sub(1);
    let squeeze = |grid: &Grid, widths: &mut Vec<usize>, least: usize| {
        while taken(widths) > room
            && let Some(widest) = (0..widths.len())
                .filter(|&at| grid.left[at] && widths[at] > least)
                .max_by_key(|&at| widths[at])
        {
            widths[widest] -= 1;
        }
    };
    loop {
        let mut squeezed = widths.clone();
        squeeze(&grid, &mut squeezed, NAME_ROOM);
        let Some(heading) = spare.next().filter(|_| taken(&squeezed) > room) else { break };
        if let Some(column) = grid.headings.iter().position(|own| own == heading) {
            widths.remove(column);
            grid = grid.without(&[heading]);
        }
    }
    squeeze(&grid, &mut widths, 6);
    // A number that is cut off would read as another.
    while taken(&widths) > room {
        widths.pop();
    }
    let line = |cells: &[String]| {
        let text = grid.line(cells, &widths);
        Line::from(format!(
            "{}{}",
            text.get(1..).unwrap_or_default(),
            " ".repeat((room + 1).saturating_sub(text::width(&text)))
        ))
    };
    let rows = grid
        .rows
        .iter()
        .enumerate()
        .map(|(index, row)| if Some(index) == chosen { line(row).reversed() } else { line(row) });
    frame.render_widget(
        Paragraph::new(
            [line(&grid.headings).bold().underlined()].into_iter().chain(rows).collect::<Vec<_>>(),
        ),
        area,
    );
    taken(&widths) as u16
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
    let (chosen, grid) = (cursor.row.checked_sub(window.start), grid(window));
    let widths = grid.widths();
    draw(frame, area, grid, widths, chosen);
}

/// A table that scrolls.
pub struct List {
    grid: Grid,
    widths: Vec<usize>,
    pub cursor: Cursor,
}

impl List {
    pub fn new(grid: Grid) -> List {
        List { widths: grid.widths(), grid, cursor: Cursor::default() }
    }

    pub fn len(&self) -> usize {
        self.grid.rows.len()
    }

    /// Returns false for a search that finds nothing.
    pub fn apply(&mut self, command: &Command) -> bool {
        let Command::Search(wanted) = command else {
            self.cursor.apply(command, self.len());
            return true;
        };
        let has = |row: usize| {
            self.grid.rows[row]
                .iter()
                .zip(&self.grid.left)
                .any(|(cell, &is_text)| is_text && cursor::contains(cell, wanted))
        };
        self.cursor.search(self.grid.rows.len(), has)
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
