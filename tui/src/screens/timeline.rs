//! Ranks against time, from a trace.

use std::cell::Cell;

use itertools::Itertools;
use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::phases::{self, Phases};
use rankscope_analyzer::analysis::trace::activity::{self, Activities, Activity, Envelope};
use rankscope_analyzer::base::text;
use rankscope_analyzer::model::timeline::Lane;
use rankscope_analyzer::model::{Seat, WorldRank};
use rankscope_analyzer::views::{self, Tab, Table};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::series::Series;
use super::{Action, Keys, Screen, job_label, largest_job};
use crate::command::Command;
use crate::cursor::Cursor;
use crate::{style, table};

const VIEWS: [&str; 3] = ["State", "Phase", "Series"];
const SERIES: usize = 2;
const MARGIN: u16 = 9;
const SHORTEST: u64 = 1000;

pub struct Timeline<'a> {
    series: Series<'a>,
    scope: Scope<'a>,
    trace: Option<Activities<'a>>,
    lanes: Vec<&'a Lane>,
    phases: Option<Phases<'a>>,
    whole: (u64, u64),
    /// The part in view, and the chosen moment in it.
    begin: u64,
    length: u64,
    moment: u64,
    cursor: Cursor,
    view: usize,
    /// As last drawn.
    cells: Cell<u64>,
}

/// With no trace, there is only the series. A trace that is too long to hold shows once a stretch of that is chosen.
pub fn screen<'a>(scope: &Scope<'a>) -> Box<dyn Screen + 'a> {
    let has_trace =
        largest_job(scope).jobs().any(|(_, job)| job.timeline.traced && job.timeline.windows.is_none());
    if has_trace { Box::new(Timeline::new(scope)) } else { Box::new(Series::new(scope)) }
}

impl<'a> Timeline<'a> {
    fn new(scope: &Scope<'a>) -> Timeline<'a> {
        let series = Series::new(scope);
        let scope = largest_job(scope);
        let trace = Activities::of(&scope);
        let whole = trace.as_ref().map_or((0, 0), |trace| trace.timeline.span());
        let length = whole.1.saturating_sub(whole.0).max(SHORTEST);
        Timeline {
            series,
            lanes: scope
                .jobs()
                .flat_map(|(job, _)| scope.lanes(job))
                .filter(|lane| lane.is_main || !lane.calls.is_empty())
                .collect(),
            phases: trace.as_ref().and_then(|_| phases::phases(&scope)),
            whole: (whole.0, whole.0 + length),
            begin: whole.0,
            moment: whole.0 + length / 2,
            cursor: Cursor::default(),
            view: 0,
            cells: Cell::new(70),
            length,
            trace,
            scope,
        }
    }

    fn phase_row(&self, lane: &Lane) -> Option<(&Phases<'a>, &phases::Row<'a>)> {
        let phases = self.phases.as_ref().filter(|_| lane.is_main)?;
        Some((phases, &phases.rows[phases.rows.binary_search_by_key(&lane.rank, |row| row.lane.rank).ok()?]))
    }

    /// What the chosen rank is doing at the chosen moment.
    fn caption(&self, trace: &Activities, lane: &Lane) -> String {
        let code = self.scope.code();
        let call = |site| {
            format!(
                "{}{}",
                code.innermost(site),
                code.caller(site)
                    .map(|caller| format!(", from {}", code.describe(caller)))
                    .unwrap_or_default()
            )
        };
        let doing = match trace.at(lane, self.moment) {
            Activity::Untraced => "is not traced".into(),
            Activity::Waiting(site) => format!("waits in {}", call(site)),
            Activity::Calling(site) => format!("is in {}", call(site)),
            Activity::Computing => {
                let phase = self.phase_row(lane).and_then(|(phases, row)| {
                    phases.at(row, self.moment).map(|at| (at, phases.phases[at].culprit))
                });
                phase.map_or("computes".into(), |(at, culprit)| {
                    format!(
                        "computes phase {}{}",
                        at + 1,
                        culprit
                            .map(|culprit| format!(", {}", code.name(culprit.place.function)))
                            .unwrap_or_default()
                    )
                })
            }
        };
        let region = lane.regions[..lane.regions.partition_point(|span| span.begin <= self.moment)]
            .iter()
            .rev()
            .take(1000)
            .find(|span| span.end > self.moment);
        format!(
            " At {}, rank {} {doing}{}.{}",
            self.seconds(self.moment),
            lane.rank,
            region.map(|span| format!(", in the region {}", span.region)).unwrap_or_default(),
            job_label(&self.scope)
        )
    }

    /// Those of the call at the chosen moment.
    fn messages(&self, trace: &Activities, lane: &Lane) -> String {
        const MOST: usize = 8;
        let messages = trace.messages_at(lane, self.moment);
        let describe = |message: &Envelope| {
            let way = if message.is_sent { "to" } else { "from" };
            format!("{} {way} rank {}, tag {}", text::bytes(message.bytes), message.other_rank, message.tag)
        };
        match messages.len() {
            0 => String::new(),
            count => format!(
                " {}: {}",
                text::count(count, "message"),
                messages.iter().take(MOST).map(describe).join("; ")
            ),
        }
    }

    /// A mark at each round moment, with its time after it.
    fn axis(&self, cells: u64) -> String {
        const LEAST_CELLS_APART: u64 = 14;
        let least = (self.length / cells.max(1)).max(1) * LEAST_CELLS_APART;
        let power = 10u64.pow(least.ilog10());
        let step = [1, 2, 5, 10]
            .into_iter()
            .map(|factor| factor * power)
            .find(|&step| step >= least)
            .unwrap_or(least);
        let decimals = 9usize.saturating_sub(step.ilog10() as usize);
        let begin = self.begin - self.whole.0;
        let mut axis = String::new();
        for moment in (begin.next_multiple_of(step)..begin + self.length).step_by(step as usize) {
            let column = (u128::from(moment - begin) * u128::from(cells) / u128::from(self.length)) as usize;
            let label = format!("┬{:.decimals$} s", moment as f64 / 1e9);
            if column >= text::width(&axis) && column + text::width(&label) <= cells as usize {
                axis += &"─".repeat(column - text::width(&axis));
                axis += &label;
            }
        }
        format!("{:1$}{axis}{2}", "", usize::from(MARGIN), "─".repeat(cells as usize - text::width(&axis)))
    }

    /// With as many decimals as the zoom needs.
    fn seconds(&self, moment: u64) -> String {
        format!(
            "{:.1$} s",
            (moment - self.whole.0) as f64 / 1e9,
            11usize.saturating_sub(self.length.ilog10() as usize).min(9)
        )
    }
}

impl Screen for Timeline<'_> {
    fn keys(&self) -> Keys {
        if self.view == SERIES {
            return self.series.keys();
        }
        &[("+-", "zoom"), ("←→", "pan"), ("↑↓", "rank"), ("v", "view"), ("Enter", "open rank")]
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        let cell = (self.length / self.cells.get().max(1)).max(1);
        let before = self.length;
        match *command {
            Command::View => self.view = (self.view + 1) % VIEWS.len(),
            Command::Click(column, 2) => self.view = style::choice_at(VIEWS, column).unwrap_or(self.view),
            _ if self.view == SERIES => return self.series.apply(command),
            Command::Enter => {
                let rank = WorldRank(self.lanes.get(self.cursor.row)?.rank);
                return Some(Action::Choose(
                    vec![Seat { job: self.scope.ranks.first()?.job, rank }],
                    Tab::Overview,
                ));
            }
            Command::Left => self.moment = self.moment.saturating_sub(2 * cell),
            Command::Right => self.moment += 2 * cell,
            Command::Click(column, _) => {
                self.moment = self.begin + u64::from(column.saturating_sub(MARGIN)) * cell + cell / 2
            }
            Command::ZoomIn => self.length = (self.length / 2).max(SHORTEST),
            Command::ZoomOut => self.length = (self.length * 2).min(self.whole.1 - self.whole.0),
            Command::Back if self.length == self.whole.1 - self.whole.0 => return Some(Action::Leave),
            Command::Back => self.length = self.whole.1 - self.whole.0,
            _ => {}
        }
        self.cursor.apply(command, self.lanes.len());
        self.moment = self.moment.clamp(self.whole.0, self.whole.1 - 1);
        if self.length != before || !(self.begin..self.begin + self.length).contains(&self.moment) {
            self.begin =
                self.moment.saturating_sub(self.length / 2).clamp(self.whole.0, self.whole.1 - self.length);
        }
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if self.view == SERIES {
            let [choices, rest] = super::top(area, 1);
            frame.render_widget(style::choices(VIEWS, self.view), choices);
            return self.series.draw(frame, rest);
        }
        let Some((trace, chosen)) = self.trace.as_ref().zip(self.lanes.get(self.cursor.row)) else {
            return table::say(frame, area, views::waits::NO_TRACE);
        };
        let [heading, caption, axis, rest] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(3),
            Constraint::Length(1),
            Constraint::Fill(1),
        ])
        .areas(area);
        let mut choices = style::choices(VIEWS, self.view);
        let states =
            [(style::COMPUTE, "compute"), (style::MPI, "MPI"), (style::WAIT, "waiting for another rank")];
        choices.extend(std::iter::once("    ".into()).chain(if self.view == 0 {
            style::legend(&states)
        } else {
            vec!["the numbers are those of the Phases screen".into()]
        }));
        frame.render_widget(choices, heading);
        let said = [self.caption(trace, chosen), self.messages(trace, chosen)];
        frame.render_widget(
            Paragraph::new(said.map(|line| Line::from(text::clip(&line, area.width.into()))).to_vec()),
            caption,
        );
        let cells = u64::from(area.width.saturating_sub(MARGIN + 1)).max(1);
        self.cells.set(cells);
        frame.render_widget(Line::from(self.axis(cells)), axis);
        let column = MARGIN
            + (u128::from(self.moment - self.begin) * u128::from(cells) / u128::from(self.length)) as u16;
        frame.render_widget(
            "▼".bold(),
            Rect::new(area.x + column, axis.y.saturating_sub(1), 1, 1).intersection(caption),
        );
        let window = self.cursor.window(self.lanes.len(), rest);
        let height = (usize::from(rest.height) / self.lanes.len()).clamp(1, 4);
        let mut lines = Vec::new();
        for (index, lane) in window.clone().zip(&self.lanes[window]) {
            let row = self.phase_row(lane);
            let cell = |cell: u64| {
                let (begin, end) = [cell, cell + 1]
                    .map(|edge| (u128::from(self.length) * u128::from(edge) / u128::from(cells)) as u64)
                    .into();
                let moment = if cell == u64::from(column - MARGIN) {
                    self.moment
                } else {
                    activity::moment_in(self.begin + begin, end - begin, cell)
                };
                if self.view == 1 {
                    return style::phase(row.and_then(|(phases, row)| phases.at(row, moment)));
                }
                match trace.at(lane, moment) {
                    Activity::Untraced => style::NOTHING,
                    Activity::Computing => style::COMPUTE,
                    Activity::Waiting(_) => style::WAIT,
                    Activity::Calling(_) => style::MPI,
                }
                .cells(1)
            };
            let name = Span::from(format!(
                "{:>8}",
                if lane.is_main { lane.rank.to_string() } else { format!("{}.{}", lane.rank, lane.thread) }
            ));
            let cells = (0..cells).map(cell).collect::<Vec<_>>();
            lines.push(
                [if index == self.cursor.row { name.reversed() } else { name }, " ".into()]
                    .into_iter()
                    .chain(cells.iter().cloned())
                    .collect::<Line>(),
            );
            let more = std::iter::once(Span::from(" ".repeat(MARGIN.into()))).chain(cells).collect::<Line>();
            lines.extend(
                std::iter::repeat_n(more, height.saturating_sub(2)).chain((height > 1).then(Line::default)),
            );
        }
        frame.render_widget(Paragraph::new(lines), rest);
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        if self.view == SERIES {
            return self.series.table();
        }
        let job = self.trace.as_ref().and(self.scope.ranks.first())?.job;
        let in_view = self.begin..self.begin + self.length;
        Some(("calls", views::timeline::calls(&self.scope, job, self.lanes.clone(), in_view)))
    }
}
