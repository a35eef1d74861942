//! MPI calls: by routine, by size and by call site.

use itertools::Itertools;

use super::cell::{Decimal, Share, bytes, time};
use super::table::Builder;
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::mpi::{self, SiteRow, Totals};

pub const NO_MPI: &str = "No MPI calls were measured. Put \"rankscope run --\" before an mpirun line.";

pub static ROUTINES: View = View {
    id: "mpi",
    title: "MPI routines",
    when_empty: NO_MPI,
    table: Some(|scope| Ok(routines(scope))),
    per_rank: Some(|scope| Ok(routines_per_rank(scope))),
    exported: Some(|scope| Ok(routines_per_rank(scope))),
    section: Some(|scope, _| vec![Block::Table(routines(scope)), Block::LaterTable(typical_ranks(scope))]),
    brief: Brief::Table,
    is_main: true,
    screen: Screen::Page(Tab::Mpi, "Routines"),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static SIZES: View = View {
    id: "mpi-sizes",
    title: "MPI message sizes",
    when_empty: NO_MPI,
    table: Some(|scope| Ok(sizes(scope))),
    per_rank: Some(|scope| Ok(sizes_per_rank(scope))),
    exported: Some(|scope| Ok(sizes_per_rank(scope))),
    is_main: true,
    screen: Screen::Page(Tab::Mpi, "Sizes"),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static SITES: View = View {
    id: "mpi-sites",
    title: "MPI call sites",
    when_empty: NO_MPI,
    table: Some(|scope| Ok(Table::of(mpi::sites(scope)).site(scope, |site| site).build())),
    per_rank: Some(|scope| {
        let all = scope.clone();
        let sites = Table::per_rank(scope, move |rank| mpi::sites(&all.with_ranks(&[rank])));
        Ok(sites.site(scope, |(_, site)| site).build())
    }),
    is_main: true,
    screen: Screen::Page(Tab::Mpi, "Call sites"),
    is_of_totals: true,
    ..View::DEFAULT
};

/// A routine and the largest size in a bin, with the calls in that.
type Bin<'a> = ((&'a str, u64), Totals);

impl<'a, T: 'a> Builder<'a, T> {
    fn calls_and_bytes(self, totals: impl Fn(&T) -> Totals + Copy + 'a) -> Self {
        self.column("calls", move |row| totals(row).calls)
            .column("bytes_sent", move |row| bytes(totals(row).sent()))
            .column("bytes_received", move |row| bytes(totals(row).received()))
            .column("time_s", move |row| time(totals(row).time))
            .show("routine", "routine")
            .show("calls", "calls")
            .show("bytes_sent", "sent")
            .show("bytes_received", "received")
            .show("time_s", "time")
    }

    fn size_bin(self, bin: impl Fn(&T) -> Bin<'a> + Copy + 'a) -> Self {
        let totals = move |row: &T| bin(row).1;
        self.column("routine", move |row| bin(row).0.0)
            .column("max_bytes", move |row| bytes(bin(row).0.1))
            .column("calls", move |row| totals(row).calls)
            .column("avg_bytes", move |row| totals(row).mean_bytes().map(Decimal))
            .column("time_s", move |row| time(totals(row).time))
            .show("routine", "routine")
            .show("max_bytes", "up to")
            .show("calls", "calls")
            .show("avg_bytes", "mean bytes")
            .show("time_s", "time")
    }

    fn site(self, scope: &Scope<'a>, site: impl Fn(&T) -> &SiteRow<'a> + Copy + 'a) -> Self {
        let code = scope.code();
        let call = move |row: &T| site(row).frames.first().copied();
        self.column("routine", move |row| site(row).routine)
            .column("function", move |row| call(row).map(|call| code.name(call.function)))
            .column("file", move |row| code.file(call(row)?))
            .column("line", move |row| call(row)?.line)
            .calls_and_bytes(move |row| site(row).totals)
            .column("callers", move |row| {
                site(row).frames.iter().skip(1).map(|&caller| code.describe(caller)).join(" < ")
            })
            .show("function", "called in")
            .show_position("at")
            .show("callers", "callers")
            .at_place(call)
    }
}

pub fn routines<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::of(mpi::routines(scope))
        .column("routine", |row| row.routine)
        .calls_and_bytes(|row| row.totals)
        .spread_of_times("time", |row| row.time)
        .show_spread(scope, "time_s")
        .weighed_by_time(scope, |row| row.totals.time)
        .build()
}

fn routines_per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::per_rank(scope, |rank| mpi::by_routine(code, &[rank]))
        .column("routine", |(_, (routine, _))| *routine)
        .calls_and_bytes(|(_, (_, totals))| *totals)
        .build()
}

fn typical_ranks<'a>(scope: &Scope<'a>) -> Table<'a> {
    let ranks = mpi::typical_ranks(scope).filter(|_| scope.ranks.len() > 1).into_iter().flatten();
    Table::of(["least", "median", "most"].into_iter().zip(ranks))
        .column("which", |(which, _)| *which)
        .seat(|&(_, rank)| Some(rank))
        .column("mpi_s", |(_, rank)| time(rank.mpi()?.inside))
        .column("mpi_share", |(_, rank)| rank.mpi_share().map(Share))
        .show("which", "MPI time")
        .show_seat(scope)
        .show("mpi_s", "time")
        .show("mpi_share", "share")
        .length(super::table::Length::Whole)
        .build()
}

fn sizes<'a>(scope: &Scope<'a>) -> Table<'a> {
    let bins = mpi::by_size(scope.code(), &scope.ranks);
    let with_bytes = bins.keys().filter(|(_, limit)| *limit > 0).map(|(routine, _)| *routine).collect_vec();
    Table::of(bins)
        .size_bin(|bin| *bin)
        .details(move |((routine, _), _)| !with_bytes.contains(routine))
        .keeping_greatest("time_s")
        .build()
}

fn sizes_per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::per_rank(scope, |rank| mpi::by_size(code, &[rank])).size_bin(|(_, bin)| *bin).build()
}
