use rankscope_format::records::Exit;

use super::{Table, row, seconds};
use crate::{Scope, health, mpi, text, traffic};

pub fn ranks<'a>(scope: &'a Scope) -> Table<'a> {
    let columns =
        "host pid elapsed_s init_s measured_s finalize_s user_s system_s mpi_s max_rss_bytes bytes_sent
                   avg_hops state last_mpi_call off_cpu_s paused_s cpus";
    Table::per_rank(scope, columns, |rank| {
        let (run, times) = (rank.run.as_deref(), rank.mpi());
        let usage = run.and_then(|run| run.usage);
        [row![
            rank.host.as_deref(),
            run.map(|run| run.pid).filter(|&pid| pid != 0),
            seconds(run.map(|run| run.elapsed)),
            seconds(times.and_then(|times| times.init)),
            seconds(times.map(|times| times.measured)),
            seconds(times.and_then(|times| times.finalize)),
            seconds(usage.map(|usage| usage.user)),
            seconds(usage.map(|usage| usage.system)),
            seconds(times.map(|times| times.inside)),
            usage.map(|usage| usage.max_rss_bytes),
            rank.bytes_sent(),
            traffic::average_hops(traffic::pairs(scope, rank)),
            rank.state.name(),
            mpi::last_routine(scope.code(), rank),
            seconds(run.and_then(|run| run.off_cpu)),
            seconds(times.map(|times| times.paused)),
            run.map(|run| run.cpus.as_str()),
        ]]
    })
}

pub fn processes<'a>(scope: &'a Scope) -> Table<'a> {
    let options = &scope.options;
    let chosen = |process: &&crate::profile::Process| {
        options.job.is_none_or(|job| process.seat.is_some_and(|seat| seat.0 == job))
            && options
                .ranks
                .as_ref()
                .is_none_or(|ranks| process.seat.is_some_and(|seat| ranks.contains(seat.1)))
    };
    let rows = scope.profile.processes.iter().filter(chosen).map(|process| {
        let (job, rank) = process.seat.unzip();
        // A signal is written as a shell writes it.
        let exit = process.exit.map(|exit| match exit {
            Exit::Code(code) => code as u32,
            Exit::Signal(signal) => (signal as u32).saturating_add(128),
        });
        let (start, elapsed, cpu) = (seconds(process.start), seconds(process.elapsed), seconds(process.cpu));
        row![
            process.pid,
            process.parent,
            &*process.host,
            text::command(&process.command),
            job,
            rank,
            start,
            elapsed,
            cpu,
            exit
        ]
    });
    Table::new("pid parent host command job rank start_s elapsed_s cpu_s exit_status", rows)
}

pub fn health<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = health::entries(scope).into_iter().map(|entry| {
        row![
            entry.rank.map(|rank| rank.job),
            entry.rank.map(|rank| rank.number),
            entry.problem,
            entry.count,
            entry.advice
        ]
    });
    Table::new("job rank problem count advice", rows)
}
