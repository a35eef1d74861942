//! The run over time.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::cell::{bytes, time};
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::{Scope, counters, energy, series};
use crate::base::text;
use crate::model::Rank;
use crate::model::series::{Figure, Interval, Stretch};

const COLUMNS: usize = 56;
const LABEL: usize = 7;
/// The brief report has no picture of a run with fewer points.
const FEWEST_POINTS: usize = 8;

pub static SERIES: View = View {
    id: "series",
    title: "Over time",
    when_empty: "Only a profile from \"rankscope run\" has the run over time.",
    table: Some(|scope| Ok(table(scope))),
    per_rank: Some(|scope| Ok(table(scope))),
    section: Some(|scope, _| picture(scope)),
    brief: Brief::Section(|scope, _| {
        let is_long = scope.ranks.iter().any(|rank| rank.series.points.len() >= FEWEST_POINTS);
        if is_long { picture(scope) } else { Vec::new() }
    }),
    is_main: true,
    screen: Screen::Own(Tab::Timeline),
    is_of_totals: true,
    ..View::DEFAULT
};

/// A line for each track, with the mean rank's value as the height of each character.
fn picture<'a>(scope: &Scope) -> Vec<Block<'a>> {
    let Some(whole) = series::whole(scope) else { return Vec::new() };
    let stretch = whole.within(scope.profile.stretch.unwrap_or(whole));
    let mut lines = Vec::new();
    for curve in series::curves(scope, stretch, COLUMNS) {
        let top = curve.top(|range| range.mean);
        let bars: String = curve
            .columns
            .iter()
            .map(|range| range.map_or(' ', |range| text::bar(range.mean / top)))
            .collect();
        lines.push(format!("{:LABEL$}{bars} █ {}", curve.track.name(), curve.track.show(top)));
    }
    let [from, to] = [stretch.from, stretch.to].map(text::time);
    let middle = if scope.ranks.len() > 1 { "the mean rank" } else { "" };
    let room = COLUMNS.saturating_sub(text::width(&from) + text::width(&to));
    lines.push(format!("{:LABEL$}{from}{middle:^room$}{to}", ""));
    lines.into_iter().map(Block::Line).collect()
}

type Row<'a> = (&'a Rank, Interval<'a>);

/// A rank's first and last rows also have the energy from while only others on its host lived.
fn joules(host: &energy::Host, interval: &Interval) -> Option<f64> {
    let life = host.rank.series.life();
    let Stretch { from, to } = interval.time;
    let from = if from == life.from { host.life.from } else { from };
    let to = if to == life.to { host.life.to } else { to };
    Some(host.used_in(Stretch { from, to })?.joules)
}

pub fn table<'a>(scope: &Scope<'a>) -> Table<'a> {
    let all = scope.clone();
    let hosts: Rc<FxHashMap<_, _>> = energy::hosts(scope)
        .into_iter()
        .map(|host| (host.rank.seat(), host))
        .collect::<FxHashMap<_, _>>()
        .into();
    let has_energy = !hosts.is_empty();
    let sent =
        |figure| move |(rank, interval): &Row| bytes(rank.messages.as_ref().map(|_| interval.amount(figure)));
    let mut table = Table::per_rank(scope, move |rank| series::intervals(&all, rank))
        .column("start_s", |(_, interval)| time(interval.time.from))
        .column("duration_s", |(_, interval)| time(interval.time.length()))
        .column("cpu_s", |(_, interval)| time(interval.amount(Figure::Cpu)))
        .column("mpi_s", |(rank, interval)| time(rank.mpi().map(|_| interval.amount(Figure::Mpi))))
        .column("io_s", |(_, interval)| time(interval.amount(Figure::Io)))
        .column("rss_bytes", |(_, interval)| bytes(Some(interval.end.resident).filter(|&bytes| bytes > 0)))
        .column("bytes_sent", sent(Figure::Sent))
        .column("energy_j", move |(rank, interval)| joules(hosts.get(&rank.seat())?, interval))
        .column("other_bytes_sent", sent(Figure::OtherSent))
        .show("start_s", "start")
        .show("duration_s", "length")
        .show("cpu_s", "CPU")
        .show("mpi_s", "MPI")
        .show("io_s", "I/O")
        .show("rss_bytes", "memory")
        .show("bytes_sent", "P2P")
        .show_if(has_energy, "energy_j", "joules");
    let first = scope.each_rank().find_map(|rank| rank.run.as_deref());
    let counts = first.map(|run| counters::whole_run(run).counts().collect_vec()).unwrap_or_default();
    for event in counts.into_iter().filter(|count| count.value.is_some()).map(|count| count.event) {
        table = table.column(event.to_owned(), move |(rank, interval)| {
            Some(interval.amount(series::figure_of(rank, event)?))
        });
    }
    table.build()
}
