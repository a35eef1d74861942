use super::{Table, row, seconds};
use crate::{Scope, calls};

pub fn functions<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = calls::flat(scope).rows.into_iter().map(|function| {
        let own = function.own;
        row![
            function.name,
            function.module,
            seconds(own.sum),
            seconds(function.total.sum),
            seconds(own.min),
            seconds(own.mean().round() as u64),
            seconds(own.max),
            own.highest.map(|rank| rank.job),
            own.highest.map(|rank| rank.number),
        ]
    });
    Table::new(
        "function module self_s total_s min_self_s mean_self_s max_self_s slowest_job slowest_rank",
        rows,
    )
}
