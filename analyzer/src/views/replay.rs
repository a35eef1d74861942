//! Predicted run times.

use itertools::Itertools;

use super::Table;
use super::cell::{Share, Value, bytes, estimate_if, share, time};
use super::table::Length;
use crate::analysis::tasks::OnCores;
use crate::analysis::trace::replay::Prediction;
use crate::analysis::trace::replay::frequencies::Plan;
use crate::base::{NumberSet, text};
use crate::network::Network;

pub fn bandwidth(rate: f64) -> String {
    let units = [(1e9, "GB/s"), (1e6, "MB/s"), (1e3, "kB/s")];
    let (size, unit) = units.into_iter().find(|&(size, _)| rate >= size).unwrap_or((1.0, "B/s"));
    if rate.is_finite() { format!("{} {unit}", text::real(rate / size)) } else { "unlimited".into() }
}

pub fn predictions(predictions: &[Prediction]) -> Table<'_> {
    Table::of(predictions)
        .column("measured_s", |prediction| time(prediction.fit.measured))
        .column("predicted_s", |prediction| estimate_if(true, time(prediction.predicted)))
        .column("latency_s", |prediction| prediction.machine.latency / 1e9)
        .column("bytes_per_s", |prediction| {
            Some(prediction.machine.bandwidth).filter(|rate| rate.is_finite())
        })
        .column("unchanged_s", |prediction| time(prediction.fit.unchanged))
        .column("share", |prediction| share(prediction.predicted, prediction.fit.measured))
        .column("latency", |prediction| Value::Text(text::mean_time(prediction.machine.latency).into()))
        .column("bandwidth", |prediction| Value::Text(bandwidth(prediction.machine.bandwidth).into()))
        .show("latency", "latency")
        .show("bandwidth", "bandwidth")
        .show("predicted_s", "predicted")
        .show("share", "of measured")
        .length(Length::Whole)
        .build()
}

pub fn congested_links<'a>(prediction: &'a Prediction, network: &'a Network) -> Table<'a> {
    Table::of(&prediction.links)
        .column("from", |link| network.name(link.from))
        .column("to", |link| network.name(link.to))
        .column("bytes", |link| bytes(link.bytes))
        .column("delay_s", |link| time(link.delay))
        .show("from", "link from")
        .show("to", "to")
        .show("bytes", "bytes")
        .show("delay_s", "delay to messages")
        .length(Length::Few)
        .build()
}

/// A row for each rank.
pub fn frequencies(plan: &Plan) -> Table<'_> {
    Table::of((0u32..).zip(&plan.frequencies))
        .column("rank", |&(rank, _)| rank)
        .column("hertz", |&(_, &hertz)| hertz)
        .column("measured_s", |_| time(plan.fit.measured))
        .column("predicted_s", |_| time(plan.predicted))
        .column("unchanged_s", |_| time(plan.fit.unchanged))
        .column("lost_s", |_| time(plan.predicted.saturating_sub(plan.before)))
        .column("energy_saved", |_| Share(plan.energy_saved))
        .build()
}

pub fn ranks_by_frequency(plan: &Plan) -> Table<'_> {
    let groups = (0u32..).zip(&plan.frequencies).map(|(rank, &hertz)| (hertz as u64, rank)).into_group_map();
    Table::of(groups.into_iter().sorted().rev())
        .column("frequency", |(hertz, _)| {
            Value::Text(format!("{} GHz", text::real(*hertz as f64 / 1e9)).into())
        })
        .column("ranks", |(_, ranks)| super::cell::Line(NumberSet::of(ranks.iter().copied()).to_string()))
        .show("frequency", "frequency")
        .show("ranks", "ranks")
        .length(Length::Whole)
        .build()
}

pub fn on_cores(predictions: Vec<OnCores>) -> Table<'static> {
    Table::of(predictions)
        .column("measured_s", |prediction| time(prediction.fit.measured))
        .column("predicted_s", |prediction| estimate_if(true, time(prediction.predicted)))
        .column("cores", |prediction| prediction.cores)
        .column("unchanged_s", |prediction| time(prediction.fit.unchanged))
        .column("tasks_s", |prediction| estimate_if(true, time(prediction.in_tasks)))
        .column("share", |prediction| share(prediction.predicted, prediction.fit.measured))
        .show("cores", "cores")
        .show("predicted_s", "predicted")
        .show("share", "of measured")
        .show("tasks_s", "in tasks")
        .length(Length::Whole)
        .build()
}
