//! How much memory a job takes. These findings may gain no time, and are told because jobs die of them.

use super::case::Entry;
use super::memory::{DEAREST_FAULT, PAGE, time_in_kernel};
use super::{Case, Finding, Kind};
use crate::analysis::heap::{self, Holder};
use crate::analysis::memory::{self, Growth};
use crate::base::text;
use crate::model::{Rank, State};

/// A rank holds far more than the others above so many times their median, and so many bytes more.
const FAR_MORE: (u64, u64) = (2, 100 << 20);
/// A rank that died without a word above this share of its limit was probably killed for that.
const NEARLY_FULL: f64 = 0.9;
/// A holder of less than one part in this many of the resident peak does not explain that.
const TELLING_PART: u64 = 10;
const RUN_WITH_HEAP: &str = "Run again with --heap to see which call path holds it";

fn peak(rank: &Rank) -> u64 {
    rank.usage().map_or(0, |usage| usage.max_rss_bytes)
}

fn largest_holder<'a>(case: &mut Case<'a>, rank: &'a Rank) -> Option<Holder<'a>> {
    // Libraries such as OpenBLAS map far more than they touch, which shows as a heap that exceeds what is resident.
    let is_all_touched = rank.heap.as_ref()?.peak() <= peak(rank);
    let holders = heap::holders(case.scope.code(), &mut case.judge, rank);
    let allocated = holders.iter().position(|holder| is_all_touched || !holder.site.call.starts_with("mmap"));
    let large = allocated.filter(|&index| holders[index].sum(|path| path.peak) >= peak(rank) / TELLING_PART);
    holders.into_iter().nth(large.unwrap_or(0))
}

/// A finding about what one rank holds, which goes on to name its largest holder.
fn about_peak<'a>(
    case: &mut Case<'a>,
    kind: Kind,
    rank: &'a Rank,
    what: String,
    advice: &'static str,
) -> Finding<'a> {
    let finding =
        Finding { kind, gain: 0, rank: Some(rank), place: None, what, advice: RUN_WITH_HEAP, view: "memory" };
    let Some(holder) = largest_holder(case, rank) else { return finding };
    let held = text::bytes(holder.sum(|path| path.peak));
    Finding {
        what: format!("{}; {held} were allocated {}", finding.what, holder.describe(case.scope.code())),
        place: holder.site.place,
        advice,
        view: "heap",
        ..finding
    }
}

/// Whether a kill for lack of memory would be known as that, since the command saw the run end on the rank's host.
fn would_be_known(case: &Case, rank: &Rank) -> bool {
    let profile = case.scope.profile;
    let is_watched = profile.launch.as_ref().is_some_and(|launch| rank.host.as_deref() == Some(&launch.host));
    let is_under_slurm =
        profile.launch.iter().flat_map(|launch| &launch.command).any(|word| word.ends_with("srun"));
    is_watched
        && !is_under_slurm
        && profile.outcome.is_some()
        && rank.memory_limit.is_some_and(|limit| limit.kills.is_some())
}

pub fn out_of_memory<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let is_silent =
        |rank: &&Rank| rank.state == State::Killed && rank.run.as_ref().is_some_and(|run| run.cut_short);
    let dead = case.scope.each_rank().filter(|rank| rank.ran_out_of_memory || is_silent(rank));
    let rank = dead.max_by_key(|rank| (rank.ran_out_of_memory, peak(rank)))?;
    let pool = memory::pool_of(&case.scope, rank)?;
    let limit = memory::describe_limit(pool.limit?);
    let who = case.who(rank);
    let what = if rank.ran_out_of_memory {
        format!("{who} was killed by the kernel for lack of memory, at {limit}")
    } else if pool.share_of_limit()? >= NEARLY_FULL && !would_be_known(case, rank) {
        format!("{who} died with {} of {limit} in use, probably for lack of memory", text::bytes(pool.peak))
    } else {
        return None;
    };
    let advice = "Hold less there, run fewer ranks on each host, or ask for more memory";
    Some(about_peak(case, Kind::OutOfMemory, rank, what, advice))
}

/// `8.00 MiB an iteration`, and when the limit would be reached.
fn describe_growth(case: &Case, rank: &Rank, growth: Growth, iteration: Option<u64>) -> (String, String) {
    const SECOND: u64 = 1_000_000_000;
    let rate = match iteration {
        Some(period) => format!("{} an iteration", text::bytes(growth.over(period))),
        None => format!("{} a second", text::bytes(growth.over(SECOND))),
    };
    let pool = memory::pool_of(&case.scope, rank).filter(|_| !rank.ran_out_of_memory);
    let outlook = pool.and_then(|pool| {
        let limit = memory::describe_limit(pool.limit?);
        Some(format!(", which reaches {limit} after about {} more", text::long_time(pool.time_left()?)))
    });
    (rate, outlook.unwrap_or_default())
}

/// New pages cost time in the kernel, which memory that is used again would not.
fn take_faults(case: &mut Case) -> u64 {
    let scope = case.scope.clone();
    let of_growth = |entry: &Entry| {
        let (Some(growth), Some(usage)) = (memory::growth(&scope, entry.rank), entry.rank.usage()) else {
            return 0;
        };
        let new_pages = growth.over(entry.run.elapsed) / PAGE;
        let share = (new_pages as f64 / (usage.minor_faults + usage.major_faults).max(1) as f64).min(1.0);
        ((time_in_kernel(entry) as f64 * share) as u64).min(new_pages.saturating_mul(DEAREST_FAULT))
    };
    for entry in &mut case.entries {
        entry.faults_of_growth = of_growth(entry);
    }
    let relief = case.relief(|entry| entry.faults_of_growth);
    case.take(&relief, 0);
    Some(relief.gain.max(relief.mean()))
        .filter(|&gain| case.is_worth_telling(Kind::Allocator, gain))
        .unwrap_or(0)
}

pub fn growth<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let scope = case.scope.clone();
    let resident = scope.each_rank().filter_map(|rank| Some((rank, memory::growth(&scope, rank)?)));
    let resident =
        resident.max_by(|one, other| one.1.bytes_per_nanosecond.total_cmp(&other.1.bytes_per_nanosecond));
    let with_most_left = || scope.each_rank().max_by_key(|rank| rank.heap.as_ref().map(|heap| heap.peak()));
    let rank = resident.map(|(rank, _)| rank).or_else(with_most_left)?;
    let holder = heap::growing(&scope, &mut case.judge, rank);
    let growth = holder.as_ref().map(|(_, growth)| *growth).or(resident.map(|(_, growth)| growth))?;
    let iteration = memory::iteration(&scope, rank.job);
    let elapsed = rank.run.as_ref()?.elapsed;
    if case.importing > elapsed / 2 {
        return None;
    }
    let (rate, outlook) = describe_growth(case, rank, growth, iteration);
    let is_everywhere =
        scope.ranks.len() > 1 && scope.each_rank().all(|rank| memory::growth(&scope, rank).is_some());
    let who = if is_everywhere { "Every rank".into() } else { case.who(rank) };
    let finding = Finding {
        kind: Kind::MemoryGrowth,
        gain: 0,
        rank: Some(rank),
        place: None,
        what: format!("{who} grows by {rate} to {}{outlook}", text::bytes(peak(rank))),
        advice: "If it should not, run again with --heap to see which call path holds the memory",
        view: "memory",
    };
    let Some((holder, _)) = holder else {
        return Some(match rank.heap {
            None => Finding { gain: take_faults(case), ..finding },
            Some(_) => Finding {
                gain: take_faults(case),
                advice: "No call path is seen to grow, so it touches memory that it took earlier, or its heap fragments",
                ..finding
            },
        });
    };
    let left = holder.sum(|path| path.end);
    let place = holder.describe(scope.code());
    let finding = Finding { gain: take_faults(case), place: holder.site.place, view: "heap", ..finding };
    Some(if left >= holder.sum(|path| path.peak) / 2 {
        Finding {
            kind: Kind::Leak,
            what: format!(
                "{who} allocates {rate} {place} and never frees it: {} by the end{outlook}",
                text::bytes(left)
            ),
            advice: "Free it once it is no longer needed",
            ..finding
        }
    } else {
        Finding {
            what: format!("{who} allocates {rate} {place} and frees it only at the end{outlook}"),
            advice: "If not all of it is needed, free it sooner or write it out",
            ..finding
        }
    })
}

pub fn uneven_memory<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let mut ranks: Vec<&Rank> = case.scope.each_rank().filter(|rank| rank.mpi().is_some()).collect();
    ranks.sort_by_key(|rank| peak(rank));
    let largest = ranks.pop().filter(|rank| !rank.ran_out_of_memory)?;
    let usual = peak(ranks.get(ranks.len() / 2)?);
    let (factor, bytes) = FAR_MORE;
    if peak(largest) < usual.saturating_mul(factor).max(usual + bytes)
        || memory::growth(&case.scope, largest).is_some()
    {
        return None;
    }
    let what = format!(
        "{} holds {}, and the usual rank {}",
        case.who(largest),
        text::bytes(peak(largest)),
        text::bytes(usual)
    );
    let advice =
        "Share that data out among the ranks, or take it in parts, before a larger run fills that host";
    Some(about_peak(case, Kind::UnevenMemory, largest, what, advice))
}
