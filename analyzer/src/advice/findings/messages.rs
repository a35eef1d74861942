//! Time lost in MPI.

use itertools::Itertools;

use super::{Case, Finding, Kind};
use crate::advice::mapping;
use crate::analysis::trace::waits::{self, WaitKind};
use crate::analysis::traffic;
use crate::base::text;
use crate::model::{CallTally, Rank, Source};

/// The largest size bin of tiny messages, which ends at 256 bytes.
const TINY: u8 = 7;
const MANY: u64 = 10_000;
/// No working network takes longer over a call, or over a byte, so time beyond this is waiting.
const SLOWEST_CALL: u64 = 50_000;
const SLOWEST_BYTE: u64 = 8;
/// Searching for a placement takes too long for a summary beyond this.
const MOST_RANKS_PLACED: usize = 4096;

const SENDS: [&str; 5] = ["MPI_Send", "MPI_Isend", "MPI_Ssend", "MPI_Bsend", "MPI_Issend"];
const RECEIVES: [&str; 5] = ["MPI_Recv", "MPI_Wait", "MPI_Sendrecv", "MPI_Probe", "MPI_Irecv"];
const POLLS: [&str; 3] = ["MPI_Test", "MPI_Iprobe", "MPI_Improbe"];

/// One rank's calls of some routines.
#[derive(Default)]
struct Sum<'a> {
    calls: u64,
    time: u64,
    longest: Option<&'a CallTally>,
}

impl<'a> Case<'a, '_> {
    /// `starts` are how the routines' names start.
    fn sum(&self, rank: &'a Rank, starts: &[&str], keep: impl Fn(&CallTally) -> bool) -> Sum<'a> {
        let chosen = rank.calls.iter().filter(|tally| {
            keep(tally) && starts.iter().any(|start| self.scope.code().text(tally.routine).starts_with(start))
        });
        chosen.fold(Sum::default(), |sum, tally| Sum {
            calls: sum.calls + tally.calls,
            time: sum.time + tally.time,
            longest: sum.longest.into_iter().chain([tally]).max_by_key(|tally| tally.time),
        })
    }

    fn place(&self, sum: &Sum) -> Option<Source> {
        self.scope.code().caller(sum.longest?.site)
    }

    /// The busiest rank, and its time in MPI, which is all that better communication can gain.
    fn lost(&self) -> Option<(&'a Rank, u64)> {
        let model = self.efficiency.as_ref()?;
        Some((model.useful.highest?, model.runtime.saturating_sub(model.useful.max)))
            .filter(|lost| self.matters(lost.1))
    }
}

pub fn late_sender<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let Ok(waits) = waits::waits(case.scope) else { return untraced_late_sender(case) };
    let late = waits.iter().filter(|wait| wait.kind == WaitKind::LateSender).collect_vec();
    let model = case.efficiency.as_ref()?;
    let longest = late.first()?;
    let code = case.scope.code();
    let waited: u64 =
        late.iter().filter(|wait| wait.rank.number == longest.rank.number).map(|wait| wait.time).sum();
    let cause = &case.job.ranks[longest.cause_rank as usize];
    Some(Finding {
        kind: Kind::LateSender,
        gain: waited.min(model.ideal.unwrap_or(model.runtime).saturating_sub(model.useful.mean() as u64)),
        rank: Some(cause),
        place: longest.cause,
        what: format!(
            "Rank {} waits {} for messages that are not yet sent, most in {}{} while rank {} is{}",
            case.scope.label(longest.rank),
            text::time(waited),
            code.innermost(longest.site),
            case.at(code.caller(longest.site)),
            case.scope.label(cause),
            if longest.cause_guessed { " computing".into() } else { case.at(longest.cause) },
        ),
        advice: "Send sooner, or receive with MPI_Irecv and work meanwhile",
        view: "waits",
    })
}

fn untraced_late_sender<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let (rank, lost) = case.lost()?;
    let receives = case.sum(rank, &RECEIVES, |_| true);
    let all = rank.calls.iter().map(|tally| tally.received).sum::<u64>();
    let waited = receives.time.checked_sub(
        receives.calls.saturating_mul(SLOWEST_CALL).saturating_add(all.saturating_mul(SLOWEST_BYTE)),
    )?;
    Some(Finding {
        kind: Kind::LateSender,
        gain: waited.min(lost),
        rank: Some(rank),
        place: case.place(&receives),
        what: format!(
            "Even the busiest rank, {}, spends {} receiving{}, far more than its messages take",
            case.scope.label(rank),
            text::time(receives.time),
            case.at(case.place(&receives))
        ),
        advice: "Ranks take turns; run with --trace to see who keeps whom waiting",
        view: "mpi-sites",
    })
}

pub fn tiny_messages<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let (_, lost) = case.lost()?;
    let sends = case
        .scope
        .ranks
        .iter()
        .filter(|rank| rank.messages.is_some())
        .map(|&rank| (rank, case.sum(rank, &SENDS, |tally| tally.bin <= TINY)));
    let (rank, sends) =
        sends.max_by_key(|(_, sends)| sends.calls).filter(|(_, sends)| sends.calls >= MANY)?;
    let both = case.sum(rank, &[SENDS, RECEIVES].concat(), |tally| tally.bin <= TINY);
    Some(Finding {
        kind: Kind::TinyMessages,
        gain: both.time.min(lost).min(sends.calls.saturating_mul(SLOWEST_CALL / 5)),
        rank: Some(rank),
        place: case.place(&sends),
        what: format!(
            "Rank {} sends {} of at most 256 bytes, most{}",
            case.scope.label(rank),
            text::count(sends.calls, "message"),
            case.at(case.place(&sends))
        ),
        advice: "Pack them into fewer, larger ones",
        view: "mpi-sites",
    })
}

pub fn polling<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let polls = case.scope.ranks.iter().map(|&rank| (rank, case.sum(rank, &POLLS, |_| true))).collect_vec();
    let gain =
        polls.iter().map(|(_, polls)| polls.time).sum::<u64>() / case.efficiency.as_ref()?.useful.ranks;
    let (rank, polls) = polls.into_iter().max_by_key(|(_, polls)| polls.time)?;
    let others = rank.calls.iter().map(|tally| tally.calls).sum::<u64>() - polls.calls;
    (polls.calls >= MANY.max(others.saturating_mul(10))).then(|| Finding {
        kind: Kind::Polling,
        gain,
        rank: Some(rank),
        place: case.place(&polls),
        what: format!(
            "Rank {} polls {} times{}, which takes {} of the run",
            case.scope.label(rank),
            text::integer(polls.calls),
            case.at(case.place(&polls)),
            case.share(polls.time)
        ),
        advice: "Do more work between polls, or wait instead",
        view: "mpi-sites",
    })
}

pub fn placement<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let (rank, lost) = case.lost()?;
    let moving = case
        .sum(rank, &[SENDS, RECEIVES].concat(), |_| true)
        .time
        .min(lost)
        .min(rank.bytes_sent()?.saturating_mul(SLOWEST_BYTE));
    if !case.matters(moving)
        || case.job.ranks.len() > MOST_RANKS_PLACED
        || traffic::total(case.scope)?.average_hops? <= 0.0
    {
        return None;
    }
    let mapping = mapping::map(case.scope).ok()?;
    let before = mapping.before.average_hops?;
    let after = mapping.after.average_hops?;
    (after < 0.7 * before).then(|| Finding {
        kind: Kind::Placement,
        gain: (moving as f64 * (1.0 - after / before)) as u64,
        rank: None,
        place: None,
        what: format!("Bytes travel {before:.2} hops on average, where another placement gives {after:.2}"),
        advice: "\"rankscope map\" writes it for your launcher",
        view: "matrix",
    })
}
