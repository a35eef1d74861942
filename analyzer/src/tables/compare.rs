//! The tables of `compare`.

use super::{Cell, Table, row, seconds};
use crate::compare::{Change, Comparison, SCALING};

pub fn scaling<'a>(comparison: &Comparison) -> Table<'a> {
    let rows = comparison.points.iter().map(|point| {
        let model = point.efficiency.as_ref();
        let factors = (0..5).map(|at| Cell::from(model.and_then(|model| model.factors()[at].value)));
        let figures = row![
            point.name.clone(),
            point.ranks,
            seconds(point.elapsed),
            seconds(point.runtime),
            point.speedup
        ];
        figures
            .into_iter()
            .chain(factors)
            .chain(row![model.and_then(|model| model.ipc()), model.and_then(|model| model.gigahertz())])
            .chain(point.scaling.map(Cell::from))
            .collect()
    });
    let columns = "profile ranks elapsed_s measured_s speedup parallel_efficiency load_balance communication_efficiency serialization transfer ipc ghz";
    SCALING.into_iter().fold(Table::new(columns, rows.collect::<Vec<_>>()), Table::and)
}

/// `first` names the first column.
pub fn changes<'a>(first: &'static str, changes: Vec<Change>) -> Table<'a> {
    let rows = changes.into_iter().map(|change| {
        let (difference, fraction) = (change.difference() / 1e9, change.fraction());
        let counts = [0, 1].map(|side| change.counts.map(|counts| counts[side]));
        row![
            change.name,
            seconds(change.times[0]),
            seconds(change.times[1]),
            difference,
            fraction,
            change.within_noise,
            counts[0],
            counts[1]
        ]
    });
    Table::new(first, rows).and("before_s after_s change_s change within_noise count_before count_after")
}
