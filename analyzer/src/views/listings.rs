//! Annotated source and assembly.

use super::cell::{Line, Value, share};
use super::functions::NO_SAMPLES;
use super::spreads::in_measure;
use super::table::Length;
use super::{Block, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::calls::{self, FunctionRow, Listing, Row};
use crate::base::text;
use crate::model::FunctionId;

/// Functions with less of the time than this in their own code are not listed.
const SMALLEST: f64 = 0.01;
const MOST_FUNCTIONS: usize = 8;
/// Rows shown on each side of one that has samples.
const CONTEXT: usize = 3;

pub static SOURCE: View = View {
    id: "source",
    title: "Source",
    when_empty: NO_SAMPLES,
    section: Some(|scope, most| {
        let lines = calls::lines(scope);
        section(scope, most, |function| calls::source(scope, &lines, function))
    }),
    screen: Screen::Own(Tab::Calls),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static ASSEMBLY: View = View {
    id: "assembly",
    title: "Assembly",
    when_empty: NO_SAMPLES,
    section: Some(|scope, most| section(scope, most, |function| calls::assembly(scope, function))),
    screen: Screen::Own(Tab::Calls),
    is_of_totals: true,
    ..View::DEFAULT
};

/// Shares are of `sampled`.
pub fn table<'a>(scope: &Scope, rows: Vec<Row>, sampled: u64) -> Table<'a> {
    Table::of(rows)
        .column("at", |row| Value::Text(row.label.clone().into()))
        .column("position", |row| row.position.clone())
        .column("code", |row| Line(row.text.clone()))
        .weight(scope, "self", |row| row.own)
        .weight(scope, "total", |row| row.total)
        .column("self_share", move |row| share(row.own, sampled))
        .column("total_share", move |row| share(row.total, sampled))
        .show_unless_zero("self_share", "self %")
        .show_unless_zero(&in_measure(scope, "self"), "self")
        .show_unless_zero("total_share", "total %")
        .show("at", "at")
        .show("position", "line")
        .show("code", "code")
        .length(Length::Whole)
        .build()
}

fn section<'a>(
    scope: &Scope<'a>,
    most: usize,
    list: impl Fn(FunctionId) -> Result<Listing, String>,
) -> Vec<Block<'a>> {
    let flat = calls::flat(scope);
    let focused = scope.options.filter.focused(scope.code());
    let is_wanted = |&(id, row): &(FunctionId, &FunctionRow)| match &focused {
        Some(focused) => focused[id.index()],
        None => row.own.sum as f64 >= SMALLEST * flat.sampled as f64 && !["", "MPI"].contains(&row.module),
    };
    let most = if most == usize::MAX { most } else { most.min(MOST_FUNCTIONS) };
    let gap = Row { label: "…".into(), ..Row::default() };
    let mut blocks = Vec::new();
    for (id, function) in flat.rows.iter().filter_map(|row| Some((row.id?, row))).filter(is_wanted).take(most)
    {
        if !blocks.is_empty() {
            blocks.push(Block::Line(String::new()));
        }
        let name = text::plain(function.name);
        match list(id) {
            Err(reason) => blocks.push(Block::Line(format!("{name}: {}", text::plain(&reason)))),
            Ok(listing) => {
                blocks.push(Block::Line(format!("{name}, in {}", text::plain(&listing.title))));
                blocks.extend(listing.warning.iter().map(|warning| Block::labelled("Note: ", warning)));
                let rows = listing.excerpt(CONTEXT).into_iter().map(|row| row.unwrap_or(&gap).clone());
                blocks.push(Block::Table(table(scope, rows.collect(), flat.sampled)));
            }
        }
    }
    blocks
}
