//! The run over time, with the spread over ranks. A stretch that is chosen here narrows every screen.

use std::cell::Cell;

use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::series::{self, Curve, Range};
use rankscope_analyzer::base::text;
use rankscope_analyzer::model::series::Stretch;
use rankscope_analyzer::views::{self, Table};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::{Action, Keys, Screen};
use crate::command::Command;
use crate::{style, table};

const MARGIN: u16 = 12;
/// The run is cut into so many columns, and each cell of the screen shows one.
const COLUMNS: usize = 120;
const STEP: usize = 2;
const TALLEST: usize = 8;

pub struct Series<'a> {
    scope: Scope<'a>,
    whole: Stretch,
    curves: Vec<Curve>,
    /// The column of the cursor, and the other end of the stretch that is being chosen.
    column: usize,
    mark: Option<usize>,
    /// As last drawn.
    cells: Cell<usize>,
}

impl<'a> Series<'a> {
    pub fn new(scope: &Scope<'a>) -> Series<'a> {
        let whole = series::whole(scope).unwrap_or(Stretch { from: 0, to: 0 });
        let curves = series::curves(scope, whole, COLUMNS);
        Series { scope: scope.clone(), whole, curves, column: 0, mark: None, cells: Cell::new(COLUMNS) }
    }

    fn between(&self, one: usize, other: usize) -> Stretch {
        Stretch {
            from: self.whole.at(one.min(other), COLUMNS),
            to: self.whole.at(one.max(other) + 1, COLUMNS),
        }
    }

    /// The one that is being chosen, or else the one that is.
    fn chosen(&self) -> Option<Stretch> {
        self.mark.map(|mark| self.between(mark, self.column)).or(self.scope.profile.stretch)
    }

    fn caption(&self) -> String {
        let now = text::time(self.between(self.column, self.column).middle());
        match self.mark.and(self.chosen()) {
            Some(Stretch { from, to }) => {
                format!(" Enter shows only {} to {} on every screen.", text::time(from), text::time(to))
            }
            None if self.scope.ranks.len() > 1 => {
                format!(" At {now}. Bars are the mean rank, and dots reach to the highest.")
            }
            None => format!(" At {now}."),
        }
    }

    fn heading(&self, curve: &Curve) -> Line<'static> {
        let show = |value| curve.track.show(value);
        let values = match curve.columns[self.column] {
            Some(Range { least, mean, most, .. }) if show(least) != show(most) => {
                format!("{}, from {} to {}", show(mean), show(least), show(most))
            }
            range => range.map(|range| show(range.mean)).unwrap_or_default(),
        };
        Line::from(vec![format!(" {:1$}", curve.track.name(), usize::from(MARGIN) - 1).bold(), values.into()])
    }

    /// One row of a picture that is `height` rows tall. Row 0 is the lowest.
    fn row(&self, curve: &Curve, row: usize, height: usize, cells: usize) -> Line<'static> {
        let top = curve.top(|range| range.most);
        let filled = |value: f64| value / top * height as f64 - row as f64;
        let label = if row + 1 == height { curve.track.show(top) } else { String::new() };
        let label = Span::styled(format!("{label:>0$} ", usize::from(MARGIN) - 1), style::NOTHING.style());
        let cell = |cell: usize| {
            let column = cell * COLUMNS / cells;
            let is_left_out =
                self.chosen().is_some_and(|chosen| !chosen.contains(self.between(column, column).middle()));
            let ink = if is_left_out { style::NOTHING } else { style::COMPUTE };
            match curve.columns[column].map(|range| (text::bar(filled(range.mean)), filled(range.most))) {
                Some((' ', 0.5..)) => Span::styled("·", style::MPI.style()),
                bar => Span::styled(bar.map_or(' ', |bar| bar.0).to_string(), ink.style()),
            }
        };
        std::iter::once(label).chain((0..cells).map(cell)).collect()
    }

    /// The cursor, and the chosen stretch as a heavy line.
    fn axis(&self, cells: usize) -> [Line<'static>; 2] {
        let glyph = |cell: usize| {
            let column = cell * COLUMNS / cells;
            match self.chosen() {
                _ if cell == self.column * cells / COLUMNS => '▲',
                Some(chosen) if chosen.contains(self.between(column, column).middle()) => '━',
                _ => '─',
            }
        };
        let margin = " ".repeat(MARGIN.into());
        let line: String = (0..cells).map(glyph).collect();
        let ends = format!("{margin}0 s{:>1$}", text::time(self.whole.to), cells.saturating_sub(3));
        [Line::from(margin + &line), Line::from(ends)]
    }
}

impl Screen for Series<'_> {
    fn keys(&self) -> Keys {
        match self.mark {
            None => &[("←→", "move"), ("Space", "start a stretch"), ("Esc", "whole run")],
            Some(_) => &[("←→", "move"), ("Enter", "show only this stretch"), ("Esc", "cancel")],
        }
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        match *command {
            Command::Left => self.column = self.column.saturating_sub(STEP),
            Command::Right => self.column += STEP,
            Command::PageUp => self.column = self.column.saturating_sub(COLUMNS / 10),
            Command::PageDown => self.column += COLUMNS / 10,
            Command::Top => self.column = 0,
            Command::Bottom => self.column = COLUMNS,
            Command::Click(cell, _) => {
                self.column = usize::from(cell.saturating_sub(MARGIN)) * COLUMNS / self.cells.get()
            }
            Command::Enter | Command::Mark if self.mark.is_some() => {
                return Some(Action::Narrow(self.chosen()));
            }
            Command::Enter | Command::Mark if !self.curves.is_empty() => self.mark = Some(self.column),
            Command::Back if self.mark.is_some() => self.mark = None,
            Command::Back if self.scope.profile.stretch.is_some() => return Some(Action::Narrow(None)),
            Command::Back => return Some(Action::Leave),
            _ => {}
        }
        self.column = self.column.min(COLUMNS - 1);
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if self.curves.is_empty() {
            return table::say(frame, area, views::series::SERIES.when_empty);
        }
        let cells = usize::from(area.width.saturating_sub(MARGIN + 1)).max(1);
        self.cells.set(cells);
        let mut lines = vec![Line::from(self.caption())];
        let room = usize::from(area.height).saturating_sub(3) / self.curves.len();
        let height = room.saturating_sub(1).clamp(1, TALLEST);
        for curve in &self.curves {
            lines.push(self.heading(curve));
            lines.extend((0..height).rev().map(|row| self.row(curve, row, height, cells)));
        }
        lines.extend(self.axis(cells));
        frame.render_widget(Paragraph::new(lines), area);
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        Some(("series", views::series::table(&self.scope)))
    }
}
