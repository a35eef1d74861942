//! Counts and metrics.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Grid, paragraph};
use crate::counters::{self, Count, Metric, Metrics, Reading};
use crate::profile::Rank;
use crate::spread::Spread;
use crate::{Scope, text, usage};

fn marked(value: String, estimate: bool) -> String {
    if estimate { format!("~{value}") } else { value }
}

fn count_cell(reading: &Reading, count: Count) -> String {
    let shown =
        |value| if count.event.ends_with("-clock") { text::time(value) } else { text::integer(value) };
    count
        .value
        .map_or("not counted".into(), |value| marked(shown(value), reading.estimate || count.is_scaled()))
}

fn metric_cell(metric: &Metric) -> String {
    text::or_dash(metric.value, |value| marked(text::real(value), metric.estimate))
}

/// A column for each reading, and a row for each event and metric that has a value in any.
pub fn grid(metrics: &Metrics, readings: &[(&str, Reading)]) -> Grid {
    let mut grid = Grid::new(&["<"]);
    grid.headings.extend(readings.iter().map(|(name, _)| name.to_string()).chain([String::new()]));
    grid.left.extend(readings.iter().map(|_| false).chain([true]));
    let row = |name: &str, cells: Vec<String>, unit: &str| {
        [vec![name.to_owned()], cells, vec![unit.to_owned()]].concat()
    };
    for event in readings.iter().take(1).flat_map(|(_, reading)| reading.counts()) {
        let cells = readings.iter().map(|(_, reading)| {
            text::or_dash(reading.count(event.event), |count| count_cell(reading, count))
        });
        let counted = event
            .running_fraction
            .filter(|_| event.is_scaled())
            .map(|fraction| format!("counted {} of the time", text::percent(fraction)));
        grid.rows.push(row(event.event, cells.collect(), &counted.unwrap_or_default()));
    }
    let values: Vec<Vec<Metric>> = readings.iter().map(|(_, reading)| metrics.of(reading)).collect();
    for (index, metric) in values.iter().take(1).flatten().enumerate() {
        if values.iter().any(|column| column[index].value.is_some()) {
            grid.rows.push(row(
                &metric.formula.name,
                values.iter().map(|column| metric_cell(&column[index])).collect(),
                &metric.formula.unit,
            ));
        }
    }
    grid
}

/// A row for each region, and a column for each metric and event.
pub fn by_region(metrics: &Metrics, readings: &[(&str, Reading)]) -> Grid {
    let across = grid(metrics, readings);
    let names = across.rows.iter().rev().map(|row| row[0].as_str());
    Grid::new(&std::iter::once("<region").chain(names).collect_vec()).with(
        1..=readings.len(),
        usize::MAX,
        |column| {
            std::iter::once(&across.headings)
                .chain(across.rows.iter().rev())
                .map(|row| row[column].clone())
                .collect()
        },
    )
}

/// A line for each metric that looks bad.
pub fn suggestions(metrics: &Metrics, reading: &Reading) -> Vec<String> {
    let line = |metric: Metric| {
        Some(format!("{} is {}: {}", metric.formula.name, metric_cell(&metric), metric.suggestion()?))
    };
    // Over a few milliseconds, one interruption decides any ratio.
    metrics
        .of(reading)
        .into_iter()
        .filter(|_| reading.wall.is_none_or(|wall| wall >= 10_000_000))
        .filter_map(line)
        .collect()
}

/// The least and the greatest value of each event and metric in one region, over the ranks.
pub fn spread_grid(scope: &Scope, metrics: &Metrics, region: &str) -> Grid {
    type Extreme<'a> = (f64, String, &'a Rank);
    let mut extremes: indexmap::IndexMap<&str, [Extreme; 2]> = indexmap::IndexMap::new();
    for &rank in &scope.ranks {
        let Some((_, reading)) = counters::readings(rank).into_iter().find(|(name, _)| *name == region)
        else {
            continue;
        };
        let mut note = |name, value: f64, cell: &dyn Fn() -> String| {
            let [least, most] =
                extremes.entry(name).or_insert_with(|| [(); 2].map(|()| (value, cell(), rank)));
            if value < least.0 {
                *least = (value, cell(), rank);
            } else if value > most.0 {
                *most = (value, cell(), rank);
            }
        };
        for count in reading.counts() {
            count.value.inspect(|&value| note(count.event, value as f64, &|| count_cell(&reading, count)));
        }
        for metric in metrics.of(&reading) {
            metric.value.inspect(|&value| note(&metric.formula.name, value, &|| metric_cell(&metric)));
        }
    }
    Grid::new(&[&format!("<{region} by rank"), "min", "on", "max", "on"]).with(
        extremes,
        usize::MAX,
        |(name, extremes)| {
            let cells = extremes.into_iter().flat_map(|(_, cell, rank)| [cell, scope.label(rank)]);
            std::iter::once(name.to_owned()).chain(cells).collect_vec()
        },
    )
}

pub(super) fn section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    let metrics = Metrics::new(&scope.profile.formulas);
    let mut readings = counters::summed(&scope.ranks);
    readings.retain(|(region, _)| [counters::RUN, counters::COMPUTE].contains(region));
    let Some((judged, reading)) = readings.last() else { return Ok(()) };
    let grid = grid(&metrics, &readings);
    write!(out, "{grid}")?;
    if grid.rows.iter().flatten().any(|cell| cell.starts_with('~')) {
        writeln!(out, "  ~ marks an estimate.")?;
    }
    suggestions(&metrics, reading).iter().try_for_each(|line| paragraph(out, "  - ", line))?;
    if scope.ranks.len() > 1 {
        write!(out, "\n{}", spread_grid(scope, &metrics, judged))?;
    }
    Ok(())
}

pub fn usage(scope: &Scope) -> Grid {
    let spreads = usage::FIELDS.iter().filter_map(|field| {
        Some((field, Spread::over(&scope.ranks, |rank| rank.run.as_deref().and_then(field.value))?))
    });
    let grid = Grid::new(&["<", "all", "min", "mean", "max", "max on"]).with(
        spreads,
        usize::MAX,
        |(field, spread)| {
            let values = [field.total(&spread), spread.min, spread.mean().round() as u64, spread.max];
            let highest = text::or_dash(spread.highest, |rank| scope.label(rank));
            [vec![field.label.into()], values.map(|value| field.unit.show(value)).into(), vec![highest]]
                .concat()
        },
    );
    if scope.ranks.len() > 1 { grid } else { grid.without(&["min", "mean", "max", "max on"]) }
}

pub(super) fn usage_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    super::write_if_any(usage(scope), out)
}
