//! The default report: what matters most of any run, in about a hundred lines that fit the terminal.

use itertools::Itertools;

use super::bar;
use super::grid::{self, Grid};
use super::report::{MARGIN, WIDTH, paragraph, titled};
use crate::analysis::Scope;
use crate::base::{pool, text};
use crate::views::table::{Layout, Length, Row};
use crate::views::{Block, Brief, Table, VIEWS, View};

const HEIGHT: usize = 100;
/// Tables give up rows until the report fits, but keep this many.
const FEWEST_ROWS: usize = 3;
/// A row with less of the run than this is left out.
const LEAST_SHARE: f64 = 0.01;
/// A section has at most this many paragraphs, such as notes.
const MOST_PARAGRAPHS: usize = 12;

enum Piece<'a> {
    Text(String),
    Rows { layout: Layout, rows: Vec<Row<'a>>, has_more: bool },
}

impl<'a> Piece<'a> {
    fn of_table(mut table: Table<'a>) -> Option<Piece<'a>> {
        let (mut rows, omitted) = grid::first_rows(&mut table, Brief::MOST_ROWS);
        let has_more = omitted > 0 && rows.last().is_some_and(|row| row.share == 1.0);
        rows.retain(|row| row.share >= LEAST_SHARE);
        (!rows.is_empty()).then_some(Piece::Rows { layout: table.layout, rows, has_more })
    }

    fn of_block(block: Block<'a>, width: usize) -> Option<Piece<'a>> {
        let text = match block {
            Block::Table(table) | Block::LaterTable(table) => return Piece::of_table(table),
            Block::Prose { label, text } => paragraph(&format!("{MARGIN}{label}"), &text, width.min(WIDTH)),
            Block::Line(line) => text::clip(&format!("{MARGIN}{line}"), width).trim_end().to_owned() + "\n",
            Block::Bar(ledger) => bar::lines(&ledger, MARGIN, width.min(WIDTH)),
        };
        (!text.is_empty()).then_some(Piece::Text(text))
    }

    fn show(&self, most: usize, width: usize) -> String {
        let (layout, rows, has_more) = match self {
            Piece::Text(text) => return text.clone(),
            Piece::Rows { layout, rows, has_more } => (layout, rows, has_more),
        };
        let is_weighed = rows.iter().any(|row| row.share < 1.0);
        let most = if layout.length == Length::Whole && !is_weighed { Brief::MOST_ROWS } else { most };
        // The sort is stable, and no branch of a tree is larger than its parent, so none is left without one.
        let largest = (0..rows.len()).sorted_by(|&one, &other| rows[other].share.total_cmp(&rows[one].share));
        let chosen = largest.take(most).sorted().map(|index| rows[index].clone()).collect_vec();
        let mut grid = Grid::new(&grid::without_empty_columns(layout.clone(), &chosen), &chosen);
        let mut widths = grid.widths();
        grid.fit(&mut widths, width);
        let mut lines = std::iter::once(&grid.headings)
            .chain(&grid.lines)
            .map(|cells| grid.line(cells, &widths).trim_end().to_owned());
        let is_cut = !is_weighed && (*has_more || chosen.len() < rows.len());
        lines.join("\n") + if is_cut { "\n  … and more\n" } else { "\n" }
    }
}

fn pieces<'a>(scope: &Scope<'a>, view: &View, width: usize) -> Vec<Piece<'a>> {
    let mut blocks = match (view.brief, view.table) {
        (Brief::Section(section), _) => section(scope, FEWEST_ROWS),
        (Brief::Table, Some(table)) => Vec::from_iter(table(scope).ok().map(Block::Table)),
        _ => Vec::new(),
    };
    if blocks.len() > MOST_PARAGRAPHS {
        let more = blocks.len() - MOST_PARAGRAPHS;
        blocks.truncate(MOST_PARAGRAPHS);
        blocks.push(Block::Line(format!("… and {more} more")));
    }
    blocks.into_iter().filter_map(|block| Piece::of_block(block, width)).collect()
}

pub fn brief(scope: &Scope, width: usize) -> String {
    let views = VIEWS.iter().copied().filter(|view| !matches!(view.brief, Brief::Nothing)).collect_vec();
    let sections = pool::map_apart(&views, |view| pieces(scope, view, width));
    let more = "Rows under 1% are left out, and ~ marks an estimate. Name a section for all of it, or add --top 0 \
                for everything; \"rankscope report --help\" lists the sections.";
    let with_rows = |most: usize| {
        let with_data = views.iter().zip(&sections).filter(|(_, pieces)| !pieces.is_empty());
        let body = |pieces: &[Piece]| pieces.iter().map(|piece| piece.show(most, width)).join("");
        with_data
            .map(|(view, pieces)| titled(view, &body(pieces)))
            .chain([paragraph("", more, width.min(WIDTH))])
            .join("\n")
    };
    let mut reports = (FEWEST_ROWS + 1..=Brief::MOST_ROWS).rev().map(with_rows);
    reports.find(|report| report.lines().count() <= HEIGHT).unwrap_or_else(|| with_rows(FEWEST_ROWS))
}
