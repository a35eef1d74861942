use itertools::Itertools;

use super::{Table, row, seconds};
use crate::{Scope, mpi, traffic};

pub fn routines<'a>(scope: &'a Scope) -> Table<'a> {
    Table::per_rank(scope, "routine calls bytes_sent bytes_received time_s", |rank| {
        let routines = mpi::by_routine(scope.code(), &[rank]).into_iter();
        routines.map(|(routine, totals)| {
            row![routine, totals.calls, totals.sent(), totals.received(), seconds(totals.time)]
        })
    })
}

pub fn sizes<'a>(scope: &'a Scope) -> Table<'a> {
    Table::per_rank(scope, "routine max_bytes calls avg_bytes time_s", |rank| {
        let bins = mpi::by_size(scope.code(), &[rank]).into_iter();
        bins.map(|((routine, limit), totals)| {
            row![routine, limit, totals.calls, totals.mean_bytes(), seconds(totals.time)]
        })
    })
}

pub fn sites<'a>(scope: &'a Scope) -> Table<'a> {
    let code = scope.code();
    let rows = mpi::sites(scope).into_iter().map(|site| {
        let (call, totals) = (site.frames.first(), site.totals);
        row![
            site.routine,
            call.map(|call| code.name(call.function)),
            call.and_then(|call| call.file).map(|file| code.text(file)),
            call.and_then(|call| call.line),
            totals.calls,
            totals.sent(),
            totals.received(),
            seconds(totals.time),
            site.frames.iter().skip(1).map(|&caller| code.describe(caller)).join(" < "),
        ]
    });
    Table::new("routine function file line calls bytes_sent bytes_received time_s callers", rows)
}

pub fn matrix<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = traffic::all_pairs(scope).map(|pair| {
        row![pair.source.job, pair.source.number, pair.destination, pair.messages, pair.bytes, pair.hops]
    });
    Table::new("job source destination messages bytes hops", rows)
}

pub fn links<'a>(scope: &'a Scope) -> Table<'a> {
    Table::new(
        "job from to bytes",
        traffic::links::all(scope).map(|(link, from, to)| row![link.job, from, to, link.bytes]),
    )
}
