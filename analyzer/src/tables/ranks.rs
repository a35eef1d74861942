use super::{Table, row, seconds};
use crate::{Scope, health, mpi, traffic};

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
