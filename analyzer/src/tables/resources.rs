//! OpenMP, files, and the processes and jobs of a run.

use rankscope_format::records::Exit;

use super::{Cell, Table, row, seconds};
use crate::{Scope, ensemble, io, openmp, text};

pub fn openmp<'a>(scope: &'a Scope) -> Table<'a> {
    let code = scope.code();
    Table::per_rank(
        scope,
        "function line calls threads time_s barrier_s load_balance lock_s kind file",
        move |rank| {
            openmp::constructs(code, rank).into_iter().map(move |one| {
                let (kind, locks) =
                    if one.is_task { ("task", None) } else { ("parallel", Some(one.at_locks)) };
                row![
                    one.function(code),
                    one.place.line,
                    one.calls,
                    one.threads(),
                    seconds(one.time),
                    seconds(one.at_barriers()),
                    one.load_balance(),
                    seconds(locks),
                    kind,
                    one.place.file.map(|file| code.text(file))
                ]
            })
        },
    )
}

pub fn io<'a>(scope: &'a Scope) -> Table<'a> {
    let table = Table::per_rank(
        scope,
        "path reads writes bytes_read bytes_written time_s opens seeks syncs read_s write_s bytes_per_s mpi_io",
        |rank| {
            io::files(&[rank]).into_iter().map(|file| {
                let (sums, bandwidth) = (&file.sums, file.bandwidth());
                let figures = row![
                    file.path.into_owned(),
                    io::calls(&sums.reads),
                    io::calls(&sums.writes),
                    sums.reads.bytes,
                    sums.writes.bytes,
                    seconds(io::time(sums)),
                    sums.opens,
                    sums.seeks,
                    sums.syncs,
                    seconds(sums.reads.time),
                    seconds(sums.writes.time),
                    bandwidth,
                    file.through_mpi,
                ];
                figures
                    .into_iter()
                    .chain(sums.reads.calls.into_iter().chain(sums.writes.calls).map(Cell::from))
                    .collect()
            })
        },
    );
    table.and("reads_to_256 reads_to_4k reads_to_64k reads_to_1m reads_larger writes_to_256 writes_to_4k writes_to_64k writes_to_1m writes_larger")
}

/// A signal is written as a shell writes it.
fn status(exit: Option<Exit>) -> Option<u32> {
    exit.map(|exit| match exit {
        Exit::Code(code) => code as u32,
        Exit::Signal(signal) => (signal as u32).saturating_add(128),
    })
}

pub fn processes<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = ensemble::processes(scope).into_iter().map(|process| {
        let ((job, rank), times) =
            (process.seat.unzip(), [Some(process.start), process.elapsed, process.cpu].map(seconds));
        [
            row![process.pid, process.parent, &*process.host, text::command(&process.command), job, rank],
            times.into(),
            row![status(process.exit), process.exit.map(|_| process.has_failed()), process.cut_short],
        ]
        .concat()
    });
    Table::new("pid parent host command job rank start_s elapsed_s cpu_s exit_status failed cut_short", rows)
}

pub fn jobs<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = ensemble::jobs(scope).into_iter().map(|job| {
        row![
            job.job,
            job.command.map(text::command),
            job.ranks,
            seconds(job.start),
            seconds(job.elapsed),
            seconds(job.cpu),
            seconds(job.start_up),
            job.state.name(),
            status(job.exit),
            job.cut_short
        ]
    });
    Table::new("job command ranks start_s elapsed_s cpu_s start_up_s state exit_status cut_short", rows)
}
