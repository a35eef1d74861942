//! The call graph for Graphviz, with a cluster for each library.

use std::io::{self, Write};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::analysis::{Scope, calls};
use crate::base::text;

/// Graphviz lays out no more than this in reasonable time, and nobody reads more.
const MOST_FUNCTIONS: usize = 200;

/// In a label, Graphviz reads `\` and `&` as escapes.
pub(super) fn label(text: &str) -> String {
    text::shorten(text, 60).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

pub fn dot(scope: &Scope, out: &mut dyn Write) -> io::Result<()> {
    let flat = calls::flat(scope);
    let share = |weight: u64| weight as f64 / flat.sampled.max(1) as f64;
    let all = flat
        .rows
        .iter()
        .filter_map(|row| Some((row.id?, row)))
        .sorted_by_key(|(_, row)| std::cmp::Reverse(row.total.sum));
    writeln!(
        out,
        "digraph calls {{\n  node [shape=box, style=filled, fontname=Helvetica];\n  edge [fontname=Helvetica];"
    )?;
    if all.len() > MOST_FUNCTIONS {
        writeln!(out, "  label=\"the {MOST_FUNCTIONS} largest of {} functions\";", all.len())?;
    }
    let functions = all.take(MOST_FUNCTIONS).sorted_by_key(|(_, row)| row.module).collect_vec();
    for (cluster, (module, functions)) in
        functions.iter().chunk_by(|(_, row)| row.module).into_iter().enumerate()
    {
        writeln!(
            out,
            "  subgraph {}{cluster} {{\n    label=\"{}\";",
            if module.is_empty() { "other" } else { "cluster" },
            label(module)
        )?;
        for (id, row) in functions {
            let own = share(row.own.sum);
            let total = share(row.total.sum);
            let figures = format!("{} total, {} self", text::percent(total), text::percent(own));
            writeln!(
                out,
                "    f{} [label=\"{}\\n{figures}\", fillcolor=\"0.07 {:.2} 1\"];",
                id.index(),
                label(row.name),
                0.8 * own.sqrt()
            )?;
        }
        writeln!(out, "  }}")?;
    }
    let shown: FxHashSet<_> = functions.iter().map(|&(id, _)| id).collect();
    for edge in
        calls::graph(scope).iter().filter(|edge| shown.contains(&edge.caller) && shown.contains(&edge.callee))
    {
        let calls = edge.calls.map(|calls| format!("\\n{}", text::count(calls, "call"))).unwrap_or_default();
        let weight = scope.weight(edge.total.sum);
        let width = 0.5 + 4.0 * share(edge.total.sum);
        writeln!(
            out,
            "  f{} -> f{} [label=\" {weight}{calls}\", penwidth={width:.2}];",
            edge.caller.index(),
            edge.callee.index()
        )?;
    }
    writeln!(out, "}}")
}
