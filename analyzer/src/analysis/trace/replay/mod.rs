//! Predicts the run time on another machine, by playing the trace again.
//!
//! - `machine`: what can be changed. `player`: how long things then take. `costs`: the calls' own part in that.
//!   `payloads`: the bytes that cross the network.
//! - `balance`, `overlap`, [`frequencies`], [`contention`]: each a question that can be asked.

mod balance;
pub mod contention;
mod costs;
pub mod frequencies;
mod machine;
mod overlap;
mod payloads;
mod player;
#[cfg(test)]
mod tests;

use crate::analysis::{Scope, mpi};
use crate::base::error::refuse;
use crate::base::{Result, text};
use crate::model::timeline::steps::Steps;
use crate::model::timeline::{Kind, Lane, Timeline};
use crate::model::{Job, Rank, State};
use contention::{Congested, Contention, Wiring};
use costs::Costs;
pub use machine::Machine;
use overlap::Overlap;
use player::Replay;

/// No moment of a replay is later, so that sums of them fit.
const FAR_FUTURE: u64 = 1 << 62;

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
    let cut = |rank: &Rank| {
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
        if scope.only_job()?.1.mpi.is_none() {
            refuse!("the program used no MPI, so only --cores applies, to its OpenMP tasks");
        }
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

    /// What a prediction for another network leaves out, if anything.
    pub fn omissions(&self, prediction: &Prediction, transport: Transport) -> Vec<String> {
        const UNTRACED: [&str; 9] =
            ["Neighbor_", "Ineighbor_", "Put", "Rput", "Get", "Rget", "Accumulate", "Raccumulate", "Fetch_"];
        let mut omissions = Vec::new();
        let Machine { latency, bandwidth, .. } = prediction.machine;
        let is_shared = matches!(transport, Transport::Shared(_));
        if !is_shared && (latency, bandwidth) == (self.real.latency, self.real.bandwidth) {
            return omissions;
        }
        let routines = mpi::by_routine(self.scope.code(), &self.scope.ranks);
        let untraced = routines.iter().filter(|(name, _)| {
            UNTRACED.iter().any(|start| name.trim_start_matches("MPI_").starts_with(start))
        });
        if let Some((bytes @ 1.., name)) =
            untraced.map(|(name, totals)| (totals.sent().max(totals.received()).unwrap_or(0), name)).max()
        {
            let bytes = text::bytes(bytes);
            omissions
                .push(format!("the {bytes} of {name} are not modelled, and take the time that they took"));
        }
        let to_others = |rank: &Rank| {
            rank.sent().filter(|sent| sent.destination != rank.number).map(|sent| sent.bytes).sum::<u64>()
        };
        let least =
            (self.scope.each_rank().map(to_others).max().unwrap_or(0) as f64 / bandwidth * 1e9) as u64;
        if !is_shared && least > prediction.predicted + prediction.predicted / 100 {
            omissions.push(format!(
                "here messages never slow each other down, and a rank with one link would need {} for its own; --topology shares the links",
                text::time(least)
            ));
        }
        omissions
    }

    pub fn predict(&self, machine: Machine, transport: Transport) -> Result<Prediction> {
        let overlap = matches!(transport, Transport::Overlapped).then(|| Overlap::of(self.timeline));
        let mut replay = Replay::new(self.timeline, machine, &self.costs);
        replay.overlap = overlap.as_ref();
        if let Transport::Shared(wiring) = transport {
            replay.contention = Some(Contention::new(
                self.scope.code(),
                self.timeline,
                &self.steps,
                wiring,
                machine,
                self.real,
            )?);
        }
        let predicted = replay.play(&self.steps);
        let links = replay.contention.map(Contention::into_congested).unwrap_or_default();
        Ok(Prediction { machine, fit: self.fit, predicted, links })
    }
}
