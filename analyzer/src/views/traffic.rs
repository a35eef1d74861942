//! Point-to-point traffic: between ranks, by distance and on links.

use std::cmp::Reverse;

use itertools::Itertools;

use super::cell::share;
use super::table::{Builder, Length};
use super::{Block, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::spread::ratio;
use crate::analysis::traffic::heat::{Measure, Pairs};
use crate::analysis::traffic::{self, Pair, links, pattern};
use crate::base::text;
use crate::model::JobId;

pub const SHADES: [&str; 5] = ["· ", "░░", "▒▒", "▓▓", "██"];
const HEAT_CELLS: usize = 32;
const NO_MESSAGES: &str = "No point-to-point messages were measured. Collectives are among the MPI routines.";

pub static MATRIX: View = View {
    id: "matrix",
    title: "Point-to-point traffic",
    when_empty: NO_MESSAGES,
    table: Some(|scope| Ok(pairs(scope, by_falling_bytes(scope)).build())),
    exported: Some(|scope| Ok(pairs(scope, in_order(scope)).build())),
    section: Some(section),
    is_main: true,
    screen: Screen::Own(Tab::Matrix),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static LINKS: View = View {
    id: "links",
    title: "Links",
    when_empty: "No message crossed a link.",
    table: Some(|scope| Ok(loaded_links(scope, Length::Top))),
    is_of_totals: true,
    ..View::DEFAULT
};

/// By sender. They are made a rank at a time.
pub fn in_order<'a>(scope: &Scope<'a>) -> impl Iterator<Item = Pair<'a>> + use<'a> {
    let scope = scope.clone();
    scope.each_rank().flat_map(move |rank| traffic::pairs(&scope, rank).collect_vec())
}

fn by_falling_bytes<'a>(scope: &Scope<'a>) -> Vec<Pair<'a>> {
    traffic::all_pairs(scope).sorted_by_key(|pair| Reverse(pair.bytes)).collect()
}

pub fn pairs<'a>(scope: &Scope, pairs: impl IntoIterator<Item = Pair<'a>> + 'a) -> Builder<'a, Pair<'a>> {
    Table::of(pairs)
        .column("job", |pair| pair.source.job)
        .column("source", |pair| pair.source.number)
        .column("destination", |pair| pair.destination)
        .column("messages", |pair| pair.messages)
        .column("bytes", |pair| pair.bytes)
        .column("hops", |pair| pair.hops)
        .show_job(scope)
        .show("source", "source")
        .show("destination", "destination")
        .show("messages", "messages")
        .show("bytes", "bytes")
        .show("hops", "hops")
}

fn loaded_links<'a>(scope: &Scope<'a>, length: Length) -> Table<'a> {
    let mut all = Vec::new();
    for (job, _) in scope.jobs() {
        all.extend(
            scope.network(job).and_then(|network| links::on(scope, job, network)).into_iter().flatten(),
        );
    }
    let name = |end: fn(&links::Link) -> crate::network::End| {
        let scope = scope.clone();
        move |link: &links::Link| scope.network(link.job).map(|network| network.name(end(link)))
    };
    Table::of(all)
        .column("job", |link| link.job)
        .column("from", name(|link| link.from))
        .column("to", name(|link| link.to))
        .column("bytes", |link| link.bytes)
        .show_job(scope)
        .show("from", "link from")
        .show("to", "to")
        .show("bytes", "bytes")
        .length(length)
        .build()
}

fn section<'a>(scope: &Scope<'a>, most: usize) -> Vec<Block<'a>> {
    let mut blocks = Vec::new();
    for (job, _) in scope.jobs().take(most) {
        let of_job = one_job(&scope.of_job(job), job, most);
        if scope.has_several_jobs() && !of_job.is_empty() {
            if !blocks.is_empty() {
                blocks.push(Block::Line(String::new()));
            }
            blocks.push(Block::Line(format!("Job {job}")));
        }
        blocks.extend(of_job);
    }
    blocks
}

fn one_job<'a>(scope: &Scope<'a>, job: JobId, most: usize) -> Vec<Block<'a>> {
    let Some((total, network)) = traffic::total(scope).zip(scope.network(job)) else { return Vec::new() };
    let whole = scope.profile.job(job);
    let distances = traffic::by_distance(scope).unwrap_or_default();
    let mut prose = total.describe(|bytes| format!("{} bytes", text::integer(bytes))) + ".";
    if let Some(hops) = total.average_hops {
        let on = match network.assumed {
            true => "assuming that hosts share one switch (--topology says otherwise)".into(),
            false => format!("on {}", network.topology),
        };
        let leaving = ratio(total.bytes - distances.get(&0).unwrap_or(&0), total.bytes);
        let leaving = text::or_dash(leaving, text::percent);
        prose += &format!(" Average hops: {hops:.2}, {on}. {leaving} of the bytes leave their node.");
    }
    if let Some(pattern) = pattern::pattern(whole) {
        prose += &format!(" The pattern is {pattern}.");
    }
    let mut blocks = vec![Block::prose(prose)];
    if distances.len() > 1 {
        let by_distance = Table::of(distances)
            .column("hops", |&(hops, _)| hops)
            .column("bytes", |&(_, bytes)| bytes)
            .column("share", move |&(_, bytes)| share(bytes, total.bytes))
            .show("hops", "hops")
            .show("bytes", "bytes")
            .show("share", "share");
        blocks.push(Block::LaterTable(by_distance.build()));
    }
    blocks.push(Block::LaterTable(pairs(scope, heaviest_first(scope, most)).length(Length::Few).build()));
    blocks.push(Block::LaterTable(loaded_links(scope, Length::Few)));
    if whole.ranks.len() > 2 && total.bytes > 0 {
        blocks.extend(heat_map(scope, whole.ranks.len() as u32).into_iter().map(Block::Line));
    }
    blocks
}

/// Only the first `most` are in order. The rest are there to be counted.
fn heaviest_first<'a>(scope: &Scope<'a>, most: usize) -> impl Iterator<Item = Pair<'a>> + use<'a> {
    let count = traffic::all_pairs(scope).count();
    let order = |pair: &Pair| (Reverse(pair.bytes), pair.source.number, pair.destination);
    let heaviest = traffic::all_pairs(scope).k_smallest_by_key(most.min(count), order).collect_vec();
    let lightest = heaviest.last().map(order);
    heaviest.into_iter().chain(in_order(scope).filter(move |pair| Some(order(pair)) > lightest))
}

fn heat_map(scope: &Scope, ranks: u32) -> Vec<String> {
    let heat = Pairs::of(scope).heat((0, 0), ranks, HEAT_CELLS, Measure::Bytes);
    let darkest = SHADES.len() - 1;
    let caption = format!(
        "Senders down, receivers across, {} to a cell; {} is up to {}.",
        text::count(heat.step, "rank"),
        SHADES[darkest],
        text::bytes(heat.greatest as u64)
    );
    let mut lines = vec![String::new(), caption];
    for row in 0..heat.side {
        let cells: String = (0..heat.side).map(|column| SHADES[heat.level(row, column, darkest)]).collect();
        lines.push(format!("{:>7} {cells}", row as u32 * heat.step));
    }
    lines
}
