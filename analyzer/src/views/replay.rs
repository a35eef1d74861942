//! A predicted run time.

use super::Table;
use super::cell::time;
use crate::analysis::trace::replay::Prediction;

pub fn prediction(prediction: Prediction) -> Table<'static> {
    Table::of([prediction])
        .column("measured_s", |prediction| time(prediction.measured))
        .column("predicted_s", |prediction| time(prediction.predicted))
        .column("latency_s", |prediction| prediction.machine.latency / 1e9)
        .column("bytes_per_s", |prediction| {
            Some(prediction.machine.bandwidth).filter(|rate| rate.is_finite())
        })
        .build()
}
