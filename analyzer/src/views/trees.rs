//! Call trees, and the call graph.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;

use super::cell::{Term, share};
use super::functions::NO_SAMPLES;
use super::spreads::in_measure;
use super::table::{Builder, Length};
use super::{Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::calls::{self, Direction, Tree};
use crate::analysis::spread::{Spread, ratio};
use crate::base::text;
use crate::model::{FunctionId, Source};

/// Branches with less of the time than this are left out.
const SMALLEST_BRANCH: f64 = 0.01;
/// Unless the user chooses a share, only the largest so many are shown. Deep recursion makes thousands.
const MOST_ROWS: usize = 300;

pub static TREE: View = View {
    id: "tree",
    title: "Call tree",
    when_empty: NO_SAMPLES,
    table: Some(|scope| Ok(large_branches(scope, Direction::TopDown))),
    note: left_out,
    is_main: true,
    brief: Brief::Table,
    screen: Screen::Own(Tab::Calls),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static BOTTOM_UP: View = View {
    id: "bottom-up",
    title: "Callers of the hottest functions",
    when_empty: NO_SAMPLES,
    table: Some(|scope| Ok(large_branches(scope, Direction::BottomUp))),
    note: left_out,
    screen: Screen::Own(Tab::Calls),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static GRAPH: View = View {
    id: "graph",
    title: "Call graph",
    when_empty: NO_SAMPLES,
    table: Some(|scope| Ok(callers_and_callees(scope))),
    exported: Some(|scope| Ok(edges(scope))),
    is_of_totals: true,
    ..View::DEFAULT
};

fn chosen_share(scope: &Scope) -> Option<f64> {
    Some(scope.options.filter.min_share).filter(|&share| share > 0.0)
}

fn left_out(scope: &Scope) -> String {
    match chosen_share(scope) {
        Some(share) => {
            format!("Branches under {} are left out; --min-share changes that.", text::percent(share))
        }
        None => format!(
            "Branches under {} are left out, and all but the {MOST_ROWS} largest; --min-share changes that.",
            text::percent(SMALLEST_BRANCH)
        ),
    }
}

#[derive(Clone, Copy)]
struct Branch<'a> {
    function: FunctionId,
    depth: u32,
    total: Spread<'a>,
    own: u64,
}

impl<'a, T: 'a> Builder<'a, T> {
    fn branch(self, scope: &Scope<'a>, sampled: u64, of: impl Fn(&T) -> Branch<'a> + Copy + 'a) -> Self {
        let code = scope.code();
        self.column("function", move |row| code.name(of(row).function))
            .column("depth", move |row| of(row).depth)
            .column("total_share", move |row| share(of(row).total.sum, sampled))
            .weight(scope, "total", move |row| of(row).total.sum)
            .weight(scope, "self", move |row| of(row).own)
            .spread_of_time_weights(scope, "total", move |row| of(row).total)
            .spread_of_other_weights(scope, "total", move |row| of(row).total)
            .show("total_share", "total %")
            .show(&in_measure(scope, "total"), "total")
            .show_unless_zero(&in_measure(scope, "self"), "self")
            .show_spread(scope, &in_measure(scope, "total"))
            .weighed(move |row| ratio(of(row).total.sum, sampled))
            .at_place(move |row| Some(Source::of(of(row).function)))
    }
}

/// `nodes` are given with their depths.
pub fn branches<'a>(
    scope: &Scope<'a>,
    tree: &Tree<'a>,
    nodes: impl Iterator<Item = (usize, usize)>,
) -> Table<'a> {
    let branch = |(index, depth): (usize, usize)| {
        let node = &tree.nodes[index];
        Branch { function: node.function, depth: depth as u32, total: node.total, own: node.own }
    };
    Table::of(nodes.map(branch).collect_vec())
        .branch(scope, tree.sampled, |branch| *branch)
        .show_indented("function", "function")
        .length(Length::Whole)
        .build()
}

fn large_branches<'a>(scope: &Scope<'a>, direction: Direction) -> Table<'a> {
    let tree = calls::tree(scope, direction);
    let least = chosen_share(scope).unwrap_or(SMALLEST_BRANCH) * tree.sampled as f64;
    let total = |node: usize| tree.nodes[node].total.sum;
    let is_large = |node: usize| tree.sampled > 0 && total(node) as f64 >= least;
    let mut rows = tree.walk(is_large).filter(|&(node, _)| is_large(node)).collect_vec();
    if chosen_share(scope).is_none() {
        // A branch comes after its parent in this order, so none is left without one.
        let by_size = rows.iter().sorted_by_key(|&&(node, depth)| (Reverse(total(node)), depth));
        let largest: HashSet<_> = by_size.take(MOST_ROWS).copied().collect();
        rows.retain(|row| largest.contains(row));
    }
    branches(scope, &tree, rows.into_iter())
}

fn edges<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::of(calls::graph(scope))
        .column("caller", |edge| code.name(edge.caller))
        .column("callee", |edge| code.name(edge.callee))
        .time_weight(scope, "self", |edge| edge.own)
        .weight(scope, "total", |edge| edge.total.sum)
        .column("calls", |edge| edge.calls)
        .build()
}

/// As gprof prints it: each function, with its callers above and its callees below.
fn callers_and_callees<'a>(scope: &Scope<'a>) -> Table<'a> {
    const RELATIVES_DEPTH: u32 = 4;
    struct Entry<'a> {
        number: u32,
        relation: Option<&'static str>,
        calls: Option<u64>,
        branch: Branch<'a>,
    }
    let flat = calls::flat(scope);
    let edges = calls::graph(scope);
    let callers = edges.iter().into_group_map_by(|edge| edge.callee);
    let callees = edges.iter().into_group_map_by(|edge| edge.caller);
    let functions = flat.rows.iter().filter_map(|row| Some((row.id?, row)));
    let mut entries = Vec::new();
    for (number, (function, row)) in (1..).zip(functions.sorted_by_key(|(_, row)| Reverse(row.total.sum))) {
        let relative = |relation, function, edge: &calls::Edge<'a>| {
            let branch = Branch { function, depth: RELATIVES_DEPTH, total: edge.total, own: edge.own };
            Entry { number, relation: Some(relation), calls: edge.calls, branch }
        };
        for edge in callers.get(&function).into_iter().flatten().rev() {
            entries.push(relative("from", edge.caller, edge));
        }
        let branch = Branch { function, depth: 0, total: row.total, own: row.own.sum };
        entries.push(Entry { number, relation: None, calls: row.calls, branch });
        for edge in callees.get(&function).into_iter().flatten() {
            entries.push(relative("to", edge.callee, edge));
        }
    }
    Table::of(entries)
        .column("entry", |entry| entry.number)
        .column("relation", |entry| Term(entry.relation.unwrap_or_default()))
        .branch(scope, flat.sampled, |entry| entry.branch)
        .column("calls", |entry| entry.calls)
        .show("calls", "calls")
        .show("relation", "")
        .show_indented("function", "function")
        .in_groups_by("entry")
        .build()
}
