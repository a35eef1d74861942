//! A ledger as a bar. Each part has its own character, so that it reads with no colour.

use strum::VariantArray;

use crate::analysis::ledger::{Ledger, Part};
use crate::base::text;

/// A smaller part is left out of the legend.
const LEAST_SHARE: f64 = 0.01;

pub fn glyph(part: Part) -> &'static str {
    match part {
        Part::StartUp | Part::ShutDown => "·",
        Part::Compute => "█",
        Part::System => "▓",
        Part::Io => "▚",
        Part::ThreadWait => "t",
        Part::Blocked => "z",
        Part::NoCore => "x",
        Part::MpiWait => "░",
        Part::MpiTransfer => "▒",
        Part::Profiler => "p",
        Part::Paused => "_",
    }
}

pub fn label(part: Part) -> &'static str {
    match part {
        Part::StartUp => "start-up",
        Part::Io => "I/O",
        Part::ThreadWait => "thread wait",
        Part::NoCore => "no core",
        Part::MpiWait => "MPI wait",
        Part::MpiTransfer => "MPI transfer",
        Part::ShutDown => "shut-down",
        Part::Compute | Part::System | Part::Blocked | Part::Profiler | Part::Paused => part.name(),
    }
}

/// Each part with its number of cells, where `whole` would fill `width`.
pub fn cells(ledger: &Ledger, whole: u64, width: usize) -> Vec<(Part, usize)> {
    let mut time = 0;
    let mut drawn = 0;
    let mut cells = Vec::new();
    for &part in Part::VARIANTS {
        time += ledger.time(part);
        let edge = (time as f64 / whole.max(1) as f64 * width as f64).round() as usize;
        cells.push((part, edge - drawn));
        drawn = edge;
    }
    cells
}

/// The parts that are worth naming, each with its words, in lines of at most `width` columns.
pub fn legend(ledger: &Ledger, width: usize) -> Vec<Vec<(Part, String)>> {
    let mut lines: Vec<Vec<(Part, String)>> = Vec::new();
    let mut room = 0;
    for &part in Part::VARIANTS {
        let share = ledger.time(part) as f64 / ledger.total().max(1) as f64;
        if share < LEAST_SHARE {
            continue;
        }
        let words = format!(" {} {:.0}%  ", label(part), 100.0 * share);
        let needed = 1 + text::width(&words);
        if lines.is_empty() || needed > room + 2 {
            lines.push(Vec::new());
            room = width;
        }
        room = room.saturating_sub(needed);
        lines.last_mut().expect("a line was just begun").push((part, words));
    }
    lines
}

/// The bar after `margin`, and its legend below it.
pub fn lines(ledger: &Ledger, margin: &str, width: usize) -> String {
    let indent = text::width(margin);
    let room = width.saturating_sub(indent);
    let bar: String = cells(ledger, ledger.total(), room)
        .into_iter()
        .map(|(part, count)| glyph(part).repeat(count))
        .collect();
    let mut lines = format!("{margin}{bar}\n");
    for line in legend(ledger, room) {
        let line: String = line.into_iter().map(|(part, words)| glyph(part).to_owned() + &words).collect();
        lines += &format!("{:indent$}{}\n", "", line.trim_end());
    }
    lines
}
