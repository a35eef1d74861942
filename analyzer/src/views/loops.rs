//! The run's nested loops, and the turns of one of them.

use super::cell::{estimate_if, time};
use super::table::Length;
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::phases;
use crate::analysis::phases::iterations::{Iteration, Loop};
use crate::analysis::phases::loops::{self, Level};
use crate::base::error::refuse;
use crate::base::{Result, text};
use crate::model::{JobId, Source};

/// Iterations that grow or shrink by more than this share are pointed out.
const NOTABLE_DRIFT: f64 = 0.2;
const NO_LOOP: &str = "No loop was found.";

pub static LOOPS: View = View {
    id: "loops",
    title: "Loops",
    when_empty: NO_LOOP,
    table: Some(|scope| Ok(levels(scope))),
    is_main: true,
    brief: Brief::Section(|scope, _| vec![Block::Table(levels(scope))]),
    screen: Screen::Page(Tab::More, "Loops"),
    ..View::DEFAULT
};

pub static ITERATIONS: View = View {
    id: "iterations",
    title: "Iterations",
    when_empty: NO_LOOP,
    table: Some(iterations),
    ..View::DEFAULT
};

fn levels<'a>(scope: &Scope<'a>) -> Table<'a> {
    struct Row {
        job: JobId,
        depth: u32,
        level: Level,
        is_step: bool,
    }
    let code = scope.code();
    let mut rows = Vec::new();
    for phases in phases::of_jobs(scope) {
        let found = loops::loops(scope, &phases);
        for (depth, level) in (0..).zip(found.levels) {
            rows.push(Row { job: phases.job, depth, level, is_step: depth as usize == found.step });
        }
    }
    Table::of(rows)
        .column("level", |row| row.depth)
        .column("iterations", |row| estimate_if(row.level.found.estimate, row.level.found.count))
        .column("period_s", |row| time(row.level.found.period))
        .column("function", |row| row.level.function.map(|function| code.name(function)))
        .column("job", |row| row.job)
        .column("rank", |row| row.level.found.rank)
        .column("estimate", |row| row.level.found.estimate)
        .column("time_step", |row| row.is_step)
        .column("slow_iterations", |row| row.level.found.slow().count() as u64)
        .column("depth", |row| row.depth)
        .show_job(scope)
        .show("level", "level")
        .show("iterations", "iterations")
        .show("period_s", "each")
        .show("time_step", "time step")
        .show_indented("function", "in")
        .at_place(|row| row.level.function.map(Source::of))
        .length(Length::Whole)
        .build()
}

fn iterations<'a>(scope: &Scope<'a>) -> Result<Table<'a>> {
    struct Turn {
        job: JobId,
        rank: u32,
        is_estimated: bool,
        iteration: Iteration,
    }
    let mut turns = Vec::new();
    let mut most_levels = 0;
    for phases in phases::of_jobs(scope) {
        let found = loops::loops(scope, &phases);
        most_levels = most_levels.max(found.levels.len());
        let Some(&Loop { rank, ref iterations, estimate, .. }) = found.chosen(scope) else { continue };
        turns.extend(iterations.iter().map(|&iteration| Turn {
            job: phases.job,
            rank,
            is_estimated: estimate,
            iteration,
        }));
    }
    if let Some(level) = scope.options.loop_level.filter(|&level| level >= most_levels) {
        refuse!(
            "there is no loop at level {level}: the run has {}, numbered from 0",
            text::count(most_levels, "level")
        );
    }
    let table = Table::of(turns)
        .column("iteration", |turn| estimate_if(turn.is_estimated, turn.iteration.number))
        .column("start_s", |turn| time(turn.iteration.start))
        .column("duration_s", |turn| time(turn.iteration.duration))
        .column("job", |turn| turn.job)
        .column("rank", |turn| turn.rank)
        .column("number_estimated", |turn| turn.is_estimated)
        .show_job(scope)
        .show("iteration", "iteration")
        .show("start_s", "start")
        .show("duration_s", "duration");
    Ok(table.build())
}

pub fn describe(found: &Loop) -> String {
    let about = if found.estimate { "about " } else { "" };
    let mut prose = format!(
        "After {} of start-up, the main loop runs {about}{} of {}.",
        text::time(found.iterations[0].start),
        text::count(found.count, "iteration"),
        text::time(found.period)
    );
    if let Some(slowest) = found.slow().max_by_key(|turn| turn.duration) {
        let slow = found.slow().count();
        prose += &format!(
            " {} {} over half as long again; the slowest, number {}, takes {}.",
            text::integer(slow as u64),
            if slow == 1 { "takes" } else { "take" },
            slowest.number,
            text::time(slowest.duration)
        );
    }
    if let Some(drift) = found.drift().filter(|drift| drift.abs() > NOTABLE_DRIFT) {
        let way = if drift > 0.0 { "longer" } else { "shorter" };
        prose += &format!(" They grow {} {way} over the run.", text::percent(drift.abs()));
    }
    prose
}
