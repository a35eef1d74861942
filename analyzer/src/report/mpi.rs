//! MPI routines, sizes and sites.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Grid, spread_cells, with_spread_if_useful, write_if_any};
use crate::mpi::{self, Totals};
use crate::overview::mpi_share;
use crate::{Scope, text};

/// Calls, bytes sent and received, and time.
fn total_cells(totals: &Totals) -> Vec<String> {
    let bytes = |bytes| text::or_dash(bytes, text::bytes);
    vec![text::integer(totals.calls), bytes(totals.sent()), bytes(totals.received()), text::time(totals.time)]
}

pub fn routines(scope: &Scope, most: usize) -> Grid {
    let grid = Grid::new(&["<routine", "calls", "sent", "received", "time", "min", "mean", "max", "slowest"]);
    let cells = |row: mpi::RoutineRow| {
        [vec![row.routine.into()], total_cells(&row.totals), spread_cells(scope, &row.time)].concat()
    };
    with_spread_if_useful(scope, grid.with(mpi::routines(scope), most, cells))
}

pub(super) fn routines_section(scope: &Scope, rows: usize, out: &mut String) -> fmt::Result {
    write_if_any(routines(scope, rows), out)?;
    let Some(typical) = mpi::typical_ranks(scope).filter(|_| scope.ranks.len() > 1) else { return Ok(()) };
    let grid = Grid::new(&["<MPI time", "rank", "time", "share"]).with(
        ["least", "median", "most"].into_iter().zip(typical),
        3,
        |(label, rank)| {
            vec![
                label.into(),
                scope.label(rank),
                text::or_dash(rank.mpi(), |mpi| text::time(mpi.inside)),
                text::or_dash(mpi_share(rank), text::percent),
            ]
        },
    );
    write!(out, "\n{grid}")
}

/// The bins of routines that moved bytes. Where some are left out, it is those with the least time.
pub fn sizes(scope: &Scope, most: usize) -> Grid {
    let bins = mpi::by_size(scope.code(), &scope.ranks);
    let moved_bytes = bins.keys().filter(|(_, limit)| *limit > 0).map(|(routine, _)| *routine).collect_vec();
    let mut bins = bins.into_iter().filter(|((routine, _), _)| moved_bytes.contains(routine)).collect_vec();
    bins.sort_by_key(|(_, totals)| Reverse(totals.time));
    let shown = most.min(bins.len());
    bins[..shown].sort_by_key(|&(bin, _)| bin);
    Grid::new(&["<routine", "up to", "calls", "mean bytes", "time"]).with(
        bins,
        most,
        |((routine, limit), totals)| {
            let mean = text::or_dash(totals.mean_bytes(), |bytes| format!("{bytes:.1}"));
            vec![
                routine.into(),
                text::bytes(limit),
                text::integer(totals.calls),
                mean,
                text::time(totals.time),
            ]
        },
    )
}

pub(super) fn sizes_section(scope: &Scope, rows: usize, out: &mut String) -> fmt::Result {
    write_if_any(sizes(scope, rows), out)
}

pub fn sites(scope: &Scope, most: usize) -> Grid {
    let code = scope.code();
    let grid = Grid::new(&["<routine", "calls", "sent", "received", "time", "<called in", "<at", "<callers"])
        .with(mpi::sites(scope), most, |site| {
            let call = site.frames.first();
            let place = vec![
                text::or_dash(call, |call| code.name(call.function).into()),
                call.and_then(|&call| code.position(call)).unwrap_or_default(),
                site.frames.iter().skip(1).map(|&caller| code.describe(caller)).join(" < "),
            ];
            [vec![site.routine.into()], total_cells(&site.totals), place].concat()
        });
    grid.without_empty_columns()
}

pub(super) fn sites_section(scope: &Scope, rows: usize, out: &mut String) -> fmt::Result {
    write_if_any(sites(scope, rows), out)
}
