//! Predicts the run time on another machine, by playing the trace again.
//!
//! - `machine`: what can be changed. `player`: how long things then take. `costs`: the calls' own part in that.
//! - `balance`, `overlap`, [`frequencies`], [`contention`]: each a question that can be asked.

mod balance;
pub mod contention;
mod costs;
pub mod frequencies;
mod machine;
mod overlap;
mod player;
#[cfg(test)]
mod tests;

use crate::analysis::Scope;
use crate::base::error::refuse;
use crate::base::{Result, text};
use crate::model::timeline::steps::Steps;
use crate::model::timeline::{Kind, Lane, Timeline};
use crate::model::{Job, State};
use contention::{Congested, Contention, Wiring};
use costs::Costs;
pub use machine::Machine;
use overlap::Overlap;
use player::Replay;

/// The longest that any rank was traced.
pub fn traced_time(timeline: &Timeline) -> u64 {
    let gaps = |lane: &Lane| {
        lane.calls
            .iter()
            .filter(|&&call| timeline.kind(call) == Kind::Gap)
            .map(|call| call.duration())
            .sum::<u64>()
    };
    timeline
        .lanes
        .iter()
        .filter(|lane| lane.is_main)
        .map(|lane| (lane.end - lane.start).saturating_sub(gaps(lane) + lane.left_out.gaps))
        .max()
        .unwrap_or(0)
}

/// Why a job's trace cannot be played again, if it cannot.
pub fn obstacle(job: &Job) -> Option<&'static str> {
    let timeline = &job.timeline;
    let cut = |rank: &crate::model::Rank| {
        rank.lost_chunks > 0
            || rank.state != State::Finished
            || rank.run.as_ref().is_some_and(|run| {
                run.problems.iter().any(|problem| problem.0 == rankscope_format::records::Problem::TraceLimit)
            })
    };
    if timeline.lanes.iter().filter(|lane| lane.is_main && lane.has_calls()).count() < job.ranks.len() {
        Some("some ranks have no MPI calls in the trace")
    } else if timeline.lacks_messages {
        Some("the tracer has left out the ends of many messages")
    } else {
        job.ranks.iter().any(cut).then_some("the trace was cut short")
    }
}

/// How well a model gives the run as it was.
#[derive(Clone, Copy)]
pub struct Fit {
    pub measured: u64,
    /// What it gives with nothing changed.
    pub unchanged: u64,
}

impl Fit {
    /// Says so if the model misses the run that was measured by more than a tenth.
    pub fn doubt(&self) -> Option<String> {
        (self.unchanged.abs_diff(self.measured) > self.measured / 10).then(|| {
            let [unchanged, measured] = [self.unchanged, self.measured].map(text::time);
            format!("the model does not fit this program: with nothing changed it gives {unchanged} for a run of {measured}, so the prediction is rough")
        })
    }
}

pub struct Prediction {
    pub machine: Machine,
    pub fit: Fit,
    pub predicted: u64,
    /// By falling cost. Only messages that share links have any.
    pub links: Vec<Congested>,
}

/// How messages travel.
#[derive(Clone, Copy)]
pub enum Transport<'a> {
    /// Each has the network to itself.
    Alone,
    /// So too, but in chunks, beside the computation before and after it.
    Overlapped,
    Shared(Wiring<'a>),
}

/// A whole trace, ready to be played any number of times.
pub struct Replayer<'a> {
    timeline: &'a Timeline,
    steps: Steps,
    costs: Costs,
    scope: &'a Scope<'a>,
    /// The machine that the trace was made on.
    pub real: Machine,
    pub fit: Fit,
}

impl<'a> Replayer<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Result<Replayer<'a>> {
        let timeline = super::only_trace(scope, "replay")?;
        if let Some(obstacle) =
            obstacle(scope.only_job()?.1).or(scope.options.ranks.as_ref().map(|_| "--ranks leaves some out"))
        {
            refuse!("replay needs a whole trace of every rank, and {obstacle}");
        }
        let real = Machine::measured(timeline);
        let steps = Steps::of(timeline);
        let costs = Costs::measure(scope.code(), timeline, &steps, real);
        let unchanged = Replay::new(timeline, real, &costs).play(&steps);
        Ok(Replayer {
            timeline,
            steps,
            costs,
            scope,
            real,
            fit: Fit { measured: traced_time(timeline), unchanged },
        })
    }

    pub fn predict(&self, machine: Machine, transport: Transport) -> Result<Prediction> {
        let overlap = matches!(transport, Transport::Overlapped).then(|| Overlap::of(self.timeline));
        let mut replay = Replay::new(self.timeline, machine, &self.costs);
        replay.overlap = overlap.as_ref();
        if let Transport::Shared(wiring) = transport {
            replay.contention =
                Some(Contention::new(self.scope.code(), self.timeline, wiring, machine, self.real)?);
        }
        let predicted = replay.play(&self.steps);
        let links = replay.contention.map(Contention::into_congested).unwrap_or_default();
        Ok(Prediction { machine, fit: self.fit, predicted, links })
    }
}
