//! Counts of events, the metrics derived from them, and the kernel's accounts.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::cell::{Accuracy, Cell, Line, Marked, Share, Term, Typed, Value, estimate_if};
use super::table::{Builder, Length};
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::advice::health;
use crate::analysis::counters::{self, Count, Metric, Metrics, Reading};
use crate::analysis::spread::Spread;
use crate::analysis::usage::{self, Field, Unit};
use crate::analysis::{Scope, regions};
use crate::base::text;
use crate::model::{Bytes, Nanoseconds, Rank, Region};

const NOT_COUNTED: &str = "Nothing was counted.";
/// Over fewer nanoseconds than this, one interruption decides any ratio.
const SHORTEST_JUDGED: u64 = 10_000_000;

pub static COUNTERS: View = View {
    id: "counters",
    title: "Counters",
    when_empty: NOT_COUNTED,
    table: Some(|scope| Ok(side_by_side(scope, built_in(scope)))),
    per_rank: Some(|scope| Ok(counts_per_rank(scope))),
    exported: Some(|scope| Ok(counts_per_rank(scope))),
    note,
    section: Some(section),
    is_main: true,
    brief: Brief::Nothing,
    screen: Screen::Page(Tab::Counters, "Counters"),
    is_of_totals: true,
};

pub static EXTREMES: View = View {
    id: "counter-extremes",
    title: "Counters by rank",
    when_empty: NOT_COUNTED,
    table: Some(|scope| Ok(extremes(scope, built_in(scope).last().map_or(Region::RUN, |last| last.0)))),
    screen: Screen::Page(Tab::Counters, "By rank"),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static METRICS: View = View {
    id: "metrics",
    title: "Metrics",
    when_empty: NOT_COUNTED,
    table: Some(|scope| Ok(by_region(scope))),
    per_rank: Some(|scope| Ok(metrics_per_rank(scope))),
    exported: Some(|scope| Ok(metrics_per_rank(scope))),
    screen: Screen::Page(Tab::Counters, "Metrics"),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static USAGE: View = View {
    id: "usage",
    title: "Resource usage",
    when_empty: "No process was measured.",
    table: Some(|scope| Ok(usage(scope))),
    screen: Screen::Page(Tab::Counters, "Usage"),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static STAT: View = View {
    id: "stat",
    title: "Usage, counts and metrics",
    when_empty: NOT_COUNTED,
    table: Some(|scope| Ok(stat(scope))),
    is_of_totals: true,
    ..View::DEFAULT
};

type Readings<'a> = Vec<(&'a str, Reading<'a>)>;

/// The whole run, and then the computation where that was measured.
fn built_in<'a>(scope: &Scope<'a>) -> Readings<'a> {
    let mut readings = counters::summed(&scope.ranks);
    readings.retain(|(region, _)| Region::is_built_in(region));
    readings
}

/// An event's count or a metric's value, in one region.
#[derive(Clone)]
struct Figure<'a> {
    name: &'a str,
    cell: Cell<'a>,
    unit: &'a str,
    running_fraction: Option<f64>,
}

impl<'a> Figure<'a> {
    fn of_count(reading: &Reading, count: Count<'a>) -> Figure<'a> {
        let cell = match count.value {
            Some(value) => {
                let value = if count.event.ends_with("-clock") {
                    Value::Clock(Nanoseconds(value))
                } else {
                    Value::Count(value)
                };
                estimate_if(reading.estimate || count.is_scaled(), value).into_cell()
            }
            None => Marked(Value::Empty, Accuracy::NotCounted).into_cell(),
        };
        Figure { name: count.event, cell, unit: "", running_fraction: count.running_fraction }
    }

    fn of_metric(metric: Metric<'a>) -> Figure<'a> {
        let cell = estimate_if(metric.estimate, metric.value).into_cell();
        Figure { name: &metric.formula.name, cell, unit: &metric.formula.unit, running_fraction: None }
    }

    /// Events, and then metrics.
    fn all(metrics: &Metrics<'a>, reading: &Reading<'a>) -> Vec<Figure<'a>> {
        let counts = reading.counts().map(|count| Figure::of_count(reading, count));
        counts.chain(metrics.of(reading).into_iter().map(Figure::of_metric)).collect()
    }

    fn has_value(&self) -> bool {
        self.cell.value != Value::Empty
    }

    /// A metric with no value is not worth a line, while an event that was asked for is.
    fn is_worth_showing(&self) -> bool {
        self.has_value() || self.cell.accuracy == Accuracy::NotCounted
    }

    fn is_estimate(&self) -> Option<bool> {
        self.has_value().then_some(self.cell.accuracy == Accuracy::Estimate)
    }
}

fn figure_named<'a>(figures: &[Figure<'a>], name: &str) -> Option<Cell<'a>> {
    figures.iter().find(|figure| figure.name == name).map(|figure| figure.cell.clone())
}

/// A column for each reading, and a row for each event and metric.
pub fn side_by_side<'a>(scope: &Scope<'a>, readings: Readings<'a>) -> Table<'a> {
    let metrics = Metrics::new(&scope.profile.formulas);
    let columns = readings.iter().map(|(_, reading)| Figure::all(&metrics, reading)).collect_vec();
    let of_row =
        |name: &str| columns.iter().flatten().filter(|figure| figure.name == name).cloned().collect_vec();
    let first = columns.first().into_iter().flatten();
    let rows = first.map(|figure| of_row(figure.name)).filter(|row| row.iter().any(Figure::is_worth_showing));
    let mut table = Table::of(rows.collect_vec()).column("name", |row| row[0].name).show("name", "");
    for ((region, _), figures) in readings.into_iter().zip(columns) {
        table = table.column(region.to_owned(), move |row| figure_named(&figures, row[0].name));
        table = table.show_last(region.to_owned());
    }
    table
        .column("unit", |row| Line(row[0].unit.into()))
        .column("running_fraction", |row| {
            row[0].running_fraction.filter(|_| row[0].is_estimate() == Some(true)).map(Share)
        })
        .column("estimate", |row| row.iter().any(|figure| figure.is_estimate() == Some(true)))
        .show("running_fraction", "counted")
        .show("unit", "")
        .length(Length::Whole)
        .build()
}

/// A row for each region, and a column for each metric and event.
fn by_region<'a>(scope: &Scope<'a>) -> Table<'a> {
    let metrics = Metrics::new(&scope.profile.formulas);
    let readings = counters::summed(&scope.ranks).into_iter();
    let rows = readings.map(|(region, reading)| (region, Figure::all(&metrics, &reading))).collect_vec();
    let with_values =
        rows.iter().flat_map(|(_, figures)| figures.iter().rev()).filter(|figure| figure.has_value());
    let names = with_values.map(|figure| figure.name).unique().collect_vec();
    let mut table = Table::of(rows).column("region", |(region, _)| *region).show("region", "region");
    for name in names {
        table = table
            .column(name.to_owned(), move |(_, figures)| figure_named(figures, name))
            .show_last(name.to_owned());
    }
    table
        .column("estimate", |(_, figures)| figures.iter().any(|figure| figure.is_estimate() == Some(true)))
        .build()
}

/// A line for each metric that looks bad.
pub fn suggestions(scope: &Scope, reading: &Reading) -> Vec<String> {
    if reading.wall.is_some_and(|wall| wall < SHORTEST_JUDGED) {
        return Vec::new();
    }
    let line = |metric: Metric| {
        let about = if metric.estimate { "~" } else { "" };
        Some(format!(
            "{} is {about}{}: {}",
            metric.formula.name,
            text::real(metric.value?),
            metric.suggestion()?
        ))
    };
    Metrics::new(&scope.profile.formulas).of(reading).into_iter().filter_map(line).collect()
}

fn note(scope: &Scope) -> String {
    let suggested =
        built_in(scope).last().map(|(_, reading)| suggestions(scope, reading)).unwrap_or_default();
    let missing =
        health::notes(scope).into_iter().filter(|note| note.problem == health::Kind::NoHardwareCounters);
    suggested.into_iter().chain(missing.map(|note| note.text)).join(". ")
}

fn section<'a>(scope: &Scope<'a>, _: usize) -> Vec<Block<'a>> {
    let readings = built_in(scope);
    let Some((judged, reading)) = readings.last().cloned() else { return Vec::new() };
    let mut blocks = vec![Block::Table(side_by_side(scope, readings))];
    blocks.extend(suggestions(scope, &reading).into_iter().map(|line| Block::labelled("- ", line)));
    if scope.ranks.len() > 1 {
        blocks.push(Block::LaterTable(extremes(scope, judged)));
    }
    blocks
}

/// The least and the greatest value of each event and metric in one region, over the ranks.
fn extremes<'a>(scope: &Scope<'a>, region: &'a str) -> Table<'a> {
    #[derive(Clone)]
    struct Extreme<'a> {
        cell: Cell<'a>,
        rank: &'a Rank,
    }
    let metrics = Metrics::new(&scope.profile.formulas);
    let mut by_name: IndexMap<&str, (Extreme, Extreme)> = IndexMap::new();
    for &rank in scope.ranks.iter() {
        let Some((_, reading)) = counters::readings(rank).into_iter().find(|(name, _)| *name == region)
        else {
            continue;
        };
        for figure in Figure::all(&metrics, &reading).into_iter().filter(Figure::has_value) {
            let here = Extreme { cell: figure.cell, rank };
            let (least, most) = by_name.entry(figure.name).or_insert_with(|| (here.clone(), here.clone()));
            if here.cell.value < least.cell.value {
                *least = here;
            } else if here.cell.value > most.cell.value {
                *most = here;
            }
        }
    }
    Table::of(by_name)
        .column("region", move |_| region)
        .column("name", |(name, _)| *name)
        .column("min", |(_, (least, _))| least.cell.clone())
        .column("min_job", |(_, (least, _))| least.rank.job)
        .column("min_rank", |(_, (least, _))| least.rank.number)
        .column("max", |(_, (_, most))| most.cell.clone())
        .column("max_job", |(_, (_, most))| most.rank.job)
        .column("max_rank", |(_, (_, most))| most.rank.number)
        .show("name", format!("{region} by rank"))
        .show("min", "min")
        .show_if(scope.has_several_jobs(), "min_job", "in job")
        .show("min_rank", "on")
        .show("max", "max")
        .show_if(scope.has_several_jobs(), "max_job", "in job")
        .show("max_rank", "on")
        .length(Length::Whole)
        .build()
}

fn counts_per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    struct Counted<'a> {
        region: &'a str,
        figure: Figure<'a>,
        own: Option<u64>,
        raw: Option<u64>,
    }
    let of_rank = |rank: &'a Rank| {
        let marked = regions::of_rank(rank);
        let own: FxHashMap<&str, Reading> =
            marked.iter().filter_map(|region| Some((region.path, region.own_reading(rank)?))).collect();
        let mut rows = Vec::new();
        for (region, reading) in counters::readings(rank) {
            for count in reading.counts() {
                let own = own.get(region).and_then(|own| own.count(count.event)?.value);
                rows.push(Counted {
                    region,
                    figure: Figure::of_count(&reading, count),
                    own,
                    raw: count.raw(),
                });
            }
        }
        rows
    };
    Table::per_rank(scope, of_rank)
        .column("region", |(_, row)| row.region)
        .column("event", |(_, row)| row.figure.name)
        .column("value", |(_, row)| row.figure.cell.clone())
        .column("running_fraction", |(_, row)| row.figure.running_fraction.map(Share))
        .column("estimate", |(_, row)| row.figure.is_estimate())
        .column("self_value", |(_, row)| row.own)
        .column("raw_value", |(_, row)| row.raw)
        .show("region", "region")
        .show("event", "event")
        .show("value", "count")
        .build()
}

impl<'a, T: 'a> Builder<'a, T> {
    fn value_and_unit(self, figure: impl Fn(&T) -> &Figure<'a> + Copy + 'a) -> Self {
        self.column("value", move |row| figure(row).cell.clone())
            .column("unit", move |row| Line(figure(row).unit.into()))
            .column("estimate", move |row| figure(row).is_estimate())
            .show("value", "value")
            .show("unit", "unit")
            .details(move |row| !figure(row).is_worth_showing())
    }
}

fn metrics_per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    let metrics = Metrics::new(&scope.profile.formulas);
    let of_rank = move |rank| {
        let mut rows = Vec::new();
        for (region, reading) in counters::readings(rank) {
            rows.extend(metrics.of(&reading).into_iter().map(|metric| (region, Figure::of_metric(metric))));
        }
        rows
    };
    Table::per_rank(scope, of_rank)
        .column("region", |(_, (region, _))| *region)
        .column("metric", |(_, (_, figure))| figure.name)
        .show("region", "region")
        .show("metric", "metric")
        .value_and_unit(|(_, (_, figure))| figure)
        .build()
}

fn usage_value<'a>(field: &Field, value: u64) -> Value<'a> {
    match field.unit {
        Unit::Time => Value::Time(Nanoseconds(value)),
        Unit::Bytes => Value::Bytes(Bytes(value)),
        Unit::Count => Value::Count(value),
    }
}

fn usage_spread<'a>(field: &Field, ranks: &[&'a Rank]) -> Option<Spread<'a>> {
    Spread::over(ranks, |rank| rank.run.as_deref().and_then(field.value))
}

fn usage<'a>(scope: &Scope<'a>) -> Table<'a> {
    let rows = usage::FIELDS.iter().filter_map(|field| Some((field, usage_spread(field, &scope.ranks)?)));
    let has_spread = scope.ranks.len() > 1;
    Table::of(rows.collect_vec())
        .column("name", |(field, _)| field.name)
        .column("label", |(field, _)| field.label)
        .column("all", |(field, spread)| usage_value(field, field.total(spread)))
        .column("min", |(field, spread)| usage_value(field, spread.min))
        .column("mean", |(field, spread)| usage_value(field, spread.mean().round() as u64))
        .column("max", |(field, spread)| usage_value(field, spread.max))
        .column("max_job", |(_, spread)| spread.highest.map(|rank| rank.job))
        .column("max_rank", |(_, spread)| spread.highest.map(|rank| rank.number))
        .show("label", "")
        .show("all", "all")
        .show_if(has_spread, "min", "min")
        .show_if(has_spread, "mean", "mean")
        .show_if(has_spread, "max", "max")
        .show_if(scope.has_several_jobs(), "max_job", "in job")
        .show_if(has_spread, "max_rank", "max on")
        .length(Length::Whole)
        .build()
}

/// Usage, counts and metrics: first of all the ranks together, with no job or rank, then of each.
pub fn stat<'a>(scope: &Scope<'a>) -> Table<'a> {
    struct Stat<'a> {
        rank: Option<&'a Rank>,
        region: &'a str,
        kind: &'static str,
        figure: Figure<'a>,
    }
    let metrics = Metrics::new(&scope.profile.formulas);
    let all = scope.ranks.clone();
    let stats_of = move |rank: Option<&'a Rank>| {
        let ranks = if rank.is_some() { rank.as_slice() } else { &all[..] };
        let mut stats = Vec::new();
        for field in &usage::FIELDS {
            let cell =
                usage_spread(field, ranks).map(|spread| usage_value(field, field.total(&spread))).into_cell();
            let figure = Figure { name: field.name, cell, unit: "", running_fraction: None };
            stats.push(Stat { rank, region: Region::RUN, kind: "usage", figure });
        }
        for (region, reading) in counters::summed(ranks) {
            for count in reading.counts() {
                stats.push(Stat { rank, region, kind: "event", figure: Figure::of_count(&reading, count) });
            }
            for metric in metrics.of(&reading) {
                stats.push(Stat { rank, region, kind: "metric", figure: Figure::of_metric(metric) });
            }
        }
        stats
    };
    Table::of(std::iter::once(None).chain(scope.each_rank().map(Some)).flat_map(stats_of))
        .seat(|stat| stat.rank)
        .column("region", |stat| stat.region)
        .column("kind", |stat| Term(stat.kind))
        .column("name", |stat| stat.figure.name)
        .show_seat(scope)
        .show("region", "region")
        .show("name", "name")
        .value_and_unit(|stat| &stat.figure)
        .build()
}
