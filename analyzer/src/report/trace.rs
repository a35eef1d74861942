//! Efficiency, waits and the critical path.

use std::fmt::{self, Write};

use super::{Grid, share, write_if_any};
use crate::efficiency::all_factors;
use crate::trace::{critical_path, waits};
use crate::{Scope, text};

pub const NO_WAITS: &str = "The trace holds no wait of one rank for another.";

pub fn efficiency_grid(scope: &Scope) -> Grid {
    let factors = scope
        .jobs()
        .flat_map(|(job, _)| all_factors(&scope.of_job(job)).into_iter().map(move |factor| (job, factor)));
    let grid = Grid::new(&["job", "<factor", "", "<which is"]).with(
        factors.filter(|(_, factor)| factor.value.is_some()),
        usize::MAX,
        |(job, factor)| {
            vec![
                job.to_string(),
                "  ".repeat(factor.depth) + &factor.name.replace('_', " ").replace("openmp", "OpenMP"),
                text::or_dash(factor.value, text::percent),
                factor.meaning.into(),
            ]
        },
    );
    if scope.jobs().count() > 1 { grid } else { grid.without(&["job"]) }
}

pub(super) fn efficiency_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    write_if_any(efficiency_grid(scope), out)
}

fn function_cell(scope: &Scope, function: Option<crate::profile::FunctionId>, guessed: bool) -> String {
    text::or_dash(function, |function| {
        format!("{}{}", if guessed { "code before a call in " } else { "" }, scope.code().name(function))
    })
}

pub fn waits_grid(scope: &Scope, waits: &[waits::WaitRow], most: usize) -> Grid {
    let code = scope.code();
    Grid::new(&["time", "calls", "<kind", "rank", "<routine", "<called in", "for rank", "<which was in"])
        .with(waits, most, |wait| {
            vec![
                text::time(wait.time),
                text::integer(wait.count),
                wait.kind.name().replace('_', " "),
                scope.label(wait.rank),
                code.innermost(wait.site).into(),
                text::or_dash(code.caller(wait.site), |caller| code.describe(caller)),
                wait.cause_rank.to_string(),
                function_cell(scope, wait.cause.map(|cause| cause.function), wait.cause_guessed),
            ]
        })
}

pub(super) fn waits_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    match waits::waits(scope) {
        Ok(waits) if waits.is_empty() => writeln!(out, "  {NO_WAITS}"),
        Ok(waits) => write!(out, "{}", waits_grid(scope, &waits, most)),
        Err(_) => Ok(()),
    }
}

pub(super) fn critical_path_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    write_if_any(critical_path_grid(scope, most), out)
}

pub fn critical_path_grid(scope: &Scope, most: usize) -> Grid {
    let path = critical_path::critical_path(scope).unwrap_or_default();
    let length = path.iter().map(|part| part.time).sum();
    Grid::new(&["share", "time", "mostly on rank", "<function"]).with(path, most, |part| {
        vec![
            share(part.time, length),
            text::time(part.time),
            part.rank.to_string(),
            function_cell(scope, part.function, part.guessed),
        ]
    })
}
