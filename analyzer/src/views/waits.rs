//! Who waited for whom, and the chain of work with no waiting on it.

use super::cell::{Term, estimate_if, share, time};
use super::table::Subject;
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::trace::{critical_path, waits};
use crate::base::Result;
use crate::model::Source;

pub const NO_TRACE: &str = "This needs a trace; make one with \"rankscope run --trace -- COMMAND\".";

pub static WAITS: View = View {
    id: "waits",
    title: "Waits",
    when_empty: "No rank waited for another in MPI.",
    table: Some(waits),
    per_rank: Some(waits),
    note: from_where,
    brief: Brief::Section(|scope, _| vec![Block::Table(longest_waits(scope, Brief::MOST_ROWS + 1))]),
    is_main: true,
    screen: Screen::Page(Tab::Mpi, "Waits"),
    ..View::DEFAULT
};

pub static CRITICAL_PATH: View = View {
    id: "critical-path",
    title: "Critical path",
    when_empty: "It needs MPI calls, and samples or a trace.",
    note: from_where,
    table: Some(critical_path),
    is_main: true,
    screen: Screen::Page(Tab::Mpi, "Critical path"),
    ..View::DEFAULT
};

fn from_where(scope: &Scope) -> String {
    let is_traced = scope.jobs().all(|(_, job)| job.timeline.shows_waits());
    if is_traced { String::new() } else { "These are estimates; --trace measures them.".into() }
}

fn waits<'a>(scope: &Scope<'a>) -> Result<Table<'a>> {
    Ok(longest_waits(scope, usize::MAX))
}

fn longest_waits<'a>(scope: &Scope<'a>, most: usize) -> Table<'a> {
    let code = scope.code();
    let table = Table::of(waits::waits(scope, most))
        .column("kind", |wait| Term(wait.kind.name()))
        .seat(|wait| Some(wait.rank))
        .column("routine", |wait| code.innermost(wait.site))
        .column("function", |wait| code.caller(wait.site).map(|caller| code.name(caller.function)))
        .column("time_s", |wait| estimate_if(wait.count.is_none(), time(wait.time)))
        .column("cause_rank", |wait| wait.cause_rank)
        .column("cause_function", |wait| wait.cause.map(|cause| code.name(cause.function)))
        .column("calls", |wait| wait.count)
        .column("file", |wait| code.file(code.caller(wait.site)?))
        .column("line", |wait| code.caller(wait.site)?.line)
        .column("cause_estimated", |wait| wait.cause_guessed)
        .column("estimate", |wait| wait.count.is_none())
        .show("time_s", "time")
        .show("calls", "calls")
        .show("kind", "kind")
        .show_seat(scope)
        .show("routine", "routine")
        .show("function", "called in")
        .show_position("at")
        .show("cause_rank", "for rank")
        .show("cause_function", "which was in")
        .show("cause_estimated", "guess")
        .weighed_by_time(scope, |wait| wait.time)
        .about(|wait| Subject { seat: Some(wait.rank.seat()), place: code.caller(wait.site) });
    table.build()
}

fn critical_path<'a>(scope: &Scope<'a>) -> Result<Table<'a>> {
    let code = scope.code();
    let path = critical_path::critical_path(scope);
    let length = path.iter().map(|part| part.time).sum();
    let table = Table::of(path)
        .column("function", |part| part.function.map(|function| code.name(function)))
        .column("time_s", |part| estimate_if(part.guessed, time(part.time)))
        .column("job", |part| part.job)
        .column("rank", |part| part.rank)
        .column("estimate", |part| part.guessed)
        .column("share", move |part| share(part.time, length))
        .show("share", "share")
        .show("time_s", "time")
        .show_job(scope)
        .show("rank", "mostly on rank")
        .show("function", "function")
        .show("estimate", "guess")
        .at_place(|part| part.function.map(Source::of));
    Ok(table.build())
}
