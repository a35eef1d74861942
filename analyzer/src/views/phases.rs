//! The kinds of computation in a run.

use itertools::Itertools;

use super::cell::{Decimal, Share, estimate_if, time};
use super::table::Length;
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::phases::{self, Phase, Phases, loops};
use crate::base::text;
use crate::model::{Code, JobId, StackId};

const STRIP_WIDTH: u64 = 68;
const STRIP_RANKS: usize = 8;
/// A phase's second function is named if it has this share of the phase.
const WORTH_NAMING: f64 = 0.1;

pub static PHASES: View = View {
    id: "phases",
    title: "Phases",
    when_empty: "No phases were found. They need computation of 20 µs or more between MPI calls, or samples. \
                 With over 128 ranks, only some record it, unless you run with --trace.",
    table: Some(|scope| Ok(table(scope, &phases::of_jobs(scope)))),
    section: Some(section),
    brief: Brief::Table,
    is_main: true,
    screen: Screen::Own(Tab::Phases),
    ..View::DEFAULT
};

struct PhaseRow {
    job: JobId,
    number: u32,
    phase: Phase,
    spmd: Option<f64>,
    estimate: bool,
}

fn called_in(code: &Code, site: StackId) -> Option<String> {
    code.caller(site).map(|caller| code.describe(caller))
}

pub fn table<'a>(scope: &Scope<'a>, jobs: &[Phases]) -> Table<'a> {
    let code = scope.code();
    let mut rows = Vec::new();
    for found in jobs {
        for (number, phase) in (1..).zip(found.phases.iter().cloned()) {
            rows.push(PhaseRow { job: found.job, number, phase, spmd: found.spmd, estimate: found.estimate });
        }
    }
    Table::of(rows)
        .column("phase", |row| row.number)
        .column("function", |row| row.phase.function(code).map(|function| code.name(function)))
        .column("bursts", |row| estimate_if(row.estimate, row.phase.bursts))
        .column("total_s", |row| estimate_if(row.estimate, time(row.phase.total)))
        .column("share", |row| Share(row.phase.share))
        .column("mean_s", |row| time(row.phase.total.checked_div(row.phase.bursts)))
        .column("ipc", |row| row.phase.ipc)
        .column("load_balance", |row| Share(row.phase.load_balance))
        .column("cache_mpki", |row| row.phase.cache_mpki)
        .column("after", |row| called_in(code, row.phase.sites?.0))
        .column("before", |row| called_in(code, row.phase.sites?.1))
        .column("spmd_score", |row| row.spmd.map(Decimal))
        .column("job", |row| row.job)
        .column("estimate", |row| row.estimate)
        .column("function_share", |row| row.phase.culprit.map(|culprit| Share(culprit.recall)))
        .column("next_function", |row| {
            let next = row.phase.next_function.filter(|&(_, share)| share >= WORTH_NAMING);
            next.map(|(function, _)| code.name(function))
        })
        .column("before_routine", |row| row.phase.sites.map(|(_, site)| code.innermost(site)))
        .show_if(jobs.len() > 1, "job", "job")
        .show("phase", "phase")
        .show("share", "share")
        .show("total_s", "time")
        .show("bursts", "bursts")
        .show("mean_s", "mean")
        .show("ipc", "IPC")
        .show("load_balance", "balance")
        .show("function", "main function")
        .show("function_share", "of it")
        .show("next_function", "then")
        .show("before_routine", "until")
        .show("before", "called in")
        .weighed(|row| Some(row.phase.share))
        .at_place(|row| row.phase.culprit.map(|culprit| culprit.place))
        .length(Length::Whole)
        .build()
}

/// The main loop and the SPMD score, where there are such.
pub fn describe(scope: &Scope, found: &Phases) -> String {
    let score = found.spmd.map(|score| format!("SPMD score {score:.2} (1 is every rank in step)."));
    loops::loops(scope, found).chosen(scope).map(super::loops::describe).into_iter().chain(score).join(" ")
}

/// A line for each of a few ranks, with time running across.
fn strips<'a>(scope: &Scope, found: &Phases) -> Vec<Block<'a>> {
    let (begin, end) = scope.profile.job(found.job).timeline.span();
    let step = end.saturating_sub(begin) / STRIP_WIDTH;
    let length = text::time(step * STRIP_WIDTH);
    let caption = format!("Each rank's phases over {length}; a dot is MPI, a minor burst, or not recorded.");
    let mut lines = vec![Block::Line(String::new()), Block::Line(caption)];
    for row in found.rows.iter().step_by(found.rows.len().div_ceil(STRIP_RANKS)) {
        let symbol = |cell| found.over(row, begin + cell * step, step, cell).map_or('.', phases::symbol);
        lines.push(Block::Line(format!("{:>7} {}", row.lane.rank, (0..STRIP_WIDTH).map(symbol).format(""))));
    }
    lines
}

fn section<'a>(scope: &Scope<'a>, most: usize) -> Vec<Block<'a>> {
    let mut blocks = Vec::new();
    for found in phases::of_jobs(scope).iter().take(most) {
        if scope.has_several_jobs() {
            blocks.push(Block::Line(format!("Job {}", found.job)));
        }
        blocks.push(Block::prose(describe(scope, found)));
        blocks.push(Block::Table(table(scope, std::slice::from_ref(found))));
        blocks.extend(strips(scope, found));
    }
    blocks
}
