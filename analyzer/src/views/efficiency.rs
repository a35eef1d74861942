//! The factors of the POP model, and the figures that they come from.

use super::cell::{Cell, Line, Share, Term, Typed, Value, time};
use super::table::Length;
use super::{Brief, Screen, Tab, Table, View};
use crate::analysis::{Scope, efficiency};
use crate::model::JobId;

pub static EFFICIENCY: View = View {
    id: "efficiency",
    title: "Efficiency",
    when_empty: "It needs MPI calls, or parallel regions that open one at a time.",
    table: Some(|scope| Ok(table(scope))),
    is_main: true,
    brief: Brief::Table,
    screen: Screen::Own(Tab::Overview),
    ..View::DEFAULT
};

struct Metric {
    job: JobId,
    name: &'static str,
    value: Cell<'static>,
    depth: u32,
    /// Only a factor has one.
    meaning: Option<&'static str>,
}

fn metrics(scope: &Scope, job: JobId) -> Vec<Metric> {
    let factors = efficiency::all_factors(scope).into_iter().map(|factor| Metric {
        job,
        name: factor.name,
        value: factor.value.map(Share).into_cell(),
        depth: factor.depth as u32,
        meaning: Some(factor.meaning),
    });
    let figures = efficiency::efficiency(scope).into_iter().flat_map(|model| {
        [
            ("runtime_s", time(model.runtime).into_cell()),
            ("ideal_runtime_s", time(model.ideal).into_cell()),
            ("useful_s", time(model.useful.sum).into_cell()),
            ("useful_instructions", model.instructions.into_cell()),
            ("useful_cycles", model.cycles.into_cell()),
            ("ipc", model.ipc().into_cell()),
            ("ghz", model.gigahertz().into_cell()),
        ]
    });
    factors.chain(figures.map(|(name, value)| Metric { job, name, value, depth: 0, meaning: None })).collect()
}

fn table<'a>(scope: &Scope<'a>) -> Table<'a> {
    let all: Vec<Metric> = scope.jobs().flat_map(|(job, _)| metrics(&scope.of_job(job), job)).collect();
    Table::of(all)
        .column("metric", |metric| Term(metric.name))
        .column("value", |metric| metric.value.clone())
        .column("job", |metric| metric.job)
        .column("depth", |metric| metric.depth)
        .column("meaning", |metric| metric.meaning.map(|meaning| Line(meaning.into())))
        .show_job(scope)
        .show_indented("metric", "factor")
        .show("value", "")
        .show("meaning", "which is")
        .details(|metric| metric.meaning.is_none() || metric.value.value == Value::Empty)
        .length(Length::Whole)
        .build()
}
