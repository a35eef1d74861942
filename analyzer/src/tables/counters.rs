use itertools::Itertools;

use super::{Table, row};
use crate::Scope;
use crate::counters::{Metrics, readings};

pub fn counters<'a>(scope: &'a Scope) -> Table<'a> {
    Table::per_rank(scope, "region event value running_fraction estimate", |rank| {
        readings(rank).into_iter().flat_map(|(region, reading)| {
            let rows = reading.counts().map(|count| {
                let estimate = count.value.map(|_| reading.estimate || count.is_scaled());
                row![region, count.event, count.value, count.running_fraction, estimate]
            });
            rows.collect_vec()
        })
    })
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
