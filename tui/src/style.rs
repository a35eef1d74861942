//! Colours and shades. The colours are of middle brightness, for light and dark backgrounds, and apart
//! for colour-blind eyes. Nothing is told by colour alone: each has its own shade or number too.

use std::sync::LazyLock;

use rankscope_analyzer::analysis::groups::Split;
use rankscope_analyzer::analysis::phases;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

static COLOURED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));

#[derive(Clone, Copy, PartialEq)]
pub struct Ink(&'static str, u8);

pub const COMPUTE: Ink = Ink("█", 32);
pub const MPI: Ink = Ink("▒", 172);
pub const WAIT: Ink = Ink("░", 162);
pub const IO: Ink = Ink("▚", 36);
pub const NOTHING: Ink = Ink("·", 244);
const PHASES: [u8; 7] = [32, 172, 36, 162, 136, 98, 166];

fn colour(index: u8) -> Style {
    if *COLOURED { Style::new().fg(Color::Indexed(index)) } else { Style::new() }
}

impl Ink {
    pub fn style(self) -> Style {
        colour(self.1)
    }

    pub fn cells(self, count: usize) -> Span<'static> {
        Span::styled(self.0.repeat(count), self.style())
    }
}

pub fn phase(phase: Option<usize>) -> Span<'static> {
    phase.map_or(NOTHING.cells(1), |phase| {
        Span::styled(phases::symbol(phase).to_string(), colour(PHASES[phase % PHASES.len()]).bold())
    })
}

pub fn legend(entries: &[(Ink, &'static str)]) -> Vec<Span<'static>> {
    entries.iter().flat_map(|&(ink, name)| [" ".into(), ink.cells(2), format!(" {name} ").into()]).collect()
}

/// Computation, MPI and I/O, of which `whole` would fill `width` cells.
pub fn bar(split: Split, whole: u64, width: usize) -> Vec<Span<'static>> {
    let times = [split.compute, split.mpi, split.io];
    let edge = |parts: usize| {
        (times[..parts].iter().sum::<u64>() as f64 / whole.max(1) as f64 * width as f64).round() as usize
    };
    [COMPUTE, MPI, IO]
        .into_iter()
        .enumerate()
        .map(|(part, ink)| ink.cells(edge(part + 1) - edge(part)))
        .collect()
}

/// Which of `choices` is drawn in a column.
pub fn choice_at<'a>(names: impl IntoIterator<Item = &'a str>, column: u16) -> Option<usize> {
    names
        .into_iter()
        .scan(0, |end, name| {
            *end += name.len() + 3;
            Some(*end)
        })
        .position(|end| usize::from(column) < end)
}

/// The ways to show a screen, with the present one marked.
pub fn choices<'a>(names: impl IntoIterator<Item = &'a str>, current: usize) -> Line<'a> {
    let choice = |(at, name)| {
        [
            Span::from(" "),
            if at == current {
                Span::from(format!("[{name}]")).bold()
            } else {
                Span::styled(format!(" {name} "), NOTHING.style())
            },
        ]
    };
    names.into_iter().enumerate().flat_map(choice).collect()
}
