//! Functions and call trees.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Grid, paragraph, share, spread_cells_in, with_spread_if_useful, write_if_any};
use crate::calls::{self, Direction, Flat, Tree};
use crate::profile::Weight;
use crate::spread::Spread;
use crate::{Scope, text};

/// The report leaves out branches with less of the time than this.
const SMALLEST_BRANCH: f64 = 0.01;
/// Deeper levels are not indented further.
const MAX_INDENT: usize = 30;

pub fn basis(scope: &Scope) -> String {
    let basis = calls::basis(scope);
    let all: u64 = scope.ranks.iter().flat_map(|rank| &rank.samples).map(|sample| sample.weight).sum();
    let samples = match scope.options.filter.keeps_all() {
        true => text::count(basis.samples, "sample"),
        false => format!(
            "the {} that the filters keep, in {}",
            share(calls::Paths::of(scope).total(), all),
            text::count(basis.samples, "sample")
        ),
    };
    if basis.estimated {
        return format!(
            "From {samples}. Totals are estimates, which take every call of a function to cost the same."
        );
    }
    let of = if let Weight::Event(event) = &scope.profile.weight {
        format!(" of {event}, which the figures count")
    } else {
        String::new()
    };
    format!("From {samples}{of}; {} of their stacks were cut short.", share(basis.cut, basis.samples))
}

fn spread_cells(scope: &Scope, spread: &Spread) -> Vec<String> {
    spread_cells_in(&scope.profile.weight, scope, spread)
}

/// A table of own and total weights, with `names` as its last columns.
fn shares_grid(names: &[&str]) -> Grid {
    Grid::new(&[&["self %", "self", "total %", "min", "mean", "max", "slowest"], names].concat())
}

fn shares_row(
    scope: &Scope,
    own: &Spread,
    total: &Spread,
    sampled: Option<u64>,
    names: Vec<String>,
) -> Vec<String> {
    let share = |weight| sampled.map(|sampled| share(weight, sampled)).unwrap_or_default();
    [vec![share(own.sum), scope.weight(own.sum), share(total.sum)], spread_cells(scope, own), names].concat()
}

pub fn functions(scope: &Scope, flat: &Flat, most: usize) -> Grid {
    let (sampled, unsampled): (Vec<_>, Vec<_>) = flat.rows.iter().partition(|row| row.id.is_some());
    let cells = |row: &calls::FunctionRow| {
        let names = vec![text::or_dash(row.calls, text::integer), row.name.into(), row.module.into()];
        shares_row(scope, &row.own, &row.total, row.id.map(|_| flat.sampled), names)
    };
    let grid = shares_grid(&["calls", "<function", "<module"]).with(sampled, most, cells).with(
        unsampled,
        usize::MAX,
        cells,
    );
    with_spread_if_useful(scope, grid).without_empty_columns()
}

pub(super) fn libraries_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    let libraries = calls::libraries(scope);
    let sampled = calls::Paths::of(scope).total();
    let grid = shares_grid(&["<library"]).with(
        libraries.iter().filter(|library| library.total.sum > 0),
        most,
        |library| shares_row(scope, &library.own, &library.total, Some(sampled), vec![library.key.into()]),
    );
    write_if_any(with_spread_if_useful(scope, grid), out)
}

pub(super) fn lines_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    let (code, lines) = (scope.code(), calls::lines(scope));
    let sampled = lines.iter().map(|line| line.own.sum).sum();
    let placed = lines
        .iter()
        .filter(|line| line.own.sum > 0)
        .filter_map(|line| Some((line, code.position(line.key)?)));
    let grid = shares_grid(&["<line", "<function"]).with(placed, most, |(line, position)| {
        shares_row(
            scope,
            &line.own,
            &line.total,
            Some(sampled),
            vec![position, code.name(line.key.function).into()],
        )
    });
    write_if_any(with_spread_if_useful(scope, grid), out)
}

/// As gprof prints it: each function, with its callers above and its callees below.
pub(super) fn graph_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    let (flat, edges) = (calls::flat(scope), calls::graph(scope));
    let callers = edges.iter().into_group_map_by(|edge| edge.callee);
    let callees = edges.iter().into_group_map_by(|edge| edge.caller);
    let mut grid =
        Grid::new(&["total %", "total", "self", "min", "mean", "max", "slowest", "calls", "<function"]);
    let row = |total: &Spread, own, calls: Option<u64>, name: String| {
        let weights = vec![share(total.sum, flat.sampled), scope.weight(total.sum), scope.weight(own)];
        [weights, spread_cells(scope, total), vec![calls.map(text::integer).unwrap_or_default(), name]]
            .concat()
    };
    let functions = flat
        .rows
        .iter()
        .filter_map(|row| Some((row.id?, row)))
        .sorted_by_key(|(_, row)| std::cmp::Reverse(row.total.sum));
    grid.omitted = functions.len().saturating_sub(most);
    for (id, function) in functions.take(most) {
        let edge_row = |edge: &calls::Edge, word, other| {
            row(&edge.total, edge.own, edge.calls, format!("    {word} {}", scope.code().name(other)))
        };
        grid.rows.extend((!grid.rows.is_empty()).then(|| vec![String::new(); grid.headings.len()]));
        grid.rows.extend(
            callers.get(&id).into_iter().flatten().rev().map(|edge| edge_row(edge, "from", edge.caller)),
        );
        grid.rows.push(row(&function.total, function.own.sum, function.calls, function.name.into()));
        grid.rows
            .extend(callees.get(&id).into_iter().flatten().map(|edge| edge_row(edge, "to", edge.callee)));
    }
    write_if_any(with_spread_if_useful(scope, grid).without_empty_columns(), out)
}

pub(super) fn functions_section(scope: &Scope, rows: usize, out: &mut String) -> fmt::Result {
    let flat = calls::flat(scope);
    if flat.rows.iter().all(|row| row.id.is_none()) {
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
        let own = if node.own > 0 { scope.weight(node.own) } else { String::new() };
        [
            vec![share(node.total.sum, tree.sampled), scope.weight(node.total.sum), own],
            spread_cells(scope, &node.total),
            vec![name],
        ]
        .concat()
    });
    with_spread_if_useful(scope, grid)
}

pub(super) fn tree_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    write_tree(scope, Direction::TopDown, out)
}

pub(super) fn bottom_up_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    write_tree(scope, Direction::BottomUp, out)
}

fn write_tree(scope: &Scope, direction: Direction, out: &mut String) -> fmt::Result {
    let calls = calls::tree(scope, direction);
    let smallest =
        Some(scope.options.filter.min_share).filter(|&share| share > 0.0).unwrap_or(SMALLEST_BRANCH);
    if calls.sampled == 0 {
        return Ok(());
    }
    let large = |node: usize| calls.nodes[node].total.sum as f64 >= smallest * calls.sampled as f64;
    writeln!(out, "  Branches under {} are left out; --min-share changes that.", text::percent(smallest))?;
    write!(out, "{}", tree(scope, &calls, calls.walk(large).filter(|&(node, _)| large(node)), |_| ""))
}
