//! Time in MPI that no imbalance explains.

use itertools::Itertools;

use super::calls::{Calls, Class, Example, FEW_NUMBERS, Size, TINY};
use super::rest::UNEXPLAINED;
use super::{Case, Finding, Kind};
use crate::advice::mapping;
use crate::analysis::culprit::{self, Weights};
use crate::analysis::ledger::Part;
use crate::analysis::waiting::calls::{Role, SLOWEST_BYTE};
use crate::analysis::{traffic, waiting};
use crate::base::text;
use crate::model::{Place, Sample, Source, StackId};

const MANY: u64 = 10_000;
/// Fewer samples in some calls do not tell who makes them.
const FEWEST_SAMPLES: u64 = 8;
/// A chain runs through messages, so at least this share of its waiting is in their calls.
const THROUGH_MESSAGES: f64 = 0.25;
/// Searching for a placement takes too long for a summary beyond this.
const MOST_RANKS_PLACED: usize = 4096;

impl<'a> Calls<'a> {
    /// The line that makes the longest tally's calls.
    fn line(&self, case: &Case) -> Option<Source> {
        case.scope.code().caller(self.longest?.split.tally.site)
    }

    /// That line may be in a helper which all the program shares. The samples in those calls tell who uses it so.
    fn culprit(&self, case: &mut Case) -> Option<Source> {
        let code = case.scope.code();
        let Example { rank, split } = self.longest?;
        let line = self.line(case)?;
        let is_routine =
            |&stack: &StackId| code.places(stack).next() == Some(Place::Routine(split.tally.routine));
        let in_calls = rank.samples.iter().filter_map(|sample| {
            let call = code
                .callers(sample.stack)
                .find(is_routine)
                .filter(|&call| code.caller(call) == Some(line))?;
            Some(Sample { stack: code.callers(call).nth(1)?, ..sample })
        });
        let in_calls = in_calls.collect_vec();
        if in_calls.iter().map(|sample| sample.count).sum::<u64>() < FEWEST_SAMPLES {
            return Some(line);
        }
        let loss: Weights = in_calls.iter().map(|sample| (sample.stack, sample.weight)).collect();
        let mut all = waiting::activity(&case.scope, rank);
        all.add_all(&loss, 1.0);
        let whole = case.judge.totals(&all);
        Some(case.judge.culprit(&loss, &whole).map_or(line, |culprit| culprit.place))
    }

    /// `what` goes on with `, most by MPI_Send in exchange (heat.c:30)`.
    fn finding(
        &self,
        case: &mut Case,
        kind: Kind,
        gain: u64,
        what: String,
        advice: &'static str,
    ) -> Finding<'a> {
        let code = case.scope.code();
        let routine = self.longest.map_or("", |longest| code.text(longest.split.tally.routine));
        let line = self.line(case);
        let place = if case.is_worth_telling(kind, gain) { self.culprit(case) } else { line };
        let above = place.filter(|place| Some(place.function) != line.map(|line| line.function));
        let under = above.map(|place| format!(", under {}", culprit::describe(code, place)));
        Finding {
            kind,
            gain,
            rank: self.longest.map(|longest| longest.rank),
            place: above.or(line),
            what: format!("{what}, most by {routine}{}{}", case.at(line), under.unwrap_or_default()),
            advice,
            view: if above.is_some() { "functions" } else { "mpi-sites" },
        }
    }
}

/// Whether the bytes of calls were measured.
fn has_sizes(case: &Case) -> bool {
    case.entries.iter().all(|entry| entry.rank.messages.is_some())
}

/// What small calls cost: their own time, the collector's in them, and the jitter that each passes on to the others.
fn cost_of_small(case: &mut Case, calls: &Calls) -> u64 {
    let all = case.calls.mean(|_| true).count.max(1);
    let profiler = case.mean(|entry| entry.rank.account().map_or(0, |account| account.collector_elsewhere));
    let profiler = (profiler as f64 * calls.count as f64 / all as f64) as u64;
    calls.transfer + profiler + case.take_waiting(calls.waited.min(calls.transfer))
}

pub fn small_collectives<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let calls = case.calls.mean(|class| class.role.is_collective() && class.size <= Size::FewNumbers);
    if calls.count < MANY || !has_sizes(case) {
        return None;
    }
    let gain = cost_of_small(case, &calls);
    let what = format!(
        "The mean rank makes {} of at most {FEW_NUMBERS} bytes, at {} each",
        text::count(calls.count, "collective call"),
        text::time(gain / calls.count)
    );
    Some(calls.finding(
        case,
        Kind::SmallCollectives,
        gain,
        what,
        "Combine several into one call, or make them less often",
    ))
}

pub fn tiny_messages<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let is_send = |class: Class| class.sends && !class.is_collective && class.role != Role::File;
    let all_sends = case.calls.mean(is_send);
    let sends = case.calls.mean(|class| is_send(class) && class.size <= Size::Tiny);
    if sends.count * (case.entries.len() as u64).min(2) < MANY || !has_sizes(case) {
        return None;
    }
    let mut calls = case.calls.mean(|class| {
        let moves_bytes = class.size > Size::Empty;
        let is_message =
            matches!(class.role, Role::Send | Role::Receive) || class.role == Role::Immediate && moves_bytes;
        is_message && class.size <= Size::Tiny && !class.is_collective
    });
    // A completion has no size, so it is shared out as the bytes of its messages would cost.
    let completions = case.calls.mean(|class| class.role == Role::Completion);
    let share = sends.count as f64 / (sends.count + (all_sends.bytes - sends.bytes) / TINY).max(1) as f64;
    calls.transfer += (completions.transfer as f64 * share) as u64;
    calls.waited += (completions.waited as f64 * share) as u64;
    let gain = cost_of_small(case, &calls);
    let what = format!(
        "The mean rank sends {} of at most {TINY} bytes, at {} each",
        text::count(sends.count, "message"),
        text::time(gain / sends.count)
    );
    Some(sends.finding(case, Kind::TinyMessages, gain, what, "Pack them into fewer, larger ones"))
}

pub fn polling<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let polls = case.calls.mean(|class| class.role == Role::Poll);
    let others = case.calls.mean(|class| class.role != Role::Poll);
    if !waiting::polls::are_wait_loops(polls.count, others.count) {
        return None;
    }
    let gain = case.take_waiting(polls.waited);
    let what = format!(
        "The mean rank spends {} of the run polling {} times",
        case.share(polls.waited),
        text::integer(polls.count)
    );
    Some(polls.finding(
        case,
        Kind::Polling,
        gain,
        what,
        "Do more work between polls, or have the messages sent sooner",
    ))
}

/// Every rank waits in every step, so it is not that one has more to do.
pub fn chain<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let gain = case.waiting_in_balance();
    let passes_on =
        |class: Class| class.role.is_point_to_point() || matches!(class.role, Role::FromRoot | Role::Poll);
    let passing_on = case.calls.mean(passes_on);
    if !case.matters(gain) || (passing_on.waited as f64) < THROUGH_MESSAGES * gain as f64 {
        return None;
    }
    let ranks = case.entries.iter().map(|entry| entry.rank).collect_vec();
    let whole = case.judge.totals(&waiting::mean_activity(&case.scope, &ranks));
    let held_back = case.judge.totals(&case.steps.held_back).all;
    // With no computation after the waits, it is not known what they are for.
    if held_back < THROUGH_MESSAGES * gain as f64 {
        return None;
    }
    let culprit = case.judge.culprit(&case.steps.held_back, &whole)?;
    let Example { rank, split: longest } = passing_on.longest_wait?;
    case.take_waiting(gain);
    let code = case.scope.code();
    Some(Finding {
        kind: Kind::LateSender,
        gain,
        rank: Some(rank),
        place: Some(culprit.place),
        what: format!(
            "Ranks take turns{}. {} starts only after waiting {} in {}{}, and others then wait for it",
            case.within(Some(culprit)),
            case.who(rank),
            text::time(longest.waited),
            code.text(longest.tally.routine),
            case.at(code.caller(longest.tally.site))
        ),
        advice: "Do the work that needs no message before receiving, or pass results on in smaller blocks",
        view: "functions",
    })
}

pub fn placement<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let calls = case.calls.mean(|class| class.role.is_point_to_point());
    let bytes = case.mean(|entry| entry.rank.bytes_sent().unwrap_or(0));
    let moving = (calls.transfer + calls.waited.min(case.waiting_in_balance()))
        .min((bytes as f64 * SLOWEST_BYTE) as u64);
    if !case.matters(moving)
        || case.job.ranks.len() > MOST_RANKS_PLACED
        || traffic::total(&case.scope)?.average_hops? <= 0.0
    {
        return None;
    }
    let mapping = mapping::map(&case.scope).ok()?;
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

/// Calls that are large enough for their bytes to be their cost.
pub fn transfer<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let moves = |class: Class| !matches!(class.role, Role::Lifetime | Role::File | Role::Poll);
    let large = case.calls.mean(|class| moves(class) && class.size == Size::Large);
    let completions = case.calls.mean(|class| class.role == Role::Completion);
    let gain = (large.transfer + completions.transfer)
        .min(case.mean(|entry| entry.ledger.time(Part::MpiTransfer)))
        .min((large.bytes as f64 * SLOWEST_BYTE) as u64);
    if case.entries.len() < 2 || case.is_crowded || gain as f64 <= UNEXPLAINED * case.runtime as f64 {
        return None;
    }
    let most = if completions.transfer > large.transfer { &completions } else { &large };
    let advice = match most.longest?.split.role {
        role if role.is_collective() => {
            "Exchange fewer bytes, or among fewer ranks, as another decomposition may"
        }
        _ if case.calls_any(&["MPI_Irecv", "MPI_Isend", "MPI_Start"]) => {
            "Send fewer bytes, or compute more between starting and completing them"
        }
        _ => "Send fewer bytes, or start them with MPI_Isend and MPI_Irecv and compute meanwhile",
    };
    let what = format!("The mean rank spends {} moving {}", text::time(gain), text::bytes(large.bytes));
    Some(most.finding(case, Kind::Transfer, gain, what, advice))
}
