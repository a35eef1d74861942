//! The regions that the program marked.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::cell::time;
use super::{Block, Brief, Screen, Tab, Table, View, counters};
use crate::analysis::Scope;
use crate::analysis::counters::summed;
use crate::analysis::regions::{self, RegionRow};

/// Counts are set side by side for this many regions at a time.
const SIDE_BY_SIDE: usize = 3;

pub static REGIONS: View = View {
    id: "regions",
    title: "Regions",
    when_empty: "The program marked no regions; see \"rankscope flags --help\".",
    table: Some(|scope| Ok(totals(scope, regions::over_ranks(scope)))),
    per_rank: Some(|scope| Ok(per_rank(scope))),
    exported: Some(|scope| Ok(per_rank(scope))),
    section: Some(section),
    is_main: true,
    brief: Brief::Table,
    screen: Screen::Page(Tab::Counters, "Regions"),
    is_of_totals: true,
    ..View::DEFAULT
};

fn totals<'a>(scope: &Scope<'a>, rows: Vec<RegionRow<'a>>) -> Table<'a> {
    Table::of(rows)
        .column("region", |row| row.path)
        .column("calls", |row| row.calls)
        .column("total_s", |row| time(row.total))
        .column("self_s", |row| time(row.own))
        .spread_of_times("wall", |row| row.wall)
        .column("work", |row| row.work.map(|work| work.amount))
        .column("work_unit", |row| row.work.map(|work| work.unit))
        .column("work_per_s", |row| regions::rate(row.work, row.wall.max))
        .show("region", "region")
        .show("calls", "calls")
        .show("total_s", "total")
        .show("self_s", "self")
        .show_spread(scope, "wall_s")
        .show("work_per_s", "rate")
        .show("work_unit", "a second")
        .weighed_by_time(scope, |row| row.total)
        // That keeps each shown region's parents.
        .keeping_greatest("total_s")
        .build()
}

fn per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::per_rank(scope, regions::of_rank)
        .column("region", |(_, region)| region.path)
        .column("calls", |(_, region)| region.calls)
        .column("total_s", |(_, region)| time(region.total))
        .column("self_s", |(_, region)| time(region.own))
        .column("wall_s", |(_, region)| time(region.wall))
        .column("work", |(_, region)| region.work.map(|work| work.amount))
        .column("work_unit", |(_, region)| region.work.map(|work| work.unit))
        .column("work_per_s", |(_, region)| regions::rate(region.work, region.wall))
        .show("region", "region")
        .show("calls", "calls")
        .show("total_s", "total")
        .show("self_s", "self")
        .show("work_per_s", "rate")
        .show("work_unit", "a second")
        .build()
}

fn section<'a>(scope: &Scope<'a>, most: usize) -> Vec<Block<'a>> {
    let rows = regions::over_ranks(scope);
    if rows.is_empty() {
        return Vec::new();
    }
    let longest = (0..rows.len()).sorted_by_key(|&index| Reverse(rows[index].total)).take(most);
    let mut sums: FxHashMap<_, _> = summed(&scope.ranks).into_iter().collect();
    let readings = longest.sorted().filter_map(|index| sums.remove_entry(rows[index].path)).collect_vec();
    let mut blocks = vec![Block::Table(totals(scope, rows))];
    for readings in readings.chunks(SIDE_BY_SIDE) {
        blocks.push(Block::LaterTable(counters::side_by_side(scope, readings.to_vec())));
        for (path, reading) in readings {
            for line in counters::suggestions(scope, reading) {
                blocks.push(Block::labelled("- ", format!("in {path}, {line}")));
            }
        }
    }
    blocks
}
