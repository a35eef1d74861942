//! Colours and shades. The colours are of middle brightness, for light and dark backgrounds, and apart
//! for colour-blind eyes. Nothing is told by colour alone: each has its own shade or number too.

use std::sync::LazyLock;

use rankscope_analyzer::analysis::ledger::{Ledger, Part};
use rankscope_analyzer::analysis::phases;
use rankscope_analyzer::output::bar;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

static COLOURED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));

#[derive(Clone, Copy, PartialEq)]
pub struct Ink(&'static str, u8);

pub const COMPUTE: Ink = Ink("█", 32);
pub const MPI: Ink = Ink("▒", 172);
pub const WAIT: Ink = Ink("░", 162);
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

fn ink(part: Part) -> Ink {
    let colour = match part {
        Part::StartUp | Part::ShutDown | Part::Profiler | Part::Paused => NOTHING.1,
        Part::Compute => COMPUTE.1,
        Part::MpiWait => WAIT.1,
        Part::MpiTransfer => MPI.1,
        Part::Io => 36,
        Part::System => 98,
        Part::ThreadWait | Part::Blocked => 136,
        Part::NoCore => 166,
    };
    Ink(bar::glyph(part), colour)
}

/// A ledger, of which `whole` would fill `width` cells.
pub fn bar(ledger: &Ledger, whole: u64, width: usize) -> Vec<Span<'static>> {
    bar::cells(ledger, whole, width).into_iter().map(|(part, count)| ink(part).cells(count)).collect()
}

/// A ledger's bar after a label, and its legend below that.
pub fn labelled_bar(label: String, ledger: &Ledger, width: u16) -> Vec<Line<'static>> {
    const WIDEST: usize = 120;
    if ledger.total() == 0 {
        return Vec::new();
    }
    let indent = " ".repeat(label.len());
    let room = usize::from(width).saturating_sub(label.len() + 1).min(WIDEST);
    let first = std::iter::once(label.bold()).chain(bar(ledger, ledger.total(), room)).collect();
    let legend = bar::legend(ledger, room).into_iter().map(|line| {
        let parts = line.into_iter().flat_map(|(part, words)| [ink(part).cells(1), words.into()]);
        std::iter::once(Span::from(indent.clone())).chain(parts).collect()
    });
    std::iter::once(first).chain(legend).collect()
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
