//! The threads of each rank.

use super::cell::time;
use super::{Screen, Tab, Table, View};
use crate::analysis::{Scope, threads};

pub static THREADS: View = View {
    id: "threads",
    title: "Threads",
    when_empty: super::functions::NO_SAMPLES,
    table: Some(|scope| Ok(table(scope))),
    per_rank: Some(|scope| Ok(table(scope))),
    screen: Screen::Page(Tab::More, "Threads"),
    is_of_totals: true,
    ..View::DEFAULT
};

fn table<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    let chosen = scope.clone();
    Table::per_rank(scope, move |rank| threads::of_rank(&chosen, rank))
        .column("thread", |(_, thread)| thread.number)
        .column("start_function", |(_, thread)| thread.start_function.map(|function| code.name(function)))
        .column("cpu_s", |(_, thread)| time(thread.cpu))
        .column("name", |(_, thread)| thread.name.clone())
        .column("blocked_s", |(_, thread)| time(thread.blocked))
        .show("thread", "thread")
        .show("cpu_s", "CPU")
        .show("blocked_s", "blocked")
        .show("name", "name")
        .show("start_function", "started in")
        .build()
}
