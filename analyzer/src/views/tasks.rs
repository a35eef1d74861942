//! How many cores a rank's OpenMP tasks could use, and which of them are in the way.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::cell::{share, time};
use super::table::{Length, Subject};
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::tasks::{self, Tasks};
use crate::analysis::{Scope, openmp};
use crate::base::text;
use crate::model::Rank;

pub static TASKS: View = View {
    id: "tasks",
    title: "Tasks",
    when_empty: "No OpenMP tasks were traced. They need \"rankscope run --trace\".",
    table: Some(|scope| Ok(table(scope, tasks::tasks(scope)?))),
    per_rank: Some(|scope| Ok(table(scope, tasks::tasks(scope)?))),
    section: Some(section),
    brief: Brief::Section(section),
    is_main: true,
    screen: Screen::Page(Tab::More, "Tasks"),
    ..View::DEFAULT
};

fn table<'a>(scope: &Scope<'a>, all: Vec<(&'a Rank, Arc<Tasks>)>) -> Table<'a> {
    Table::of(all)
        .seat(|&(rank, _)| Some(rank))
        .column("tasks", |(_, tasks)| tasks.count)
        .column("work_s", |(_, tasks)| time(tasks.work))
        .column("span_s", |(_, tasks)| time(tasks.span))
        .column("parallelism", |(_, tasks)| tasks.parallelism())
        .column("threads", |(_, tasks)| tasks.graph.threads as u64)
        .column("wall_s", |(_, tasks)| time(tasks.wall))
        .show_seat(scope)
        .show("tasks", "tasks")
        .show("work_s", "work")
        .show("span_s", "span")
        .show("parallelism", "parallelism")
        .show("threads", "threads")
        .show("wall_s", "took")
        .about(|(rank, _)| Subject { seat: Some(rank.seat()), place: None })
        .length(Length::Few)
        .build()
}

/// A row for each construct.
fn longest_chain<'a>(scope: &Scope<'a>, rank: &Rank, tasks: &Tasks) -> Table<'a> {
    let code = scope.code();
    let span = tasks.span;
    let nodes = tasks.chain.iter().map(|&node| tasks.graph.nodes[node]).filter(|node| node.time > 0);
    let by_site =
        nodes.into_group_map_by(|node| tasks.graph.tasks[node.task].site).into_iter().map(|(site, nodes)| {
            let count = site.map(|_| nodes.iter().map(|node| node.task).unique().count() as u64);
            (nodes.iter().map(|node| node.time).sum::<u64>(), site, count)
        });
    let rows = by_site.sorted_by_key(|&(time, site, _)| (Reverse(time), site));
    let rows = rows
        .map(|(time, site, count)| (time, site.and_then(|site| openmp::written_at(code, rank, site)), count));
    Table::of(rows.collect_vec())
        .column("share", move |row| share(row.0, span))
        .column("time_s", |row| time(row.0))
        .column("tasks", |row| row.2)
        .column("function", |row| {
            row.1.map_or("(between tasks)", |place| openmp::as_written(code.name(place.function)))
        })
        .column("file", |row| code.file(row.1?))
        .column("line", |row| row.1?.line)
        .show("share", "share")
        .show("time_s", "time")
        .show("tasks", "tasks")
        .show("function", "made in")
        .show_position("at")
        .weighed(move |row| share(row.0, span).map(|share| share.0))
        .build()
}

fn section<'a>(scope: &Scope<'a>, _: usize) -> Vec<Block<'a>> {
    let all = match tasks::tasks(scope) {
        Ok(all) => all,
        Err(refusal) => return vec![Block::prose(text::as_sentence(&refusal.to_string()))],
    };
    let Some((rank, tasks)) = all.iter().cloned().max_by_key(|(_, tasks)| tasks.span) else {
        return Vec::new();
    };
    let whose = if scope.ranks.len() > 1 { format!(", on rank {},", rank.number) } else { String::new() };
    let caption =
        format!("The longest chain{whose} takes {} on any number of cores:", text::time(tasks.span));
    let mut blocks = vec![
        Block::Table(table(scope, all)),
        Block::prose(caption),
        Block::Table(longest_chain(scope, rank, &tasks)),
    ];
    blocks.extend(tasks::caveat(scope).map(|caveat| Block::prose(text::as_sentence(caveat))));
    blocks
}
