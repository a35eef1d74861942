//! Runs side by side.

use itertools::Itertools;

use super::Table;
use super::cell::{Line, Share, Term, Value, bytes, estimate_if, time};
use super::table::Length;
use crate::advice::compare::{Change, Comparison, SCALING};
use crate::advice::scaling::{Forecast, Kind, Part};
use crate::base::text;

pub const NO_DATA: &str = "These runs have no such data.";

/// The factors of the POP model, each with its heading.
const FACTORS: [(&str, &str); 5] = [
    ("parallel_efficiency", "parallel efficiency"),
    ("load_balance", "  load balance"),
    ("communication_efficiency", "  communication efficiency"),
    ("serialization", "    serialization"),
    ("transfer", "    transfer"),
];
/// So many of `SCALING` stand alone, and the rest are the parts of the last of those.
const OUTER_SCALING: usize = 3;

/// A row for each run, which people read as a column.
pub fn scaling<'a>(comparison: &Comparison<'a>) -> Table<'a> {
    let sizes_differ = !comparison.points.iter().map(|point| point.ranks).all_equal();
    let mut table = Table::of(comparison.points.clone())
        .column("profile", |point| point.name.clone())
        .column("ranks", |point| point.ranks)
        .column("elapsed_s", |point| time(point.elapsed))
        .column("measured_s", |point| time(point.runtime))
        .column("speedup", |point| point.speedup)
        .show("profile", "")
        .show("ranks", "ranks")
        .show("measured_s", "run time")
        .show("speedup", "speedup");
    for (name, heading) in FACTORS {
        table = table.column(name, move |point| {
            point.efficiency.as_ref()?.factors().iter().find(|factor| factor.name == name)?.value.map(Share)
        });
        table = table.show(name, heading);
    }
    table = table
        .column("ipc", |point| point.efficiency.as_ref()?.ipc())
        .column("ghz", |point| point.efficiency.as_ref()?.gigahertz());
    for (index, name) in SCALING.into_iter().enumerate() {
        let indent = if index < OUTER_SCALING { "" } else { "  " };
        table = table.column(name, move |point| point.scaling[index].map(Share));
        table = table.show_if(sizes_differ, name, format!("{indent}{}", name.replace('_', " ")));
    }
    table
        .column("energy_j", |point| point.joules)
        .column("max_rss_bytes", |point| bytes(point.memory))
        .show("max_rss_bytes", "largest rank")
        .show_if(comparison.points.iter().any(|point| point.joules.is_some()), "energy_j", "energy in joules")
        .length(Length::Whole)
        .transposed()
        .build()
}

/// `subject` names the first column.
pub fn changes<'a>(subject: &'static str, changes: Vec<Change>) -> Table<'a> {
    let counts_differ =
        changes.iter().any(|change| change.counts.is_some_and(|[before, after]| before != after));
    Table::of(changes)
        .column(subject, |change| change.name.clone())
        .column("before_s", |change| time(change.times[0]))
        .column("after_s", |change| time(change.times[1]))
        .column("change_s", |change| Value::TimeChange(change.difference()))
        .column("change", |change| change.fraction().map(Value::ShareChange))
        .column("within_noise", |change| change.within_noise)
        .column("count_before", |change| change.counts.map(|[before, _]| before))
        .column("count_after", |change| change.counts.map(|[_, after]| after))
        .show("before_s", "before")
        .show("after_s", "after")
        .show("change_s", "change")
        .show("change", "%")
        .show("within_noise", "noise")
        .show_if(counts_differ, "count_before", "times before")
        .show_if(counts_differ, "count_after", "times after")
        .show(subject, subject)
        .build()
}

/// What to read before the tables of changes.
pub fn basis(comparison: &Comparison) -> String {
    let first = &comparison.points[0];
    let last = &comparison.points[comparison.points.len() - 1];
    let meaning = match (first.ranks == last.ranks, comparison.weak) {
        (true, _) => "summed over ranks",
        (false, false) => "summed over ranks, so what grows does not scale",
        (false, true) => "for as many ranks as the first, so what grows does not scale",
    };
    format!("From {} to {}. Times are {meaning}.", text::plain(&first.name), text::plain(&last.name))
}

pub fn forecast<'a>(forecast: Forecast) -> Table<'a> {
    let ranks = forecast.ranks;
    let whole = forecast.run.estimate.predicted;
    let seconds = |figure: f64| time((figure * 1e9) as u64);
    Table::of(std::iter::once(forecast.run).chain(forecast.parts))
        .column("name", |part| part.name.clone())
        .column("kind", |part| Term(part.kind.into()))
        .column("ranks", move |_| u64::from(ranks))
        .column("predicted_s", move |part| estimate_if(true, seconds(part.estimate.predicted)))
        .column("low_s", move |part| seconds(part.estimate.low))
        .column("high_s", move |part| seconds(part.estimate.high))
        .column("share", move |part| (whole > 0.0).then(|| Share(part.estimate.predicted / whole)))
        .column("largest_run_s", move |part| seconds(part.last))
        .column("constant_s", |part| Some(part.model?.constant))
        .column("coefficient_s", |part| Some(part.model?.coefficient))
        .column("exponent", |part| Some(part.model?.shape.exponent()))
        .column("log_exponent", |part| Some(u64::from(part.model?.shape.logarithms)))
        .column("fit_error", |part| Share(part.error))
        .column("model", |part| {
            Line(part.model.map_or("the sum of the others".into(), |model| model.to_string()))
        })
        .show("predicted_s", "predicted")
        .show("low_s", "from")
        .show("high_s", "to")
        .show("largest_run_s", "largest run")
        .show("fit_error", "misses by")
        .show("model", "seconds on p ranks")
        .show("name", "of the mean rank")
        .build()
}

/// What to read before that table.
pub fn verdict(forecast: &Forecast) -> String {
    let span = |part: &Part| {
        let [predicted, low, high] = [part.estimate.predicted, part.estimate.low, part.estimate.high]
            .map(|seconds| text::mean_time(seconds * 1e9));
        format!("{predicted} ({low} to {high})")
    };
    let run = &forecast.run;
    let ranks = text::count(forecast.ranks, "rank");
    let fit = format!(
        "The model misses a run that it was not fitted to by {} on average",
        text::percent(run.error)
    );
    if !forecast.is_sound() {
        return format!(
            "These runs follow no model well enough to predict one on {ranks}, so do not rely on the figures. {fit}. \
             Add more sizes, repeat each, and give every rank a core of its own."
        );
    }
    let largest = forecast.parts.first().map(|part| {
        let name = if part.kind == Kind::Rest {
            "what has no model of its own".into()
        } else {
            text::plain(&part.name)
        };
        format!(" Its largest part will be {name}, with {}.", span(part))
    });
    format!(
        "On {ranks} the run is predicted to take {}.{} {fit}, and knows nothing of what only larger runs meet.",
        span(run),
        largest.unwrap_or_default(),
    )
}
