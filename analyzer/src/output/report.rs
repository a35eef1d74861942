//! Views as sections of text.

use super::{Grid, bar};
use crate::analysis::Scope;
use crate::base::{Result, pool, text};
use crate::views::{Block, MakeTable, VIEWS, View};

/// Prose is wrapped to this.
pub(super) const WIDTH: usize = 80;
pub(super) const MARGIN: &str = "  ";

#[derive(Clone, Copy)]
pub struct Style {
    /// The most rows in each table.
    pub top: usize,
    /// Views that can have rows for each rank.
    pub per_rank: bool,
}

impl Style {
    pub fn top(top: usize) -> Style {
        Style { top, per_rank: false }
    }
}

/// The named sections, or with none named, the main ones that have data.
pub fn report(scope: &Scope, named: &[&View], style: Style) -> String {
    if named.is_empty() {
        let main: Vec<&View> = VIEWS.iter().copied().filter(|view| view.is_main).collect();
        return sections_with_data(scope, &main, style);
    }
    let section = |view: &&View| {
        let body = match body(scope, view, style) {
            Ok(body) if body.is_empty() => paragraph(MARGIN, view.when_empty, WIDTH),
            Ok(body) => body,
            Err(lack) => paragraph(MARGIN, &text::as_sentence(&lack.to_string()), WIDTH),
        };
        titled(view, &body)
    };
    pool::map_apart(named, section).join("\n")
}

pub fn sections_with_data(scope: &Scope, views: &[&View], style: Style) -> String {
    let section =
        |view: &&View| Some(titled(view, &body(scope, view, style).ok().filter(|body| !body.is_empty())?));
    pool::map_apart(views, section).into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub(super) fn titled(view: &View, body: &str) -> String {
    format!("{}\n{}\n{body}", view.title, "=".repeat(view.title.len()))
}

/// Empty where there is no data.
fn body(scope: &Scope, view: &View, style: Style) -> Result<String> {
    let plain = |make: MakeTable| {
        let grid = Grid::of(make(scope)?, style.top);
        Ok(if grid.lines.is_empty() {
            String::new()
        } else {
            paragraph(MARGIN, &(view.note)(scope), WIDTH) + &grid.to_string()
        })
    };
    match (view.per_rank.filter(|_| style.per_rank), view.section, view.table) {
        (Some(per_rank), ..) => plain(per_rank),
        (None, Some(section), _) => {
            Ok(section(scope, style.top).into_iter().map(|one| block(one, style.top)).collect())
        }
        (None, None, table) => table.map_or(Ok(String::new()), plain),
    }
}

fn block(block: Block, top: usize) -> String {
    let unless_empty =
        |gap: &str, grid: Grid| if grid.lines.is_empty() { String::new() } else { format!("{gap}{grid}") };
    match block {
        Block::Prose { label, text } => paragraph(&format!("{MARGIN}{label}"), &text, WIDTH),
        Block::Bar(ledger) => bar::lines(&ledger, MARGIN, WIDTH),
        Block::Line(line) => format!("{MARGIN}{line}").trim_end().to_owned() + "\n",
        Block::Table(table) => unless_empty("", Grid::of(table, top)),
        Block::LaterTable(table) => unless_empty("\n", Grid::of(table, top)),
    }
}

/// Wraps a paragraph after a first-line label, and indents the rest to match.
pub(super) fn paragraph(label: &str, body: &str, width: usize) -> String {
    let indent = text::width(label);
    let mut lines = String::new();
    for line in text::wrap(body, width.saturating_sub(indent)).iter().filter(|_| !body.is_empty()) {
        lines += &format!("{:indent$}{line}\n", if lines.is_empty() { label } else { "" });
    }
    lines
}
