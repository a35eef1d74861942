//! Who sends to whom, as a heat map that zooms.

use std::cell::{Cell, RefCell};

use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::traffic;
use rankscope_analyzer::analysis::traffic::heat::{Heat, Measure, Pairs};
use rankscope_analyzer::base::text;
use rankscope_analyzer::views::traffic::{MATRIX, SHADES};
use rankscope_analyzer::views::{self, Table};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::{Action, Keys, Screen, job_label, largest_job, top};
use crate::command::Command;
use crate::{style, table};

const VIEWS: [&str; 3] = ["Bytes", "Messages", "Hops"];
const MEASURES: [Measure; 3] = [Measure::Bytes, Measure::Messages, Measure::Hops];
const MARGIN: u16 = 8;
const PANEL: u16 = 28;

/// The corner, the span, the most cells on a side, and the view.
type Window = ((u32, u32), u32, usize, usize);

pub struct Matrix<'a> {
    scope: Scope<'a>,
    ranks: u32,
    has_traffic: bool,
    pairs: Pairs,
    pattern: Option<String>,
    view: usize,
    /// The first sender and receiver in view, and how many.
    corner: (u32, u32),
    span: u32,
    chosen: (u32, u32),
    /// As last drawn: the cells' area, their height, and the ranks to each.
    cells: Cell<(Rect, u16, u32)>,
    heat: RefCell<Option<(Window, Heat)>>,
}

impl<'a> Matrix<'a> {
    pub fn new(scope: &Scope<'a>) -> Matrix<'a> {
        let scope = largest_job(scope);
        let job = scope.jobs().next().map(|(_, job)| job);
        let ranks = job.map_or(1, |job| job.ranks.len() as u32);
        let first = traffic::all_pairs(&scope).next();
        Matrix {
            has_traffic: first.is_some(),
            pairs: Pairs::of(&scope),
            pattern: job.and_then(traffic::pattern::pattern),
            view: 0,
            corner: (0, 0),
            span: ranks,
            chosen: first.map_or((0, 0), |pair| (pair.source.number, pair.destination.min(ranks - 1))),
            cells: Cell::new((Rect::ZERO, 1, 1)),
            heat: RefCell::new(None),
            ranks,
            scope,
        }
    }

    fn zoom(&mut self, span: u32) {
        self.span = span.clamp(self.ranks.min(4), self.ranks);
        let centred = |chosen: u32| chosen.saturating_sub(self.span / 2).min(self.ranks - self.span);
        self.corner = (centred(self.chosen.0), centred(self.chosen.1));
    }

    fn show(&self, value: f64) -> String {
        match MEASURES[self.view] {
            Measure::Bytes => text::bytes(value as u64),
            Measure::Messages => text::count(value as u64, "message"),
            Measure::Hops => format!("{value:.2} hops"),
        }
    }

    fn panel(&self, heat: &Heat, (row, column): (usize, usize)) -> Vec<Line<'static>> {
        let ranks = |first: u32, cell: usize| {
            let start = first + cell as u32 * heat.step;
            let end = first + self.span.min((cell as u32 + 1) * heat.step) - 1;
            if start == end { format!("rank {start}") } else { format!("ranks {start}-{end}") }
        };
        let unmeasured = self.view == 1 && !self.scope.profile.origin.counts_messages();
        let value = heat.cells[row * heat.side + column]
            .map_or(if unmeasured { "not measured" } else { "nothing" }.into(), |value| self.show(value));
        let scale = (1..=4).filter(|_| heat.greatest > 0.0).map(|level| {
            Line::from(vec![
                Span::styled(SHADES[level], style::COMPUTE.style()),
                format!(" up to {}", self.show(heat.greatest * level as f64 / 4.0)).into(),
            ])
        });
        let about = format!(
            "Senders go down, and receivers across.{}{}",
            self.pattern.as_ref().map(|pattern| format!(" The pattern is {pattern}.")).unwrap_or_default(),
            job_label(&self.scope)
        );
        let chosen = [
            format!("From {}", ranks(self.corner.0, row)).into(),
            format!("to {}:", ranks(self.corner.1, column)).into(),
            Line::from(value).bold(),
            Line::default(),
        ];
        chosen
            .into_iter()
            .chain(scale)
            .chain([Line::default()])
            .chain(text::wrap(&about, PANEL.into()).into_iter().map(Line::from))
            .collect()
    }
}

impl Screen for Matrix<'_> {
    fn keys(&self) -> Keys {
        &[("←↑↓→", "move"), ("+-", "zoom"), ("v", "measure"), ("c", "choose ranks")]
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        let (area, height, step) = self.cells.get();
        let (row, column) = self.chosen;
        let (row, column) = match *command {
            Command::Up => (row.saturating_sub(step), column),
            Command::Down => (row + step, column),
            Command::Left => (row, column.saturating_sub(step)),
            Command::Right => (row, column + step),
            Command::Click(x, y) if area.contains((x, y).into()) => (
                self.corner.0 + u32::from((y - area.y) / height) * step,
                self.corner.1 + u32::from((x - area.x) / height / 2) * step,
            ),
            _ => (row, column),
        };
        self.chosen = (row.min(self.ranks - 1), column.min(self.ranks - 1));
        match *command {
            Command::View => self.view = (self.view + 1) % VIEWS.len(),
            Command::Click(column, 2) => self.view = style::choice_at(VIEWS, column).unwrap_or(self.view),
            Command::ZoomIn | Command::Enter => self.zoom(self.span / 4),
            Command::Back if self.span == self.ranks => return Some(Action::Leave),
            Command::ZoomOut | Command::Back => self.zoom(self.span * 4),
            _ => {}
        }
        let follow = |corner: u32, chosen: u32| corner.clamp((chosen + 1).saturating_sub(self.span), chosen);
        self.corner = (follow(self.corner.0, self.chosen.0), follow(self.corner.1, self.chosen.1));
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if !self.has_traffic {
            return table::say(frame, area, MATRIX.when_empty);
        }
        let [choices, rest] = top(area, 2);
        frame.render_widget(style::choices(VIEWS, self.view), choices);
        let room = rest.height.min(rest.width.saturating_sub(MARGIN + PANEL + 2) / 2).max(1);
        let window = (self.corner, self.span, room.into(), self.view);
        let mut cache = self.heat.borrow_mut();
        cache.take_if(|cached| cached.0 != window);
        let (_, heat) = cache.get_or_insert_with(|| {
            (window, self.pairs.heat(self.corner, self.span, room.into(), MEASURES[self.view]))
        });
        let size = room / heat.side as u16;
        let [map, panel] = Layout::horizontal([
            Constraint::Length(MARGIN + 2 * size * heat.side as u16),
            Constraint::Fill(1),
        ])
        .spacing(2)
        .areas(rest);
        self.cells.set((Rect { x: map.x + MARGIN, ..map }.intersection(map), size, heat.step));
        let chosen = (
            ((self.chosen.0 - self.corner.0) / heat.step) as usize,
            ((self.chosen.1 - self.corner.1) / heat.step) as usize,
        );
        let line = |(row, repeat): (usize, u16)| {
            let label = if repeat == 0 {
                (self.corner.0 + row as u32 * heat.step).to_string()
            } else {
                String::new()
            };
            let cell = |column: usize| match (
                SHADES[heat.level(row, column, 4)],
                (row, column) == chosen && repeat == size / 2,
            ) {
                (shade, true) => Span::from(format!(
                    "{}[]{}",
                    shade.repeat(usize::from(size / 2)),
                    shade.repeat(usize::from((size - 1) / 2))
                ))
                .bold(),
                (shade, false) => Span::styled(
                    shade.repeat(size.into()),
                    if shade == SHADES[0] { style::NOTHING } else { style::COMPUTE }.style(),
                ),
            };
            std::iter::once(Span::from(format!("{label:>7} ")))
                .chain((0..heat.side).map(cell))
                .collect::<Line>()
        };
        frame.render_widget(
            Paragraph::new(itertools::iproduct!(0..heat.side, 0..size).map(line).collect::<Vec<_>>()),
            map,
        );
        frame.render_widget(Paragraph::new(self.panel(heat, chosen)), panel);
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        let senders = self.corner.0..self.corner.0 + self.span;
        let receivers = self.corner.1..self.corner.1 + self.span;
        let in_view = views::traffic::in_order(&self.scope).filter(move |pair| {
            senders.contains(&pair.source.number) && receivers.contains(&pair.destination)
        });
        self.has_traffic.then(|| (MATRIX.id, views::traffic::pairs(&self.scope, in_view).build()))
    }
}
