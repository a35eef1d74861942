//! Sampled time by function, by library and by line.

use super::cell::share;
use super::spreads::in_measure;
use super::table::Builder;
use super::{Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::calls::{self, FunctionRow, Paths, Share};
use crate::analysis::spread::{Spread, ratio};
use crate::base::text;
use crate::model::{HeapFigure, Measure, Rank, Source};

pub const NO_SAMPLES: &str = "There are no samples: the run was too short, or had --rate 0, or the filters leave none. \
                              Time in MPI's own libraries is under --library MPI, unless you add --mpi-internals.";

pub static FUNCTIONS: View = View {
    id: "functions",
    title: "Functions",
    when_empty: NO_SAMPLES,
    table: Some(|scope| Ok(functions(scope))),
    per_rank: Some(|scope| Ok(functions_per_rank(scope))),
    note: basis,
    brief: Brief::Table,
    is_main: true,
    screen: Screen::Own(Tab::Calls),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static LIBRARIES: View = View {
    id: "libraries",
    title: "Libraries",
    when_empty: NO_SAMPLES,
    table: Some(|scope| Ok(libraries(scope))),
    is_main: true,
    is_of_totals: true,
    ..View::DEFAULT
};

pub static LINES: View = View {
    id: "lines",
    title: "Lines",
    when_empty: "No sample has a line; compile with -g.",
    table: Some(|scope| Ok(lines(scope))),
    per_rank: Some(|scope| Ok(lines_per_rank(scope))),
    is_main: true,
    is_of_totals: true,
    ..View::DEFAULT
};

/// What the figures rest on.
pub fn basis(scope: &Scope) -> String {
    let basis = calls::basis(scope);
    let percent = |part, whole| text::or_dash(ratio(part, whole), text::percent);
    let noun = match scope.measure {
        Measure::BytesSent => "call",
        Measure::Heap(_) => "allocation",
        _ => "sample",
    };
    let mut samples = text::count(basis.samples, noun);
    if !scope.options.filter.keeps_all() {
        let all = scope
            .ranks
            .iter()
            .flat_map(|rank| rank.samples_of(&scope.measure))
            .map(|sample| sample.weight)
            .sum();
        samples =
            format!("the {} that the filters keep, in {samples}", percent(Paths::of(scope).total(), all));
    }
    let cut = format!("{} of their stacks were cut short", percent(basis.cut, basis.samples));
    match &scope.measure {
        _ if basis.estimated => {
            format!(
                "From {samples}. Totals are estimates, which take every call of a function to cost the same."
            )
        }
        Measure::CpuTime if scope.profile.origin == crate::model::Origin::Otf2 => {
            "From the regions or samples in the trace. Their times are by the clock, and not on the CPU."
                .into()
        }
        Measure::CpuTime => format!("From {samples}; {cut}."),
        Measure::BlockedTime => format!("From {samples} of time asleep outside MPI; {cut}."),
        Measure::Event(event) => format!("From {samples} of {event}, which the figures count; {cut}."),
        Measure::Heap(figure) => {
            let bytes = match figure {
                HeapFigure::Peak => "that each rank held at its peak",
                HeapFigure::End => "that were held at the end",
                HeapFigure::Allocated => "that were allocated, freed or not",
            };
            format!("The bytes {bytes}, as estimated from samples of {samples}.")
        }
        Measure::BytesSent => format!("From {samples}, whose callers reach as far as --mpi-depth did."),
    }
}

/// A row's own weight and its total.
#[derive(Clone, Copy)]
struct Weights<'a> {
    own: Spread<'a>,
    total: Spread<'a>,
    /// What its shares are shares of. It is 0 for time in which no sample was taken.
    sampled: u64,
}

impl<'a> Weights<'a> {
    fn of<K>(share: &Share<'a, K>, sampled: u64) -> Weights<'a> {
        Weights { own: share.own, total: share.total, sampled }
    }

    fn of_function(row: &FunctionRow<'a>, sampled: u64) -> Weights<'a> {
        Weights { own: row.own, total: row.total, sampled: if row.id.is_some() { sampled } else { 0 } }
    }
}

impl<'a, T: 'a> Builder<'a, T> {
    fn times(self, scope: &Scope, of: impl Fn(&T) -> Weights<'a> + Copy + 'a) -> Self {
        self.time_weight(scope, "self", move |row| of(row).own.sum)
            .time_weight(scope, "total", move |row| of(row).total.sum)
    }

    fn events(self, scope: &Scope, of: impl Fn(&T) -> Weights<'a> + Copy + 'a) -> Self {
        let event = Some(scope.measure.name().to_owned()).filter(|_| !scope.measure.is_time());
        self.column("event", move |_| event.clone())
            .other_weight(scope, "self", move |row| of(row).own.sum)
            .other_weight(scope, "total", move |row| of(row).total.sum)
    }

    fn weights_over_ranks(self, scope: &Scope, of: impl Fn(&T) -> Weights<'a> + Copy + 'a) -> Self {
        self.times(scope, of).spread_of_time_weights(scope, "self", move |row| of(row).own).events(scope, of)
    }

    fn shares(self, scope: &Scope, of: impl Fn(&T) -> Weights<'a> + Copy + 'a) -> Self {
        self.column("self_share", move |row| share(of(row).own.sum, of(row).sampled))
            .column("total_share", move |row| share(of(row).total.sum, of(row).sampled))
            .show("self_share", "self %")
            .show(&in_measure(scope, "self"), "self")
            .show("total_share", "total %")
    }

    fn shares_over_ranks(self, scope: &Scope, of: impl Fn(&T) -> Weights<'a> + Copy + 'a) -> Self {
        self.shares(scope, of)
            .spread_of_other_weights(scope, "self", move |row| of(row).own)
            .show_spread(scope, &in_measure(scope, "self"))
    }
}

pub fn functions<'a>(scope: &Scope<'a>) -> Table<'a> {
    let flat = calls::flat(scope);
    let sampled = flat.sampled;
    let has_no_functions = flat.rows.iter().all(|row| row.id.is_none());
    let is_estimated = calls::basis(scope).estimated;
    let weights = move |row: &FunctionRow<'a>| Weights::of_function(row, sampled);
    Table::of(flat.rows)
        .column("function", |row| row.name)
        .column("module", |row| row.module)
        .weights_over_ranks(scope, weights)
        .column("calls", |row| row.calls)
        .column("total_estimated", move |_| is_estimated)
        .shares_over_ranks(scope, weights)
        .show("calls", "calls")
        .show("function", "function")
        .show("module", "module")
        .at_place(|row| row.id.map(Source::of))
        .details(move |_| has_no_functions)
        .weighed(move |row| if row.id.is_some() { ratio(row.own.sum, sampled) } else { None })
        .keeping_greatest(&in_measure(scope, "self"))
        .build()
}

fn functions_per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    let all = scope.clone();
    let of_rank = move |rank| {
        let flat = calls::flat(&all.with_ranks(&[rank]));
        flat.rows.into_iter().map(move |row| (Weights::of_function(&row, flat.sampled), row))
    };
    let weights = |(_, (weights, _)): &(&Rank, (Weights<'a>, FunctionRow))| *weights;
    Table::per_rank(scope, of_rank)
        .column("function", |(_, (_, row))| row.name)
        .column("module", |(_, (_, row))| row.module)
        .times(scope, weights)
        .events(scope, weights)
        .column("calls", |(_, (_, row))| row.calls)
        .shares(scope, weights)
        .show("calls", "calls")
        .show("function", "function")
        .show("module", "module")
        .build()
}

fn libraries<'a>(scope: &Scope<'a>) -> Table<'a> {
    let sampled = Paths::of(scope).total();
    let weights = move |library: &Share<'a, &'a str>| Weights::of(library, sampled);
    Table::of(calls::libraries(scope))
        .column("module", |library| library.key)
        .weights_over_ranks(scope, weights)
        .shares_over_ranks(scope, weights)
        .show("module", "library")
        .details(|library| library.total.sum == 0)
        .build()
}

fn sampled_lines<'a>(scope: &Scope<'a>) -> impl Iterator<Item = (Source, Weights<'a>)> + use<'a> {
    let sampled = Paths::of(scope).total();
    let lines = calls::lines(scope).into_iter().filter(|line| line.total.sum > 0);
    lines.map(move |line| (line.key, Weights::of(&line, sampled)))
}

/// People look for the lines that samples landed on.
fn is_callers_line((source, weights): &(Source, Weights)) -> bool {
    weights.own.sum == 0 || source.line.is_none() || source.file.is_none()
}

fn lines<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::of(sampled_lines(scope))
        .column("file", |(source, _)| code.file(*source))
        .column("line", |(source, _)| source.line)
        .column("function", |(source, _)| code.name(source.function))
        .weights_over_ranks(scope, |(_, weights)| *weights)
        .shares_over_ranks(scope, |(_, weights)| *weights)
        .show_position("line")
        .show("function", "function")
        .at_place(|(source, _)| Some(*source))
        .details(is_callers_line)
        .build()
}

fn lines_per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    let all = scope.clone();
    let weights = |(_, (_, weights)): &(&Rank, (Source, Weights<'a>))| *weights;
    Table::per_rank(scope, move |rank| sampled_lines(&all.with_ranks(&[rank])))
        .column("file", |(_, (source, _))| code.file(*source))
        .column("line", |(_, (source, _))| source.line)
        .column("function", |(_, (source, _))| code.name(source.function))
        .times(scope, weights)
        .events(scope, weights)
        .shares(scope, weights)
        .show_position("line")
        .show("function", "function")
        .details(|(_, line)| is_callers_line(line))
        .build()
}
