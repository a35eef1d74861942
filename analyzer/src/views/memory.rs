//! Memory: each host's against its limit, and what holds the heap.

use super::cell::{Share, Term, Value, bytes, estimate_if, time};
use super::table::Subject;
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::culprit::Judge;
use crate::analysis::spread::ratio;
use crate::analysis::{Scope, heap, memory};
use crate::base::{NumberSet, text};

pub static MEMORY: View = View {
    id: "memory",
    title: "Memory",
    when_empty: "Only a profile from \"rankscope run\" has the hosts' memory.",
    table: Some(|scope| Ok(pools(scope))),
    is_main: true,
    screen: Screen::Page(Tab::More, "Memory"),
    ..View::DEFAULT
};

pub static HEAP: View = View {
    id: "heap",
    title: "Heap",
    when_empty: "No allocation was sampled; \"rankscope run --heap\" does that.",
    table: Some(|scope| Ok(holders(scope))),
    per_rank: Some(|scope| Ok(holders(scope))),
    note: accuracy,
    is_main: true,
    brief: Brief::Section(|scope, _| {
        let largest = scope.each_rank().max_by_key(|rank| rank.heap.as_ref().map(|heap| heap.peak()));
        Vec::from_iter(largest.map(|rank| Block::Table(holders(&scope.with_ranks(&[rank])))))
    }),
    screen: Screen::Page(Tab::More, "Heap"),
    ..View::DEFAULT
};

fn pools<'a>(scope: &Scope<'a>) -> Table<'a> {
    let pools = memory::pools(scope).to_vec();
    let growing = pools.iter().find(|pool| pool.growth.is_some());
    let iteration = growing.and_then(|pool| Some((pool.job, memory::iteration(scope, pool.job)?)));
    let grows = growing.is_some();
    Table::of(pools)
        .column("host", |pool| pool.host.to_string())
        .column("ranks", |pool| NumberSet::of(pool.ranks.iter().copied()).to_string())
        .column("peak_bytes", |pool| estimate_if(pool.ranks.len() > 1, bytes(pool.peak)))
        .column("limit_bytes", |pool| bytes(pool.limit?.bytes))
        .column("limit", |pool| Some(Term(if pool.limit?.group.is_some() { "cgroup" } else { "host" })))
        .column("share", |pool| pool.share_of_limit().map(Share))
        .column("growth_bytes_per_s", |pool| {
            Some(Value::BytesPerSecond(pool.growth?.bytes_per_nanosecond * 1e9))
        })
        .column("growth_bytes_per_iteration", move |pool| {
            bytes(pool.growth?.over(iteration.filter(|&(job, _)| job == pool.job)?.1))
        })
        .column("full_after_s", |pool| estimate_if(true, time(pool.time_left())))
        .show("host", "host")
        .show("ranks", "ranks")
        .show("peak_bytes", "peak")
        .show("limit_bytes", "limit")
        .show("limit", "of")
        .show("share", "share")
        .show_if(grows, "growth_bytes_per_s", "grows")
        .show_if(iteration.is_some(), "growth_bytes_per_iteration", "an iteration")
        .show_if(grows, "full_after_s", "full after")
        .build()
}

fn accuracy(scope: &Scope) -> String {
    let widest = scope.ranks.iter().filter_map(|rank| Some(rank.heap.as_ref()?.widest_step)).max();
    let describe = |step| {
        format!(
            "Memory counts from its allocation, touched or not. The figures are estimates: a sample of small allocations stands for up to {}.",
            text::bytes(step)
        )
    };
    widest.map(describe).unwrap_or_default()
}

fn holders<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    let mut judge = Judge::new(code);
    let largest = scope.ranks.iter().filter_map(|rank| Some(rank.heap.as_ref()?.peak())).max().unwrap_or(0);
    Table::of(scope.each_rank().flat_map(move |rank| heap::holders(code, &mut judge, rank)))
        .seat(|holder| Some(holder.rank))
        .column("function", |holder| holder.site.place.map(|place| code.name(place.function)))
        .column("file", |holder| code.file(holder.site.place?))
        .column("line", |holder| holder.site.place?.line)
        .column("peak_bytes", |holder| bytes(holder.sum(|path| path.peak)))
        .column("end_bytes", |holder| bytes(holder.sum(|path| path.end)))
        .column("allocated_bytes", |holder| bytes(holder.sum(|path| path.allocated)))
        .column("allocations", |holder| holder.sum(|path| path.allocations))
        .column("call", |holder| holder.site.call)
        .column("owner", |holder| holder.site.owner.map(|owner| code.name(owner)))
        .show_seat(scope)
        .show("peak_bytes", "at peak")
        .show("end_bytes", "at end")
        .show("allocated_bytes", "allocated")
        .show("allocations", "times")
        .show("call", "call")
        .show("function", "function")
        .show_position("at")
        .show("owner", "for")
        .keeping_greatest("peak_bytes")
        .weighed(move |holder| ratio(holder.sum(|path| path.peak), largest))
        .about(|holder| Subject { seat: Some(holder.rank.seat()), place: holder.site.place })
        .build()
}
