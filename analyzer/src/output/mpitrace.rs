//! The files that IBM's libmpitrace writes, for the scripts that read them.

use std::io::{self, Write};

use itertools::Itertools;

use crate::analysis::{Scope, mpi, traffic};
use crate::base::error::refuse;
use crate::base::{NumberSet, Result};
use crate::model::{Rank, State};

/// The matrix is dense, so this many ranks make a file of 32 GiB.
const MAX_MATRIX_RANKS: usize = 1 << 16;
const RULE: &str = "-----------------------------------------------------------------";

/// The ranks that get an `mpi_profile.N`: those chosen, or else rank 0 and the typical three.
pub fn profiled_ranks<'a>(scope: &Scope<'a>) -> Result<Vec<&'a Rank>> {
    scope.only_job()?;
    let Some(typical) = mpi::typical_ranks(scope) else { refuse!("the chosen ranks made no MPI calls") };
    if typical[0].usage().is_none() {
        refuse!("mpi_profile files hold CPU times, which this input lacks; export the \"mpi\" table");
    }
    let wanted = |rank: &&Rank| {
        scope.options.ranks.is_some()
            || rank.number == 0
            || typical.iter().any(|typical| typical.number == rank.number)
    };
    Ok(scope.ranks.iter().copied().filter(|rank| rank.mpi().is_some()).filter(wanted).collect())
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// Like libmpitrace, it covers the time from `MPI_Init` to `MPI_Finalize` and lists neither.
pub fn mpi_profile(scope: &Scope, rank: &Rank, out: &mut impl Write) -> io::Result<()> {
    let (Some(usage), Some(times)) = (rank.usage(), rank.mpi()) else { return Ok(()) };
    let size = scope.profile.job(rank.job).ranks.len();
    let mean = |totals: &mpi::Totals| totals.mean_bytes().map_or("-".into(), |bytes| format!("{bytes:.1}"));
    let mut routines = mpi::by_routine(scope.code(), &[rank]);
    routines.retain(|routine, _| !matches!(*routine, "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize"));

    writeln!(
        out,
        "Data for MPI rank {} of {size}:\nTimes and statistics from MPI_Init() to MPI_Finalize().",
        rank.number
    )?;
    writeln!(out, "{RULE}\nMPI Routine                  #calls     avg. bytes      time(sec)\n{RULE}")?;
    for (routine, totals) in &routines {
        writeln!(
            out,
            "{routine:<22} {:>12} {:>14} {:>14.3}",
            totals.calls,
            mean(totals),
            seconds(totals.time)
        )?;
    }
    writeln!(out, "{RULE}")?;
    writeln!(out, "total communication time = {:.3} seconds.", seconds(times.inside))?;
    writeln!(out, "total elapsed time       = {:.3} seconds.", seconds(times.measured))?;
    writeln!(out, "user cpu time            = {:.3} seconds.", seconds(usage.user))?;
    writeln!(out, "system time              = {:.3} seconds.", seconds(usage.system))?;
    writeln!(out, "max resident set size    = {:.3} MiB.", usage.max_rss_bytes as f64 / f64::from(1 << 20))?;

    writeln!(out, "\n{RULE}\nMessage size distributions:")?;
    let sizes = mpi::by_size(scope.code(), &[rank]);
    let moved_bytes =
        |routine: &str| routines.get(routine).is_some_and(|totals| totals.mean_bytes() > Some(0.0));
    for (routine, bins) in
        &sizes.iter().filter(|((routine, _), _)| moved_bytes(routine)).chunk_by(|((routine, _), _)| *routine)
    {
        writeln!(out, "\n{routine:<22} {:>12} {:>14} {:>14}", "#calls", "avg. bytes", "time(sec)")?;
        for (_, totals) in bins {
            writeln!(
                out,
                "{:<22} {:>12} {:>14} {:>14.3}",
                "",
                totals.calls,
                mean(totals),
                seconds(totals.time)
            )?;
        }
    }
    if rank.number == 0 {
        all_tasks(scope, out)?;
    }
    out.flush()
}

fn all_tasks(scope: &Scope, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n{RULE}\nCommunication summary for all tasks:\n")?;
    for (label, rank) in
        ["minimum", "median ", "maximum"].into_iter().zip(mpi::typical_ranks(scope).into_iter().flatten())
    {
        let inside = rank.mpi().map_or(0, |times| times.inside);
        writeln!(out, "  {label} communication time = {:.3} sec for task {}", seconds(inside), rank.number)?;
    }
    writeln!(
        out,
        "\ntaskid {:>16} {:>10} {:>10} {:>10} {:>10} {:>10}",
        "host", "comm(s)", "elapsed(s)", "user(s)", "system(s)", "avg_hops"
    )?;
    for (rank, usage, times) in scope.ranks.iter().filter_map(|rank| Some((rank, rank.usage()?, rank.mpi()?)))
    {
        let hops = crate::base::text::or_dash(traffic::average_hops(traffic::pairs(scope, rank)), |hops| {
            format!("{hops:.2}")
        });
        let times = [times.inside, times.measured, usage.user, usage.system]
            .map(|time| format!("{:>10.2}", seconds(time)));
        let host = crate::base::text::plain(rank.host.as_deref().unwrap_or("-"));
        writeln!(out, "{:>6} {host:>16} {} {hops:>10}", rank.number, times.join(" "))?;
    }
    Ok(())
}

/// The ranks of the matrix. It has no way to say "not measured", so it must be whole.
pub fn matrix_ranks<'a>(scope: &Scope<'a>) -> Result<&'a [Rank]> {
    let ranks = &scope.only_job()?.1.ranks;
    if scope.ranks.len() < ranks.len() {
        refuse!(
            "send_bytes.matrix holds a whole job, so --ranks does not apply; the \"matrix\" table takes it"
        );
    }
    if ranks.len() > MAX_MATRIX_RANKS {
        refuse!(
            "send_bytes.matrix is dense, and is refused above {MAX_MATRIX_RANKS} ranks; export the \"matrix\" table"
        );
    }
    let unknown = ranks.iter().filter(|rank| rank.messages.is_none()).collect_vec();
    if let Some(first) = unknown.first() {
        let why = if first.state == State::Missing { "is missing" } else { "has no record of MPI messages" };
        let which = NumberSet::of(unknown.iter().map(|rank| rank.number)).as_ranks();
        refuse!(
            "the data of {which} {why}, and send_bytes.matrix could only show that as 0; export the \"matrix\" table"
        );
    }
    Ok(ranks)
}

/// n × n native doubles, a row for each sender.
pub fn send_bytes(ranks: &[Rank], out: &mut impl Write) -> io::Result<()> {
    for rank in ranks {
        let mut row = vec![[0; 8]; ranks.len()];
        for sent in rank.sent() {
            if let Some(cell) = row.get_mut(sent.destination as usize) {
                *cell = (sent.bytes as f64).to_ne_bytes();
            }
        }
        out.write_all(row.as_flattened())?;
    }
    out.flush()
}
