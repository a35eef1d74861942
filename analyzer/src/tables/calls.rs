use super::{Cell, Table, row, seconds};
use crate::profile::Weight;
use crate::spread::Spread;
use crate::{Scope, calls};

const WEIGHTS: &str = "self_s total_s min_self_s mean_self_s max_self_s slowest_job slowest_rank event self_events total_events";

/// The cells under `WEIGHTS`. Either the times or the events are empty.
fn weights<'a>(scope: &'a Scope, own: &Spread, total: &Spread) -> Vec<Cell<'a>> {
    let event = if let Weight::Event(event) = &scope.profile.weight { Some(event.as_str()) } else { None };
    let times = [own.sum, total.sum, own.min, own.mean().round() as u64, own.max]
        .map(|time| seconds(event.is_none().then_some(time)));
    let (job, rank) = own.highest.map(|rank| (rank.job, rank.number)).unzip();
    [times.into(), row![job, rank, event, event.map(|_| own.sum), event.map(|_| total.sum)]].concat()
}

pub fn functions<'a>(scope: &'a Scope) -> Table<'a> {
    let estimated = calls::basis(scope).estimated;
    let rows = calls::flat(scope).rows.into_iter().map(move |function| {
        [
            row![function.name, function.module],
            weights(scope, &function.own, &function.total),
            row![function.calls, estimated],
        ]
        .concat()
    });
    Table::new("function module", rows).and(WEIGHTS).and("calls total_estimated")
}

pub fn libraries<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = calls::libraries(scope)
        .into_iter()
        .map(|library| [row![library.key], weights(scope, &library.own, &library.total)].concat());
    Table::new("module", rows).and(WEIGHTS)
}

pub fn lines<'a>(scope: &'a Scope) -> Table<'a> {
    let code = scope.code();
    let rows = calls::lines(scope).into_iter().filter(|line| line.total.sum > 0).map(|line| {
        let place =
            row![line.key.file.map(|file| code.text(file)), line.key.line, code.name(line.key.function)];
        [place, weights(scope, &line.own, &line.total)].concat()
    });
    Table::new("file line function", rows).and(WEIGHTS)
}

pub fn graph<'a>(scope: &'a Scope) -> Table<'a> {
    let (code, timed) = (scope.code(), scope.profile.weight == Weight::Time);
    let rows = calls::graph(scope).into_iter().map(move |edge| {
        let (own, total) = (seconds(timed.then_some(edge.own)), seconds(timed.then_some(edge.total.sum)));
        row![
            code.name(edge.caller),
            code.name(edge.callee),
            own,
            total,
            (!timed).then_some(edge.total.sum),
            edge.calls
        ]
    });
    Table::new("caller callee self_s total_s total_events calls", rows)
}
