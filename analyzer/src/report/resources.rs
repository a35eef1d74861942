//! OpenMP, files, and ensembles of processes and jobs.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Grid, paragraph, write_if_any};
use crate::ensemble::{self, Ensemble};
use crate::overview::describe_exit;
use crate::profile::Process;
use crate::{Scope, io, openmp, text};

const STEPS: usize = 64;
const FEW: usize = 10;

/// Summed over ranks; the balance is that of the least balanced.
pub fn openmp(scope: &Scope, most: usize) -> Grid {
    let code = scope.code();
    let by_place = scope
        .ranks
        .iter()
        .flat_map(|rank| openmp::constructs(code, rank))
        .into_group_map_by(|one| (one.place, one.is_task));
    let rows = by_place
        .into_values()
        .sorted_by_key(|all| (Reverse(all.iter().map(|one| one.time).sum::<u64>()), all[0].place.line));
    Grid::new(&["calls", "threads", "time", "barriers", "locks", "balance", "<region"]).with(
        rows,
        most,
        |all| {
            let sum =
                |value: fn(&openmp::Construct) -> Option<u64>| all.iter().map(value).sum::<Option<u64>>();
            vec![
                text::or_dash(sum(|one| Some(one.calls)), text::integer),
                text::or_dash(all.iter().filter_map(|one| one.threads()).reduce(f64::max), |threads| {
                    threads.to_string()
                }),
                text::or_dash(sum(|one| Some(one.time)), text::time),
                text::or_dash(sum(|one| one.at_barriers()), text::time),
                text::or_dash(sum(|one| (!one.is_task).then_some(one.at_locks)), text::time),
                text::or_dash(
                    all.iter().filter_map(|one| one.load_balance()).reduce(f64::min),
                    text::percent,
                ),
                all[0].describe(code) + if all[0].is_task { ", tasks" } else { "" },
            ]
        },
    )
}

pub(super) fn openmp_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    write_if_any(openmp(scope, most), out)
}

pub fn files(scope: &Scope, most: usize) -> Grid {
    let grid = Grid::new(&[
        "time", "read", "reads", "written", "writes", "rate", "opens", "seeks", "syncs", "ranks", "<file",
    ])
    .with(io::files(&scope.ranks), most, |file| {
        let (sums, unless_0) = (
            &file.sums,
            |number: u64, show: fn(u64) -> String| if number > 0 { show(number) } else { String::new() },
        );
        let transfers = [sums.reads, sums.writes]
            .into_iter()
            .flat_map(|sums| [unless_0(sums.bytes, text::bytes), unless_0(io::calls(&sums), text::integer)]);
        let rate = file
            .bandwidth()
            .filter(|&rate| rate > 0.0)
            .map(|rate| text::bytes(rate as u64) + "/s")
            .unwrap_or_default();
        let counts =
            [sums.opens, sums.seeks, sums.syncs, file.ranks].map(|count| unless_0(count, text::integer));
        std::iter::once(text::time(io::time(sums)))
            .chain(transfers)
            .chain([rate])
            .chain(counts)
            .chain([format!("{}{}", file.path, if file.through_mpi { " (MPI-IO)" } else { "" })])
            .collect()
    });
    grid.without(if scope.ranks.len() > 1 { &[] } else { &["ranks"] }).without_empty_columns()
}

pub(super) fn files_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    write_if_any(files(scope, most), out)
}

fn at_least(time: Option<u64>, cut_short: bool) -> String {
    text::or_dash(time, |time| format!("{}{}", if cut_short { "≥ " } else { "" }, text::time(time)))
}

pub fn processes<'a>(heading: &str, processes: impl IntoIterator<Item = &'a Process>, most: usize) -> Grid {
    Grid::new(&["pid", "<host", "start", "elapsed", "CPU", "<ended with", &format!("<{heading}")]).with(
        processes,
        most,
        |process| {
            let (start, [elapsed, cpu]) = (
                text::time(process.start),
                [process.elapsed, process.cpu].map(|time| at_least(time, process.cut_short)),
            );
            let end = text::or_dash(process.exit, |exit| {
                format!("{}{}", describe_exit(exit), if process.has_failed() { ", failed" } else { "" })
            });
            vec![
                process.pid.to_string(),
                process.host.to_string(),
                start,
                elapsed,
                cpu,
                end,
                text::clip(&text::command(&process.command), 80),
            ]
        },
    )
}

pub fn jobs(scope: &Scope, most: usize) -> Grid {
    Grid::new(&["job", "ranks", "start", "elapsed", "start-up", "CPU", "<state", "<command"]).with(
        ensemble::jobs(scope),
        most,
        |job| {
            let [start, start_up] =
                [Some(job.start), job.start_up].map(|time| text::or_dash(time, text::time));
            let [elapsed, cpu] = [job.elapsed, job.cpu].map(|time| at_least(Some(time), job.cut_short));
            let failure = job
                .exit
                .filter(|&exit| exit != rankscope_format::records::Exit::Code(0))
                .map(|exit| format!(", {}", describe_exit(exit)))
                .unwrap_or_default();
            vec![
                job.job.to_string(),
                text::integer(job.ranks),
                start,
                elapsed,
                start_up,
                cpu,
                job.state.name().to_owned() + &failure,
                text::or_dash(job.command, |command| text::clip(&text::command(command), 80)),
            ]
        },
    )
}

pub fn describe(found: &Ensemble) -> String {
    let failed = found.processes.iter().filter(|process| process.has_failed()).count();
    let used = found
        .utilisation()
        .map(|share| {
            format!(
                " kept {}{} of {} busy",
                if found.processes.iter().any(|process| process.cut_short) { "about " } else { "" },
                text::percent(share),
                text::count(found.cores, "core")
            )
        })
        .unwrap_or_default();
    format!(
        "{}{used} for {}; {} failed",
        text::count(found.processes.len(), "process"),
        text::time(found.length),
        text::integer(failed as u64)
    )
}

pub fn cores_over_time(found: &Ensemble) -> String {
    let level = |cores: f64| {
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█']
            [((8.0 * cores / found.cores.max(1) as f64).round() as usize).min(8)]
    };
    format!("│{}│", found.cores_in_use(STEPS).into_iter().map(level).collect::<String>())
}

pub(super) fn ensemble_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    let Some(found) = ensemble::ensemble(scope) else { return Ok(()) };
    let (start_up, jobs) =
        (ensemble::jobs(scope).iter().filter_map(|job| job.start_up).reduce(|a, b| a + b), jobs(scope, most));
    let start_up = start_up
        .map(|time| format!(" The MPI jobs took {} in all to start.", text::time(time)))
        .unwrap_or_default();
    paragraph(
        out,
        "  ",
        &format!("{}.{start_up} The cores in use over time, as an estimate:", describe(&found)),
    )?;
    writeln!(out, "  {}", cores_over_time(&found))?;
    let few = if most == usize::MAX { most } else { most.min(FEW) };
    let failures =
        processes("failed", found.processes.iter().copied().filter(|process| process.has_failed()), few);
    let stragglers = processes("straggler", found.stragglers.iter().map(|straggler| straggler.0), few);
    [jobs, failures, stragglers]
        .iter()
        .filter(|grid| !grid.rows.is_empty())
        .try_for_each(|grid| write!(out, "\n{grid}"))
}

pub(super) fn processes_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    write_if_any(processes("command", ensemble::processes(scope), most), out)
}
