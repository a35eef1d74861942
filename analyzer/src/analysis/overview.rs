//! A run in a few lines, for the summary, the top of the report and the first screen.

use itertools::Itertools;
use rankscope_format::records::{Exit, Usage};

use crate::analysis::counters::{self, Metrics};
use crate::analysis::ensemble::{Ensemble, ensemble};
use crate::analysis::spread::{Spread, ratio};
use crate::analysis::waiting::{self, calls};
use crate::analysis::{Scope, energy, memory, traffic};
use crate::base::{NumberSet, text};
use crate::model::{Origin, Region};
use crate::model::{Profile, Rank, Run, State};

/// Time off the CPU is pointed out above this share of the elapsed time.
const OFF_CPU_LIMIT: f64 = 0.1;
/// And so is time in files, or in the MPI calls of other threads, above this.
const NOTABLE_SHARE: f64 = 0.01;

pub struct Overview {
    pub command: String,
    /// Each a label and a sentence.
    pub facts: Vec<(&'static str, String)>,
}

pub fn command(profile: &Profile) -> String {
    let command = profile
        .launch
        .as_ref()
        .map(|launch| &launch.command[..])
        .or(profile.processes.first().map(|process| &process.command[..]));
    command.map_or_else(|| profile.path.display().to_string(), text::command)
}

pub fn overview(scope: &Scope) -> Overview {
    let facts = [
        ("Ran", Some(shape(scope))),
        ("Stretch", stretch(scope)),
        ("Ended", ending(scope)),
        ("Time", time(scope)),
        ("Off CPU", off_cpu(scope)),
        ("Memory", memory(scope)),
        ("MPI", mpi_time(scope)),
        ("Messages", messages(scope)),
        ("Files", files(scope)),
        ("Energy", energy(scope)),
        ("Ensemble", ensemble(scope).as_ref().map(Ensemble::describe)),
        ("Counters", headline_metrics(scope)),
    ];
    Overview {
        command: command(scope.profile),
        facts: facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))).collect(),
    }
}

fn over_runs<'a>(scope: &Scope<'a>, value: impl Fn(&Run) -> u64) -> Option<Spread<'a>> {
    Spread::over(&scope.ranks, |rank| rank.run.as_deref().map(&value))
}

fn shape(scope: &Scope) -> String {
    let library = scope.jobs().find_map(|(_, job)| job.mpi.as_ref());
    let noun = if scope.jobs().any(|(_, job)| job.is_parallel()) { "rank" } else { "process" };
    let all = scope.profile.ranks().count();
    let mut shape = match scope.ranks.len() {
        chosen if chosen < all => format!("{} of {}", text::integer(chosen as u64), text::count(all, noun)),
        _ => text::count(all, noun),
    };
    if let jobs @ 2.. = scope.jobs().count() {
        shape += &format!(" in {jobs} jobs");
    }
    if let hosts @ 1.. = scope.ranks.iter().filter_map(|rank| rank.host.as_ref()).unique().count() {
        shape += &format!(" on {}", text::count(hosts, "host"));
    }
    if let Some(library) = library.and_then(|library| library.version.as_ref()) {
        shape += &format!(", with {library}");
    }
    shape
}

/// Only if something did not end well.
fn ending(scope: &Scope) -> Option<String> {
    let by_state =
        scope.ranks.iter().filter(|rank| rank.state != State::Finished).into_group_map_by(|rank| rank.state);
    let states = by_state.into_iter().sorted_by_key(|&(state, _)| state).map(|(state, ranks)| {
        match scope.jobs().count() {
            1 => {
                format!("{} {}", NumberSet::of(ranks.iter().map(|rank| rank.number)).as_ranks(), state.name())
            }
            _ => format!("{} {}", text::count(ranks.len(), "rank"), state.name()),
        }
    });
    let exit =
        scope.profile.outcome.as_ref().map(|outcome| outcome.exit).filter(|&exit| exit != Exit::Code(0));
    Some(exit.map(|exit| format!("with {}", text::exit(exit))).into_iter().chain(states).join("; "))
        .filter(|text| !text.is_empty())
}

/// From the first start to the last end, of processes that need not run at once. Only one host has one clock.
fn span(scope: &Scope) -> Option<u64> {
    let is_one_job = scope.only_job().is_ok_and(|(_, job)| job.is_parallel());
    if is_one_job || !scope.ranks.iter().map(|rank| &rank.host).all_equal() {
        return None;
    }
    let runs = || scope.ranks.iter().filter_map(|rank| rank.run.as_deref());
    Some(runs().map(Run::ended).max()? - runs().map(|run| run.started).min()?)
}

fn time(scope: &Scope) -> Option<String> {
    let outcome = scope.profile.outcome.as_ref();
    let (elapsed, usage) = match over_runs(scope, |run| run.elapsed) {
        Some(elapsed) => (
            span(scope).unwrap_or(elapsed.max),
            scope.ranks.iter().filter_map(|rank| rank.usage()).reduce(|a, b| a + b),
        ),
        None => (outcome?.elapsed, Some(outcome?.usage)),
    };
    let Some(Usage { user, system, .. }) = usage else {
        return Some(format!("{} elapsed", text::time(elapsed)));
    };
    let summed = if scope.ranks.len() > 1 { " in all" } else { "" };
    Some(format!(
        "{} elapsed; {} user and {} system{summed}",
        text::time(elapsed),
        text::time(user),
        text::time(system)
    ))
}

/// Only where the ledger cannot say more.
fn off_cpu(scope: &Scope) -> Option<String> {
    if scope.ranks.iter().any(|rank| rank.account().is_some()) {
        return None;
    }
    let share = ratio(
        Spread::over(&scope.ranks, |rank| rank.run.as_ref()?.off_cpu)?.sum,
        over_runs(scope, |run| run.elapsed)?.sum,
    )
    .filter(|&share| share > OFF_CPU_LIMIT)?;
    Some(format!(
        "{} of the main thread's time: asleep, blocked, or waiting for a core",
        text::percent(share)
    ))
}

/// That which the figures are of. It ends at checkpoints, and so may differ from the one that was asked for.
fn stretch(scope: &Scope) -> Option<String> {
    scope.profile.stretch?;
    let runs = || scope.ranks.iter().filter_map(|rank| rank.run.as_deref());
    let since_start = |moment: u64| text::time(moment.saturating_sub(scope.profile.began));
    let from = runs().map(|run| run.started).min()?;
    Some(format!(
        "only from {} to {} of the run",
        since_start(from),
        since_start(runs().map(Run::ended).max()?)
    ))
}

fn memory(scope: &Scope) -> Option<String> {
    let peak = Spread::over(&scope.ranks, |rank| Some(rank.usage()?.max_rss_bytes))?;
    let mut fact = format!("{} peak", text::bytes(peak.max));
    let pools = memory::pools(scope);
    if let Some(rank) = peak.highest.filter(|_| peak.ranks > 1) {
        fact += &format!(" on rank {}", scope.label(rank));
    }
    let Some(fullest) = pools.first() else { return Some(fact) };
    if peak.ranks > 1 {
        let place =
            if pools.len() > 1 { format!("on {}", text::plain(&fullest.host)) } else { "in all".into() };
        fact += &format!("; ~{} {place}", text::bytes(fullest.peak));
    }
    if let Some((share, limit)) = fullest.share_of_limit().zip(fullest.limit) {
        fact += &format!(", {} of {}", text::percent(share), text::bytes(limit.bytes));
    }
    Some(fact)
}

fn energy(scope: &Scope) -> Option<String> {
    let total = energy::total(scope)?;
    let hosts = match total.unread_hosts {
        0 => format!("all of {}", text::count(total.hosts, "host")),
        unread => format!("{} of {}", total.hosts, text::count(total.hosts + unread, "host")),
    };
    Some(format!("{} at {} W, for {hosts}", text::joules(total.joules), text::real(total.watts)))
}

fn mpi_time(scope: &Scope) -> Option<String> {
    let inside = Spread::over(&scope.ranks, |rank| Some(rank.mpi()?.inside))?;
    let measured = Spread::over(&scope.ranks, |rank| Some(rank.mpi()?.measured))?;
    let paused = scope.ranks.iter().any(|rank| rank.mpi().is_some_and(|mpi| mpi.paused > 0));
    let has_init = scope.ranks.iter().any(|rank| rank.mpi().is_some_and(|mpi| mpi.init.is_some()));
    let is_otf2_with_no_init = scope.profile.origin == Origin::Otf2 && !has_init;
    let window = if paused {
        "measured, pauses left out"
    } else if scope.profile.stretch.is_some() {
        "measured"
    } else if scope.profile.origin == Origin::Paraver || is_otf2_with_no_init {
        "traced"
    } else {
        "from init to finalize"
    };
    let mut fact = format!(
        "{} of the {} {window}",
        text::percent(ratio(inside.sum, measured.sum)?),
        text::time(measured.max)
    );
    if let Some(rank) = inside.highest.filter(|_| inside.ranks > 1) {
        fact += &format!(
            "; most on rank {} ({})",
            scope.label(rank),
            text::or_dash(rank.mpi_share(), text::percent)
        );
    }
    let of_others: u64 = scope.each_rank().map(waiting::in_other_threads).sum();
    if of_others > inside.sum && of_others as f64 > NOTABLE_SHARE * measured.sum as f64 {
        fact += &format!("; other threads are in MPI for {} in all", text::time(of_others));
    }
    Some(fact)
}

fn messages(scope: &Scope) -> Option<String> {
    let of_rank = |rank: &&Rank| calls::baselines(scope, rank.job).collective_bytes(rank);
    let in_collectives = Some(scope.ranks.iter().filter_map(of_rank).sum::<u64>()).filter(|&bytes| bytes > 0);
    let in_collectives = in_collectives.map(|bytes| format!("{} in collectives", text::bytes(bytes)));
    Some(point_to_point(scope).into_iter().chain(in_collectives).join("; ")).filter(|fact| !fact.is_empty())
}

fn point_to_point(scope: &Scope) -> Option<String> {
    let total = traffic::total(scope)?;
    let network = scope.network(scope.ranks.first()?.job)?;
    let distance = match total.average_hops {
        Some(0.0) if network.assumed => ", all within a host".into(),
        Some(hops) if network.assumed => format!("; {hops:.2} hops on average, assuming one switch"),
        Some(hops) => format!("; {hops:.2} hops on average on {}", network.topology),
        None => String::new(),
    };
    Some(total.describe(|bytes| text::bytes(bytes) + " point to point") + &distance)
}

fn files(scope: &Scope) -> Option<String> {
    let tallies = || scope.ranks.iter().flat_map(|rank| &rank.files);
    let time: u64 = tallies().map(crate::analysis::io::time).sum();
    let share =
        ratio(time, over_runs(scope, |run| run.elapsed)?.sum).filter(|&share| share >= NOTABLE_SHARE)?;
    let (read, written) =
        tallies().fold((0, 0), |sum, tally| (sum.0 + tally.reads.bytes, sum.1 + tally.writes.bytes));
    Some(format!(
        "{} read and {} written, in {} of the time",
        text::bytes(read),
        text::bytes(written),
        text::percent(share)
    ))
}

/// For the computation alone where that was measured, since spinning in MPI flatters IPC.
fn headline_metrics(scope: &Scope) -> Option<String> {
    let sums = counters::summed(&scope.ranks);
    let find = |name| sums.iter().find(|(region, _)| *region == name);
    let (region, reading) = find(Region::COMPUTE).or(find(Region::RUN))?;
    let metrics = Metrics::new(&scope.profile.formulas).of(reading);
    let shown =
        [("ipc", "IPC"), ("ghz", "GHz"), ("mflops", "Mflop/s")].into_iter().filter_map(|(name, label)| {
            let metric = metrics.iter().find(|metric| metric.formula.name == name)?;
            Some(format!(
                "{}{} {label}",
                if metric.estimate { "about " } else { "" },
                text::real(metric.value?)
            ))
        });
    let shown = Some(shown.format(", ").to_string()).filter(|shown| !shown.is_empty())?;
    Some(if *region == Region::COMPUTE { shown + " outside MPI" } else { shown })
}
