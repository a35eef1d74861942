//! Annotated source and assembly.

use std::fmt::{self, Write};

use super::{Grid, paragraph, share};
use crate::calls::{self, Listing, Row};
use crate::profile::FunctionId;
use crate::{Scope, text};

/// Functions with less of the time than this in their own code are not listed.
const SMALLEST: f64 = 0.01;
const MOST_FUNCTIONS: usize = 8;
/// Rows shown on each side of one that has samples.
const CONTEXT: usize = 3;

/// `None` is a gap. Shares are of `sampled`.
pub fn grid<'a>(scope: &Scope, rows: impl IntoIterator<Item = Option<&'a Row>>, sampled: u64) -> Grid {
    let gap = Row { label: "…".into(), ..Row::default() };
    Grid::new(&["self %", "self", "total %", "at", "<line", "<code"]).with(rows, usize::MAX, |row| {
        let row = row.unwrap_or(&gap);
        let unless_0 = |weight, cell: String| if weight > 0 { cell } else { String::new() };
        let (own, total) = (row.own, row.total);
        vec![
            unless_0(own, share(own, sampled)),
            unless_0(own, scope.weight(own)),
            unless_0(total, share(total, sampled)),
            row.label.clone(),
            row.position.clone(),
            text::clip(&row.text, super::grid::NAME_ROOM),
        ]
    })
}

fn section(
    scope: &Scope,
    most: usize,
    out: &mut String,
    list: impl Fn(FunctionId) -> Result<Listing, String>,
) -> fmt::Result {
    let (flat, focused) = (calls::flat(scope), scope.options.filter.focused(scope.code()));
    let is_wanted = |&(id, row): &(FunctionId, &calls::FunctionRow)| match &focused {
        Some(focused) => focused[id.index()],
        None => row.own.sum as f64 >= SMALLEST * flat.sampled as f64 && !["", "MPI"].contains(&row.module),
    };
    let most = if most == usize::MAX { most } else { most.min(MOST_FUNCTIONS) };
    for (id, function) in flat.rows.iter().filter_map(|row| Some((row.id?, row))).filter(is_wanted).take(most)
    {
        let name = format!("{}{}", if out.is_empty() { "  " } else { "\n  " }, text::plain(function.name));
        match list(id) {
            Err(reason) => writeln!(out, "{name}: {}", text::plain(&reason))?,
            Ok(listing) => {
                writeln!(out, "{name}, in {}", text::plain(&listing.title))?;
                listing.warning.iter().try_for_each(|warning| paragraph(out, "  Note: ", warning))?;
                write!(
                    out,
                    "{}",
                    grid(scope, listing.excerpt(CONTEXT), flat.sampled).without_empty_columns()
                )?;
            }
        }
    }
    Ok(())
}

pub(super) fn source_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    let lines = calls::lines(scope);
    section(scope, most, out, |function| calls::source(scope, &lines, function))
}

pub(super) fn assembly_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    section(scope, most, out, |function| calls::assembly(scope, function))
}
