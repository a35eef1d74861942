//! Time lost among threads, in files, and between the processes of an ensemble.

use itertools::Itertools;

use super::{Case, Finding, Kind};
use crate::analysis::blame::Blame;
use crate::analysis::{Scope, ensemble, io, openmp};
use crate::base::text;
use crate::model::{Rank, Sample, Source};

const MANY_WRITES: u64 = 10_000;

pub fn thread_imbalance<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let code = case.scope.code();
    let regions = case
        .scope
        .ranks
        .iter()
        .filter(|rank| openmp::threads(rank).is_some())
        .flat_map(|rank| openmp::constructs(code, rank));
    let waits = regions.filter_map(|region| {
        Some((((region.at_barriers()? + region.at_locks) as f64 / region.threads()?) as u64, region))
    });
    let (gain, region) = waits.max_by_key(|(gain, _)| *gain)?;
    let place = region.describe(code);
    let waited = text::time(region.at_barriers()? + region.at_locks);
    let (kind, what, advice) = match (
        // Those that get a lock first wait as long again at the barrier.
        Some(2 * region.at_locks) > region.at_barriers(),
        region.time / region.calls,
    ) {
        (true, _) => (
            Kind::ThreadLocks,
            format!("Threads wait {waited} because of locks in the parallel region in {place}"),
            "Use a reduction or private data, and hold locks for less time",
        ),
        (_, ..20_000) => (
            Kind::SmallRegions,
            format!(
                "The parallel region in {place} runs {} times, and threads wait {waited} in it",
                text::integer(region.calls)
            ),
            "Open one region around more work",
        ),
        _ => (
            Kind::ThreadImbalance,
            format!(
                "Threads wait {waited} at the barriers of the parallel region in {place}, whose balance is {}",
                text::or_dash(region.load_balance(), text::percent)
            ),
            "Share its work out evenly, or try schedule(dynamic)",
        ),
    };
    Some(Finding {
        kind,
        gain,
        rank: Some(region.rank),
        place: Some(region.place),
        what,
        advice,
        view: "openmp",
    })
}

/// The hottest function among some of a rank's samples.
fn hottest(case: &Case, rank: &Rank, keep: impl Fn(&Sample) -> bool) -> Option<Source> {
    let chosen = Rank { samples: rank.samples.iter().copied().filter(keep).collect(), ..Rank::default() };
    Blame::new(case.scope.code()).hottest(&[&chosen]).map(|hottest| hottest.1)
}

pub fn serial_threads<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let hybrid = case
        .scope
        .ranks
        .iter()
        .filter(|rank| !rank.constructs.is_empty())
        .filter_map(|&rank| Some((rank, openmp::threads(rank)?)));
    let (rank, threads) =
        hybrid.max_by_key(|(_, threads)| threads.useful).filter(|(_, threads)| threads.count > 1)?;
    let code = case.scope.code();
    let place = hottest(case, rank, |sample| !code.frames(sample.stack).any(|frame| code.is_openmp(frame)));
    Some(Finding {
        kind: Kind::SerialSection,
        gain: threads.serial - threads.serial / threads.count,
        rank: Some(rank),
        place,
        what: format!(
            "Rank {} computes for {} on one of its {} threads{}",
            case.scope.label(rank),
            text::time(threads.serial),
            threads.count,
            place.map(|_| format!(", most{}", case.at(place))).unwrap_or_default()
        ),
        advice: "Put that in a parallel region",
        view: "functions",
    })
}

pub fn tiny_writes<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let files = case
        .scope
        .ranks
        .iter()
        .filter(|rank| rank.files.iter().any(|tally| tally.writes.calls[0] >= MANY_WRITES))
        .flat_map(|&rank| io::files(&[rank]).into_iter().map(move |file| (rank, file)));
    let (rank, file) = files
        .filter(|(_, file)| {
            file.sums.writes.calls[0] >= MANY_WRITES.max(io::calls(&file.sums.writes) / 10 * 9)
        })
        .max_by_key(|(_, file)| file.sums.writes.time)?;
    Some(Finding {
        kind: Kind::TinyWrites,
        gain: file.sums.writes.time,
        rank: Some(rank),
        place: None,
        what: format!(
            "Rank {} makes {} of at most 256 bytes to {}",
            case.scope.label(rank),
            text::count(file.sums.writes.calls[0], "write"),
            file.path
        ),
        advice: "Buffer them, and do not flush after each",
        view: "io",
    })
}

pub fn one_writer<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let useful = case.efficiency.as_ref()?.useful;
    let (rank, all) =
        (useful.highest?, case.scope.ranks.iter().map(|rank| io::outside_mpi(rank)).sum::<u64>());
    let own = Some(io::outside_mpi(rank)).filter(|&own| own > all / 10 * 9)?;
    let file = io::files(&[rank]).into_iter().find(|file| !file.through_mpi)?;
    Some(Finding {
        kind: Kind::SerialIo,
        gain: (own - own / useful.ranks).min(useful.max.saturating_sub(useful.mean() as u64)),
        rank: Some(rank),
        place: None,
        what: format!(
            "Rank {} alone spends {} on files, most on {}, while the others wait",
            case.scope.label(rank),
            text::time(own),
            file.path
        ),
        advice: "Have all ranks do their share, with MPI-IO or a file each",
        view: "io",
    })
}

/// It concerns the whole run, so it is no rule on one job.
pub fn straggler<'a>(scope: &Scope<'a>) -> Option<Finding<'a>> {
    let found = ensemble::ensemble(scope)?;
    let &(last, usual) = found.stragglers.iter().max_by_key(|straggler| straggler.0.end())?;
    let others = found.processes.iter().filter(|other| {
        other.end() < last.end()
            && other.seat.is_none_or(|seat| {
                scope.profile.job(seat.job).mpi.is_none() || Some(seat.job) != last.seat.map(|seat| seat.job)
            })
    });
    let alone = last.end() - others.map(|other| other.end()).sorted().last()?.max(last.start);
    let gain = alone.min(last.elapsed? - usual).saturating_sub(found.start + found.length - last.end());
    super::matters(gain, found.length).then(|| Finding {
        kind: Kind::Straggler,
        gain,
        rank: None,
        place: None,
        what: format!(
            "\"{}\" takes {} where others like it take {}, and the run waits for it",
            text::clip(&text::command(&last.command), 40),
            text::or_dash(last.elapsed, text::time),
            text::time(usual)
        ),
        advice: "Start the longest first, or split it",
        view: "processes",
    })
}
