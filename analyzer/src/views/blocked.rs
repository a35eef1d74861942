//! Where threads were asleep outside MPI.

use super::cell::{Term, time};
use super::table::Subject;
use super::{Brief, Screen, Tab, Table, View};
use crate::analysis::{Scope, blocked};

pub static BLOCKED: View = View {
    id: "blocked",
    title: "Blocked",
    when_empty: "No thread was seen asleep outside MPI, other than helpers that hardly do anything else.",
    table: Some(|scope| Ok(table(scope))),
    per_rank: Some(|scope| Ok(table(scope))),
    is_main: true,
    brief: Brief::Table,
    screen: Screen::Page(Tab::More, "Blocked"),
    is_of_totals: true,
    ..View::DEFAULT
};

fn table<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::of(blocked::waits(scope))
        .seat(|wait| Some(wait.rank))
        .column("thread", |wait| wait.thread)
        .column("function", |wait| wait.place.map(|place| code.name(place.function)))
        .column("file", |wait| code.file(wait.place?))
        .column("line", |wait| wait.place?.line)
        .column("call", |wait| wait.call)
        .column("reason", |wait| Term(wait.reason.into()))
        .column("time_s", |wait| time(wait.time))
        .show("time_s", "time")
        .show_seat(scope)
        .show("thread", "thread")
        .show("reason", "reason")
        .show("call", "call")
        .show("function", "function")
        .show_position("at")
        .weighed_by_time(scope, |wait| wait.time)
        .about(|wait| Subject { seat: Some(wait.rank.seat()), place: wait.place })
        .build()
}
