//! Joins the events of a job's ranks into its timeline.

use super::events::Recorded;
use super::{clocks, matching};
use crate::model::timeline::{Kind, NO_CALL};
use crate::model::{Code, Job};

/// `ranks` are in order. `None` if there are more calls than can be numbered.
pub fn assemble(job: &mut Job, ranks: Vec<(u32, Box<Recorded>)>, code: &Code) -> Option<()> {
    let timeline = &mut job.timeline;
    let mut ends = Vec::new();
    let mut origins = Vec::new();
    for (rank, mut recorded) in ranks.into_iter().filter(|(_, recorded)| !recorded.lanes.is_empty()) {
        let first = u32::try_from(
            timeline.call_count() + recorded.lanes.iter().map(|lane| lane.calls.len()).sum::<usize>(),
        )
        .ok()
        .filter(|&end| end < NO_CALL)
        .map(|_| timeline.call_count() as u32)?;
        recorded.ends.renumber(|call| first + call);
        timeline.traced |= recorded.traced;
        for mut lane in recorded.lanes {
            lane.rank = rank;
            lane.first += first;
            origins.push((job.ranks[rank as usize].host.as_deref(), recorded.origin));
            timeline.lanes.push(lane);
        }
        ends.push((rank, recorded.ends));
    }
    if let Some(run) = job.ranks.iter().find_map(|rank| rank.run.as_ref()) {
        timeline.events = run.events.iter().flatten().map(|event| event.name.clone()).collect();
    }
    if timeline.call_count() > 0 {
        timeline.kinds = code.stacks().map(|stack| Kind::of(code, stack)).collect();
    }
    matching::match_messages(&mut ends, timeline);
    matching::match_collectives(ends, timeline);
    clocks::align(timeline, &origins);
    Some(())
}
