//! Functions and call trees.

use std::fmt::{self, Write};

use super::{Grid, paragraph, share, spread_cells, with_spread_if_useful};
use crate::calls::{self, Direction, Flat, Tree};
use crate::{Scope, text};

/// The report leaves out branches with less of the time than this.
const SMALLEST_BRANCH: f64 = 0.01;
/// Deeper levels are not indented further.
const MAX_INDENT: usize = 30;

pub fn basis(scope: &Scope) -> String {
    let basis = calls::basis(scope);
    format!(
        "From {}; {} of their stacks were cut short.",
        text::count(basis.samples, "sample"),
        share(basis.cut, basis.samples)
    )
}

pub fn functions(scope: &Scope, flat: &Flat, most: usize) -> Grid {
    let (sampled, unsampled): (Vec<_>, Vec<_>) = flat.rows.iter().partition(|row| row.id.is_some());
    let cells = |row: &calls::FunctionRow| {
        let share = |time| if row.id.is_some() { share(time, flat.sampled) } else { String::new() };
        let times = vec![share(row.own.sum), text::time(row.own.sum), share(row.total.sum)];
        [times, spread_cells(scope, &row.own), vec![row.name.into(), row.module.into()]].concat()
    };
    let grid =
        Grid::new(&["self %", "self", "total %", "min", "mean", "max", "slowest", "<function", "<module"]);
    with_spread_if_useful(scope, grid.with(sampled, most, cells).with(unsampled, usize::MAX, cells))
}

pub(super) fn functions_section(scope: &Scope, rows: usize, out: &mut String) -> fmt::Result {
    let flat = calls::flat(scope);
    if flat.sampled == 0 {
        return Ok(());
    }
    paragraph(out, "  ", &basis(scope))?;
    write!(out, "{}", functions(scope, &flat, rows))
}

/// `nodes` are given with their depths, and `marker` goes before each name.
pub fn tree(
    scope: &Scope,
    tree: &Tree,
    nodes: impl Iterator<Item = (usize, usize)>,
    marker: impl Fn(usize) -> &'static str,
) -> Grid {
    let grid = Grid::new(&["total %", "total", "self", "min", "mean", "max", "slowest", "<function"]);
    let grid = grid.with(nodes, usize::MAX, |(index, depth)| {
        let node = &tree.nodes[index];
        let name = format!(
            "{}{}{}",
            " ".repeat(depth.min(MAX_INDENT)),
            marker(index),
            scope.code().name(node.function)
        );
        let own = if node.own > 0 { text::time(node.own) } else { String::new() };
        [
            vec![share(node.total.sum, tree.sampled), text::time(node.total.sum), own],
            spread_cells(scope, &node.total),
            vec![name],
        ]
        .concat()
    });
    with_spread_if_useful(scope, grid)
}

pub(super) fn tree_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    let calls = calls::tree(scope, Direction::TopDown);
    if calls.sampled == 0 {
        return Ok(());
    }
    let large = |node: usize| calls.nodes[node].total.sum as f64 >= SMALLEST_BRANCH * calls.sampled as f64;
    writeln!(out, "  Branches under {} are left out.", text::percent(SMALLEST_BRANCH))?;
    write!(out, "{}", tree(scope, &calls, calls.walk(large).filter(|&(node, _)| large(node)), |_| ""))
}
