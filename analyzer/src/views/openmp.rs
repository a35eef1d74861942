//! OpenMP's parallel regions and tasks.

use super::cell::{Decimal, Share, Term, time};
use super::table::Builder;
use super::{Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::openmp::{self, Total};

pub static OPENMP: View = View {
    id: "openmp",
    title: "OpenMP",
    when_empty: "No OpenMP regions were seen. A runtime that is linked statically is not.",
    table: Some(|scope| Ok(Table::of(openmp::totals(scope)).construct(scope, |total| total).build())),
    per_rank: Some(|scope| Ok(per_rank(scope))),
    exported: Some(|scope| Ok(per_rank(scope))),
    is_main: true,
    brief: Brief::Table,
    screen: Screen::Page(Tab::More, "OpenMP"),
    is_of_totals: true,
    ..View::DEFAULT
};

impl<'a, T: 'a> Builder<'a, T> {
    fn construct(self, scope: &Scope<'a>, total: impl Fn(&T) -> &Total<'a> + Copy + 'a) -> Self {
        let code = scope.code();
        self.column("function", move |row| total(row).first().function(code))
            .column("line", move |row| total(row).first().place.line)
            .column("calls", move |row| total(row).sum(|part| Some(part.calls)))
            .column("threads", move |row| total(row).threads().map(Decimal))
            .column("time_s", move |row| time(total(row).sum(|part| Some(part.time))))
            .column("barrier_s", move |row| time(total(row).sum(|part| part.at_barriers())))
            .column("load_balance", move |row| total(row).load_balance().map(Share))
            .column("lock_s", move |row| {
                time(total(row).sum(|part| (!part.is_task).then_some(part.at_locks)))
            })
            .column("kind", move |row| Term(if total(row).first().is_task { "task" } else { "parallel" }))
            .column("file", move |row| code.file(total(row).first().place))
            .show("calls", "calls")
            .show("threads", "threads")
            .show("time_s", "time")
            .show("barrier_s", "barriers")
            .show("lock_s", "locks")
            .show("load_balance", "balance")
            .show("kind", "kind")
            .show("function", "function")
            .show_position("at")
            .weighed_by_time(scope, move |row| total(row).sum(|part| Some(part.time)).unwrap_or(0))
            .at_place(move |row| Some(total(row).first().place))
    }
}

fn per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    let of_rank = |rank| openmp::constructs(code, rank).into_iter().map(|part| Total { parts: vec![part] });
    Table::per_rank(scope, of_rank).construct(scope, |(_, total)| total).build()
}
