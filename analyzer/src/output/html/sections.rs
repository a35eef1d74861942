//! Views as sections of a page.

use itertools::Itertools;

use super::pictures;
use super::tables::{Anchor, Excerpt};
use crate::analysis::Scope;
use crate::base::text;
use crate::output::markup::escaped;
use crate::views::{self, Block, Table, View};

pub const LONGEST_PARAGRAPH: usize = 4000;

pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    /// It is empty where there is no data.
    pub body: String,
}

pub fn paragraph(words: &str) -> String {
    if words.is_empty() {
        String::new()
    } else {
        format!("<p>{}</p>\n", escaped(&text::clip(words, LONGEST_PARAGRAPH)))
    }
}

fn blocks<'a>(scope: &Scope<'a>, view: &View, most: usize) -> Vec<Block<'a>> {
    match (view.section, view.table) {
        (Some(section), _) => section(scope, most),
        (None, table) => Vec::from_iter(table.and_then(|table| table(scope).ok()).map(Block::Table)),
    }
}

fn table_in(block: Block) -> Option<Table> {
    if let Block::Table(table) | Block::LaterTable(table) = block { Some(table) } else { None }
}

/// Takes out those anchors that it has a row for. It has at most so many rows in a table, and so many blocks.
pub fn body(scope: &Scope, view: &View, most: usize, anchors: &mut Vec<Anchor>) -> String {
    if view.id == views::series::SERIES.id {
        return pictures::over_time(scope).unwrap_or_default();
    }
    let matrix = Some(scope).filter(|_| view.id == views::traffic::MATRIX.id).and_then(pictures::matrix);
    let mut html = String::new();
    let mut lines = Vec::new();
    let all = blocks(scope, view, most);
    let omitted = all.len().saturating_sub(most);
    for (index, block) in all.into_iter().take(most).enumerate() {
        if !matches!(block, Block::Line(_)) {
            html += &preformatted(std::mem::take(&mut lines));
        }
        match block {
            // The page draws its own matrix.
            Block::Line(_) if matrix.is_some() => {}
            Block::Line(line) => lines.push(line),
            Block::Bar(ledger) => html += &pictures::ledger_bar(&ledger),
            Block::Prose { label, text } if label.is_empty() => html += &paragraph(&text),
            Block::Prose { label, text } => {
                let text = escaped(&text::clip(&text, LONGEST_PARAGRAPH));
                html += &format!(
                    "<p class=\"labelled\"><b>{}</b><span>{text}</span></p>\n",
                    escaped(label.trim_end())
                );
            }
            Block::Table(table) | Block::LaterTable(table) => {
                let mut excerpt = Excerpt::of(table, most);
                if excerpt.lacks_rows()
                    && !anchors.is_empty()
                    && let Some(whole) = blocks(scope, view, most).into_iter().nth(index).and_then(table_in)
                {
                    excerpt.add_rows_for(anchors, whole);
                }
                // The ledger's bar says enough, and the findings should be in sight below it.
                html += &match excerpt.html(anchors) {
                    table if view.id == views::time::TIME.id => format!(
                        "<details><summary>Each part, with its spread over the ranks</summary>{table}</details>"
                    ),
                    table => table,
                };
            }
        }
    }
    html += &preformatted(lines);
    if omitted > 0 {
        html += &format!("<p class=\"note\">… and {} more.</p>\n", text::integer(omitted as u64));
    }
    match html.is_empty() {
        true => html,
        false if view.id == views::ranks::RANKS.id => pictures::ledgers(scope).unwrap_or_default() + &html,
        false if view.section.is_none() => paragraph(&(view.note)(scope)) + &html,
        false => html + &matrix.unwrap_or_default(),
    }
}

fn preformatted(lines: Vec<String>) -> String {
    let text = lines.iter().map(|line| escaped(&text::clip(line, LONGEST_PARAGRAPH))).join("\n");
    if text.trim().is_empty() { String::new() } else { format!("<pre>{}</pre>\n", text.trim_matches('\n')) }
}
