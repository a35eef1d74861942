//! The first tasks of one rank for Graphviz, with the longest chain in red.

use std::fmt::Write;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::dot::label;
use crate::analysis::{Scope, openmp, tasks};
use crate::base::error::refuse;
use crate::base::{Result, text};

const MOST_TASKS: usize = 200;

/// That of the first chosen rank with tasks. An arrow says that a task makes another, or that the other waits for it.
pub fn task_graph(scope: &Scope) -> Result<String> {
    let Some((rank, tasks)) = tasks::tasks(scope)?.into_iter().next() else {
        refuse!("{}", tasks::NONE_TRACED)
    };
    let (code, graph) = (scope.code(), &tasks.graph);
    let shown = graph.tasks.iter().positions(|task| task.has_run).take(MOST_TASKS).collect_vec();
    let times = graph.nodes.iter().map(|node| (node.task, node.time)).into_grouping_map().sum();
    let on_chain: FxHashSet<usize> = tasks.chain.iter().map(|&node| graph.nodes[node].task).collect();
    let mut dot = format!(
        "digraph tasks {{\n  node [shape=box, fontname=Helvetica];\n  label=\"{} of the {} of rank {}\";\n",
        shown.len(),
        text::count(tasks.count, "task"),
        rank.number
    );
    for &task in &shown {
        let place = graph.tasks[task].site.and_then(|site| openmp::written_at(code, rank, site));
        let name = place.map(|place| {
            code.position(place).unwrap_or(openmp::as_written(code.name(place.function)).into())
        });
        let colour = if on_chain.contains(&task) { ", color=red, penwidth=2" } else { "" };
        let _ = writeln!(
            dot,
            "  t{task} [label=\"{}\\n{}\"{colour}];",
            label(&name.unwrap_or_default()),
            text::time(times[&task])
        );
    }
    let is_shown = |task: &usize| shown.binary_search(task).is_ok();
    let starts = graph.edges.iter().filter(|&&(_, to)| graph.tasks[graph.nodes[to].task].first == to);
    let between = starts.map(|&(from, to)| (graph.nodes[from].task, graph.nodes[to].task));
    for (from, to) in between.filter(|(from, to)| is_shown(from) && is_shown(to)).unique() {
        let _ = writeln!(dot, "  t{from} -> t{to};");
    }
    Ok(dot + "}\n")
}
