//! The phases: their figures, their bursts as a scatter plot, and a strip over time for each rank.

use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::phases::{self, folding};
use rankscope_analyzer::base::text;
use rankscope_analyzer::views::phases::PHASES;
use rankscope_analyzer::views::{self, Table};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::{Action, Keys, Screen, job_label, largest_job, top};
use crate::command::Command;
use crate::style;
use crate::table::{self, List};

const MOST_POINTS: usize = 10_000;
/// The folded burst is drawn only if it leaves the plot so many lines.
const LEAST_PLOT: u16 = 5;
const MARGIN: u16 = 10;

/// A burst's place across the plot, the logarithm of its duration, and its phase.
type Point = (f64, f64, usize);

pub struct Phases<'a> {
    found: Option<phases::Phases<'a>>,
    prose: String,
    list: List<'a>,
    points: Vec<Point>,
    /// Across the plot is IPC, and not time.
    by_ipc: bool,
    span: (u64, u64),
    /// By phase, the lines of its folded burst.
    folded: Vec<Vec<String>>,
}

impl<'a> Phases<'a> {
    pub fn new(scope: &Scope<'a>) -> Phases<'a> {
        let scope = largest_job(scope);
        let found = phases::phases(&scope).filter(|found| !found.phases.is_empty());
        let span = scope.jobs().next().map_or((0, 0), |(_, job)| job.timeline.span());
        let pieces = || {
            found
                .iter()
                .flat_map(|found| &found.rows)
                .flat_map(|row| row.pieces.iter())
                .filter(|piece| piece.phase != u32::MAX)
        };
        let by_ipc = 2 * pieces().filter(|piece| piece.counts.is_some()).count() > pieces().count();
        let point = |piece: &phases::Piece| {
            let across = if by_ipc {
                piece.counts.map(|(instructions, cycles)| instructions as f64 / cycles as f64)?
            } else {
                piece.begin.saturating_sub(span.0) as f64
            };
            Some((across, (piece.duration().max(1) as f64).ln(), piece.phase as usize))
        };
        let picture = |found, phase| {
            let folded = folding::of_phase(&scope, found, phase);
            folded.map(|folded| views::folding::picture(scope.code(), &folded)).unwrap_or_default()
        };
        // A prime step keeps out of step with the phases.
        let step =
            [1, 101, 1009].into_iter().find(|step| pieces().count() / step <= MOST_POINTS).unwrap_or(1009);
        Phases {
            prose: found
                .as_ref()
                .map(|found| views::phases::describe(&scope, found) + &job_label(&scope))
                .unwrap_or_default(),
            list: List::new(views::phases::table(&scope, found.as_slice())),
            points: pieces().step_by(step).filter_map(point).collect(),
            folded: found
                .iter()
                .flat_map(|found| (0..found.phases.len()).map(|phase| picture(found, phase)))
                .collect(),
            by_ipc,
            span,
            found,
        }
    }

    fn draw_plot(&self, frame: &mut Frame, area: Rect) {
        let [plot, axis] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
        let width = plot.width.saturating_sub(MARGIN + 1);
        let height = plot.height;
        if width == 0 || height < 2 || self.points.is_empty() {
            return;
        }
        let bounds = self.points.iter().fold((0.0f64, f64::MAX, f64::MIN), |(right, low, high), point| {
            (right.max(point.0), low.min(point.1), high.max(point.1))
        });
        // At least a factor of four, so that the noise of one phase does not fill the plot.
        let margin = (4f64.ln() - (bounds.2 - bounds.1)).max(0.0) / 2.0;
        let right =
            if self.by_ipc { bounds.0.ceil() } else { self.span.1.saturating_sub(self.span.0) as f64 };
        let low = bounds.1 - margin;
        let high = bounds.2 + margin;
        let label = |line: u16| {
            if line == 0 || line == height - 1 || line == height / 2 {
                text::mean_time((high - (high - low) * f64::from(line) / f64::from(height - 1)).exp())
            } else {
                String::new()
            }
        };
        frame.render_widget(
            Paragraph::new(
                (0..height).map(|line| Line::from(format!("{:>8} │", label(line)))).collect::<Vec<_>>(),
            ),
            plot,
        );
        let chosen = self.list.cursor.row;
        for &(across, up, phase) in self
            .points
            .iter()
            .filter(|point| point.2 != chosen)
            .chain(self.points.iter().filter(|point| point.2 == chosen))
        {
            let x = ((across / right).min(1.0) * f64::from(width - 1)).round() as u16;
            let y = ((high - up) / (high - low) * f64::from(height - 1)).round() as u16;
            let mark = style::phase(Some(phase));
            frame.buffer_mut()[(plot.x + MARGIN + x, plot.y + y)]
                .set_symbol(&mark.content)
                .set_style(mark.style);
        }
        let (title, end) = if self.by_ipc {
            (" each burst's length against its IPC ", format!(" {right}"))
        } else {
            (
                " each burst's length, and each rank's phases, over time ",
                format!(" {}", text::mean_time(right)),
            )
        };
        frame.render_widget(
            Line::from(format!(
                "{:>8} └{title:─^1$}{end}",
                0,
                usize::from(width).saturating_sub(text::width(&end))
            )),
            axis,
        );
    }
}

impl Screen for Phases<'_> {
    fn keys(&self) -> Keys {
        &[("↑↓", "phase in front"), ("c", "choose ranks")]
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        if *command == Command::Back {
            Some(Action::Leave)
        } else {
            (!self.list.apply(command)).then_some(Action::NotFound)
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        let Some(found) = &self.found else {
            return table::say(frame, area, PHASES.when_empty);
        };
        let [prose, rest] = top(
            area,
            if self.prose.is_empty() {
                0
            } else {
                text::wrap(&self.prose, usize::from(area.width).saturating_sub(2)).len() as u16
            },
        );
        table::say(frame, prose, &self.prose);
        let every = found.rows.len().div_ceil(usize::from(area.height / 3).max(1));
        let strips = found.rows.len().div_ceil(every) + usize::from(self.by_ipc);
        let heights = [
            Constraint::Length((self.list.len() as u16 + 1).min(area.height / 3)),
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(strips as u16),
        ];
        let [list, _, plot, strip] = Layout::vertical(heights).areas(rest);
        self.list.draw(frame, list, true);
        let folded = self.folded.get(self.list.cursor.row).map_or(&[][..], Vec::as_slice);
        let room = if plot.height >= LEAST_PLOT + folded.len() as u16 { folded.len() as u16 } else { 0 };
        let [inside, plot] = top(plot, room);
        frame.render_widget(
            Paragraph::new(folded.iter().map(|line| Line::from(format!(" {line}"))).collect::<Vec<_>>()),
            inside,
        );
        self.draw_plot(frame, plot);
        let cells = u64::from(area.width.saturating_sub(MARGIN + 1));
        let step = self.span.1.saturating_sub(self.span.0) / cells.max(1);
        let line = |row: &phases::Row| {
            let phases =
                (0..cells).map(|cell| style::phase(found.over(row, self.span.0 + cell * step, step, cell)));
            std::iter::once(Span::from(format!("{:>9} ", format!("rank {}", row.lane.rank))))
                .chain(phases)
                .collect::<Line>()
        };
        let caption = self.by_ipc.then(|| Line::from(format!(" Phases over {}:", text::time(step * cells))));
        frame.render_widget(
            Paragraph::new(
                caption.into_iter().chain(found.rows.iter().step_by(every).map(line)).collect::<Vec<_>>(),
            ),
            strip,
        );
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        Some((PHASES.id, self.list.table()?))
    }
}
