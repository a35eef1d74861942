//! What the other rules leave: a loss with no known cause, the time around MPI, or nothing but computation.

use super::calls::Example;
use super::{Case, Finding, Kind};
use crate::analysis::Scope;
use crate::analysis::culprit::{Judge, Weights};
use crate::analysis::ledger::{self, Part};
use crate::base::text;
use crate::model::Measure;

/// A loss with no known cause is reported above this share of the run.
pub const UNEXPLAINED: f64 = 0.1;
/// MPI itself takes up to this many nanoseconds to start and end, which no change to the program would save.
const USUAL_START_AND_END: u64 = 2_000_000_000;

pub fn unexplained_waiting<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let gain = case.waiting_in_balance();
    if gain as f64 <= UNEXPLAINED * case.runtime as f64 {
        return None;
    }
    let code = case.scope.code();
    let Example { rank, split: longest } = case.calls.mean(|_| true).longest_wait?;
    let place = code.caller(longest.tally.site);
    Some(Finding {
        kind: Kind::Unexplained,
        gain,
        rank: Some(rank),
        place,
        what: format!(
            "The mean rank waits {} in MPI for no known cause, most in {}{}",
            text::time(gain),
            code.text(longest.tally.routine),
            case.at(place)
        ),
        advice: if case.job.timeline.traced {
            "See \"rankscope report waits critical-path\" for who keeps whom waiting"
        } else {
            "Run again with --trace to see who keeps whom waiting"
        },
        view: "waits",
    })
}

pub fn start_and_end<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let start_up = case.mean(|entry| entry.ledger.time(Part::StartUp));
    // Ranks that are done early wait in `MPI_Finalize`, which is imbalance.
    let ends = case.entries.iter().map(|entry| {
        entry.ledger.time(Part::ShutDown)
            - entry
                .rank
                .mpi()
                .and_then(|mpi| mpi.finalize)
                .unwrap_or(0)
                .min(entry.ledger.time(Part::ShutDown))
    });
    let shut_down = ends.max()?;
    let gain = (start_up + shut_down).saturating_sub(USUAL_START_AND_END + case.importing);
    let in_init = case.mean(|entry| entry.rank.mpi().and_then(|mpi| mpi.init).unwrap_or(0));
    (gain as f64 > UNEXPLAINED * case.longest_life as f64).then(|| Finding {
        kind: Kind::StartAndEnd,
        gain,
        rank: None,
        place: None,
        what: format!(
            "Ranks take {} until MPI_Init returns, {} of it in that call, and up to {} after MPI_Finalize",
            text::time(start_up),
            text::time(in_init),
            text::time(shut_down)
        ),
        advice: "See \"rankscope report tree blocked\" for what runs then, and share that work out",
        view: "time",
    })
}

/// What to say of a run with no finding.
pub fn verdict(scope: &Scope) -> String {
    const NONE: &str = "Nothing stands out.";
    const MOSTLY: f64 = 0.5;
    let code = scope.code();
    let samples = scope.ranks.iter().flat_map(|rank| rank.samples.iter());
    let all: Weights = samples.map(|sample| (sample.stack, sample.weight)).collect();
    let mut judge = Judge::new(code);
    let whole = judge.totals(&all);
    let owners = judge.by_owner(&all, &whole);
    let hottest = owners.into_iter().max_by_key(|&(function, time)| (time as u64, function));
    let Some(((function, time), mean)) = hottest.zip(ledger::mean(scope, &scope.ranks)) else {
        return NONE.into();
    };
    let cpu: f64 = all.total();
    if scope.profile.sampled != Measure::CpuTime
        || whole.all < MOSTLY * cpu.min((mean.total() - mean.time(Part::StartUp)) as f64)
    {
        return NONE.into();
    }
    let mut own = all.clone();
    own.retain(|stack| judge.owner(stack, &whole).is_some_and(|owner| owner.function == function));
    let Some(culprit) = judge.culprit(&own, &whole) else { return NONE.into() };
    format!(
        "{NONE} Computation takes {} of the {}, and {} of that is in {}.",
        text::percent(whole.all / cpu),
        if scope.profile.origin == crate::model::Origin::Otf2 { "time" } else { "CPU time" },
        text::percent(time / whole.all),
        culprit.describe(code)
    )
}
