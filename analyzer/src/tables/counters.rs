use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Cell, Table, row, seconds};
use crate::counters::{Metrics, Reading, readings, summed};
use crate::profile::Rank;
use crate::spread::Spread;
use crate::usage::{self, Unit};
use crate::{Scope, regions};

pub fn counters<'a>(scope: &'a Scope) -> Table<'a> {
    Table::per_rank(scope, "region event value running_fraction estimate self_value", |rank| {
        let marked = regions::of_rank(rank);
        let own: FxHashMap<&str, Reading> =
            marked.iter().filter_map(|region| Some((region.path, region.own_reading(rank)?))).collect();
        readings(rank).into_iter().flat_map(move |(region, reading)| {
            let rows = reading.counts().map(|count| {
                let estimate = count.value.map(|_| reading.estimate || count.is_scaled());
                let own = own.get(region).and_then(|own| own.count(count.event)?.value);
                row![region, count.event, count.value, count.running_fraction, estimate, own]
            });
            rows.collect_vec()
        })
    })
}

pub fn regions<'a>(scope: &'a Scope) -> Table<'a> {
    Table::per_rank(scope, "region calls total_s self_s wall_s work work_unit work_per_s", |rank| {
        regions::of_rank(rank).into_iter().map(|region| {
            let (total, own, wall) = (seconds(region.total), seconds(region.own), seconds(region.wall));
            let (amount, unit) = region.work.map(|work| (work.amount, work.unit)).unzip();
            row![
                region.path,
                region.calls,
                total,
                own,
                wall,
                amount,
                unit,
                regions::rate(region.work, region.wall)
            ]
        })
    })
}

/// Usage, counts and metrics: first of all the ranks together, with no job or rank, then of each.
pub fn stat<'a>(scope: &'a Scope) -> Table<'a> {
    let metrics = Metrics::new(&scope.profile.formulas);
    let chosen = std::iter::once(None).chain(scope.ranks.iter().map(Some));
    let rows = chosen.flat_map(move |rank: Option<&&Rank>| {
        let ranks = rank.map_or(&scope.ranks[..], std::slice::from_ref);
        let mut rows = Vec::new();
        for field in &usage::FIELDS {
            let total = Spread::over(ranks, |rank| rank.run.as_deref().and_then(field.value))
                .map(|spread| field.total(&spread));
            let value = if field.unit == Unit::Time { seconds(total) } else { Cell::from(total) };
            rows.push(row![crate::counters::RUN, "usage", field.name, value, "", total.map(|_| false)]);
        }
        for (region, reading) in summed(ranks) {
            rows.extend(reading.counts().map(|count| {
                let estimate = count.value.map(|_| reading.estimate || count.is_scaled());
                row![region, "event", count.event, count.value, "", estimate]
            }));
            rows.extend(metrics.of(&reading).into_iter().map(|metric| {
                let (name, unit) = (metric.formula.name.as_str(), metric.formula.unit.as_str());
                row![region, "metric", name, metric.value, unit, metric.value.map(|_| metric.estimate)]
            }));
        }
        let seat = row![rank.map(|rank| rank.job), rank.map(|rank| rank.number)];
        rows.into_iter().map(move |row| [seat.clone(), row].concat())
    });
    Table::new("job rank region kind name value unit estimate", rows)
}

pub fn metrics<'a>(scope: &'a Scope) -> Table<'a> {
    let metrics = Metrics::new(&scope.profile.formulas);
    Table::per_rank(scope, "region metric value unit estimate", move |rank| {
        let rows = readings(rank).into_iter().flat_map(|(region, reading)| {
            metrics.of(&reading).into_iter().map(move |metric| {
                let formula = metric.formula;
                row![
                    region,
                    formula.name.as_str(),
                    metric.value,
                    formula.unit.as_str(),
                    metric.value.map(|_| metric.estimate)
                ]
            })
        });
        rows.collect_vec()
    })
}
