//! Findings, phases, the main loop and groups of ranks.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Grid, paragraph};
use crate::findings::{self, Finding};
use crate::phases::iterations::{self, Loop};
use crate::phases::{self, Phases, letter};
use crate::{NumberSet, Scope, groups, text};

const STRIP_WIDTH: u64 = 68;
const STRIP_RANKS: usize = 8;
pub const NO_FINDINGS: &str = "Nothing stands out.";

pub fn finding(finding: &Finding) -> String {
    format!("Gain ~{}: {}", text::time(finding.gain), finding.message())
}

pub(super) fn findings_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    let findings = findings::findings(scope);
    if findings.is_empty() && scope.ranks.iter().any(|rank| rank.run.is_some()) {
        writeln!(out, "  {NO_FINDINGS}")?;
    }
    (1..).zip(&findings).try_for_each(|(number, one)| paragraph(out, &format!("  {number}. "), &finding(one)))
}

pub fn phases_grid(scope: &Scope, found: &Phases) -> Grid {
    let (code, about) = (scope.code(), if found.estimate { "~" } else { "" });
    let grid = Grid::new(&[
        "<phase",
        "share",
        "time",
        "bursts",
        "mean",
        "IPC",
        "balance",
        "<main function",
        "of it",
        "<then",
        "<until",
    ])
    .with(found.phases.iter().enumerate(), usize::MAX, |(index, phase)| {
        let name = |at: usize| {
            phase
                .functions
                .get(at)
                .filter(|function| at == 0 || function.1 >= 0.1)
                .map(|function| code.name(function.0).to_owned())
                .unwrap_or_default()
        };
        let until = phase.sites.map(|(_, site)| {
            format!(
                "{}{}",
                code.innermost(site),
                code.caller(site).map(|caller| format!(" in {}", code.describe(caller))).unwrap_or_default()
            )
        });
        vec![
            letter(index),
            text::percent(phase.share),
            format!("{about}{}", text::time(phase.total)),
            format!("{about}{}", text::integer(phase.bursts)),
            text::time(phase.total / phase.bursts.max(1)),
            text::or_dash(phase.ipc, text::real),
            text::or_dash(found.spmd.map(|_| phase.load_balance), text::percent),
            name(0),
            phase.functions.first().map(|function| format!("{:.0}%", 100.0 * function.1)).unwrap_or_default(),
            name(1),
            until.unwrap_or_default(),
        ]
    });
    grid.without_empty_columns()
}

pub fn describe_loop(found: &Loop) -> String {
    let (about, start) = (if found.estimate { "about " } else { "" }, text::time(found.iterations[0].start));
    let mut text = format!(
        "After {start} of start-up, the main loop runs {about}{} of {}.",
        text::count(found.count, "iteration"),
        text::time(found.period)
    );
    if let Some(slowest) = found.slow().max_by_key(|turn| turn.duration) {
        let slow = found.slow().count();
        text += &format!(
            " {} {} over half as long again; the slowest, number {}, takes {}.",
            text::integer(slow as u64),
            if slow == 1 { "takes" } else { "take" },
            slowest.number,
            text::time(slowest.duration)
        );
    }
    if let Some(drift) = found.drift().filter(|drift| drift.abs() > 0.2) {
        text += &format!(
            " They grow {} {} over the run.",
            text::percent(drift.abs()),
            if drift > 0.0 { "longer" } else { "shorter" }
        );
    }
    text
}

pub fn describe_phases(scope: &Scope, found: &Phases) -> String {
    let score = found.spmd.map(|score| format!("SPMD score {score:.2} (1 is every rank in step)."));
    iterations::main_loop(scope, found).as_ref().map(describe_loop).into_iter().chain(score).join(" ")
}

pub(super) fn phases_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    for found in phases::of_jobs(scope).iter().take(most) {
        if scope.jobs().count() > 1 {
            writeln!(out, "  Job {}", found.job)?;
        }
        Some(describe_phases(scope, found))
            .iter()
            .filter(|prose| !prose.is_empty())
            .try_for_each(|prose| paragraph(out, "  ", prose))?;
        let (begin, end) = scope.profile.jobs[found.job as usize].timeline.span();
        let step = end.saturating_sub(begin) / STRIP_WIDTH;
        writeln!(
            out,
            "{}\n  Each rank's phases over {}; a dot is MPI, a minor burst, or not recorded.",
            phases_grid(scope, found),
            text::time(step * STRIP_WIDTH)
        )?;
        for row in found.rows.iter().step_by(found.rows.len().div_ceil(STRIP_RANKS)) {
            let cells = (0..STRIP_WIDTH).map(|cell| {
                found
                    .over(row, begin + cell * step, step, cell)
                    .map_or(".".into(), |phase| letter(phase.min(25)))
            });
            writeln!(out, "  {:>7} {}", row.lane.rank, cells.format(""))?;
        }
    }
    Ok(())
}

pub fn groups_grid(scope: &Scope, groups: &[groups::Group]) -> Grid {
    let grid = Grid::new(&["<which", "ranks", "MPI %", "each in", "<hottest function", "<"]).with(
        groups,
        usize::MAX,
        |group| {
            let job = if scope.jobs().count() > 1 {
                format!("job {}, ", group.ranks[0].job)
            } else {
                String::new()
            };
            vec![
                job + &NumberSet::of(group.ranks.iter().map(|rank| rank.number)).as_ranks(),
                text::integer(group.ranks.len() as u64),
                text::or_dash(group.mpi_share, text::percent),
                text::or_dash(group.hottest, |hottest| scope.weight(hottest.0)),
                text::or_dash(group.hottest, |hottest| scope.code().name(hottest.1.function).into()),
                if group.is_outlier { "outlier" } else { "" }.into(),
            ]
        },
    );
    grid.without_empty_columns()
}

pub(super) fn groups_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    if scope.ranks.len() <= 2 {
        Ok(())
    } else {
        super::write_if_any(groups_grid(scope, &groups::groups(scope)), out)
    }
}
