//! MPI calls by communicator.

use itertools::Itertools;

use super::cell::{Value, bytes, time};
use super::{Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::communicators::{self, Row};
use crate::model::Source;

pub static COMMUNICATORS: View = View {
    id: "communicators",
    title: "Communicators",
    when_empty: "No MPI call was seen on a communicator.",
    table: Some(|scope| Ok(table(scope))),
    note: |_| {
        "Communicators that differ only in their first member, such as the rows of a grid, are copies of one. \
         MPI_Wait, MPI_Start and their kin name none."
            .into()
    },
    is_main: true,
    screen: Screen::Page(Tab::Mpi, "Communicators"),
    is_of_totals: true,
    ..View::DEFAULT
};

/// The routine that made a row's communicators, or one of its callers.
fn maker(row: &Row, depth: usize) -> Option<Source> {
    row.family.as_ref()?.made_by.get(depth).copied()
}

fn table<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::of(communicators::rows(scope))
        .column("communicator", |row| row.number)
        .column("name", |row| Some(row.family.as_ref()?.name).filter(|name| !name.is_empty()))
        .column("size", |row| Some(u64::from(row.family.as_ref()?.size)))
        .column("created_in", |row| Some(code.name(maker(row, 1)?.function)))
        .column("routine", |row| row.routine)
        .column("calls", |row| row.totals.calls)
        .column("bytes_sent", |row| bytes(row.totals.sent()))
        .column("time_s", |row| time(row.totals.time))
        .column("bytes_received", |row| bytes(row.totals.received()))
        .column("job", |row| row.job)
        .column("copies", |row| row.number.map(|_| row.copies))
        .column("stride", |row| Some(Value::Id(row.family.as_ref()?.stride?.unsigned_abs())))
        .column("created_by", |row| Some(code.name(maker(row, 0)?.function)))
        .column("file", |row| code.file(maker(row, 1)?))
        .column("line", |row| maker(row, 1)?.line)
        .column("callers", |row| {
            Some(row.family.as_ref()?.made_by.iter().skip(2).map(|&caller| code.describe(caller)).join(" < "))
        })
        .show_job(scope)
        .show("communicator", "no.")
        .show("name", "name")
        .show("size", "size")
        .show("copies", "copies")
        .show("stride", "stride")
        .show("routine", "routine")
        .show("calls", "calls")
        .show("bytes_sent", "sent")
        .show("time_s", "time")
        .show("created_in", "made in")
        .show_position("at")
        .show("callers", "callers")
        .keeping_greatest("time_s")
        .at_place(|row| maker(row, 1))
        .build()
}
