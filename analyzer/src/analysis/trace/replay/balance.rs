//! Cuts a trace into steps, and says by what to scale each rank's computation so that every step is even.
//!
//! A step ends at a collective that holds all ranks. Between two of those, where all ranks receive at the same call
//! sites in the same order, each such receive ends a step too. Ranks that take turns do not, so they stay a chain.

use itertools::Itertools;

use crate::model::timeline::{Kind, Timeline};

/// By lane: when each step's computation ends in the trace, and its factor. Other threads have no steps.
pub struct Balance(Vec<Vec<(u64, f64)>>);

/// By lane, the places among its calls of some of them, in order.
type Places = Vec<Vec<usize>>;

fn places_of(timeline: &Timeline, calls: impl Iterator<Item = u32>) -> Places {
    let mut places = vec![Vec::new(); timeline.lanes.len()];
    for call in calls {
        let lane = timeline.lane_of(call);
        places[lane].push((call - timeline.lanes[lane].first) as usize);
    }
    places.into_iter().map(|places| places.into_iter().sorted_unstable().collect()).collect()
}

/// For each main lane, the calls that end its steps. All have as many.
fn step_ends(timeline: &Timeline, main: &[usize]) -> Places {
    let holds_all = timeline
        .collectives
        .iter()
        .filter(|collective| collective.kind == Kind::Everyone)
        .map(|collective| timeline.parts_of(collective))
        .filter(|parts| {
            parts.len() == main.len()
                && parts.iter().all(|part| timeline.lanes[timeline.lane_of(part.done)].is_main)
        });
    let collectives = places_of(timeline, holds_all.flatten().map(|part| part.done));
    let mut receives = places_of(timeline, timeline.messages.iter().map(|message| message.received));
    for places in &mut receives {
        places.dedup();
    }
    let mut ends = vec![Vec::new(); main.len()];
    let count = main.iter().map(|&lane| collectives[lane].len()).min().unwrap_or(0);
    for nth in 0..=count {
        let receives_before = |lane: usize| {
            let after = nth.checked_sub(1).map_or(0, |before| collectives[lane][before] + 1);
            let until = collectives[lane].get(nth).copied().unwrap_or(usize::MAX).max(after);
            let at = |place| receives[lane].partition_point(|&receive| receive < place);
            &receives[lane][at(after)..at(until)]
        };
        let sites = |lane: usize| {
            receives_before(lane).iter().map(move |&place| timeline.lanes[lane].calls[place].site())
        };
        let are_alike = main.iter().all(|&lane| sites(lane).eq(sites(main[0])));
        for (ends, &lane) in ends.iter_mut().zip(main) {
            if are_alike {
                ends.extend(receives_before(lane));
            }
            ends.extend(collectives[lane].get(nth).filter(|_| nth < count));
        }
    }
    ends
}

impl Balance {
    pub fn of(timeline: &Timeline) -> Balance {
        let main = timeline.lanes.iter().positions(|lane| lane.is_main).collect_vec();
        let mut ends = step_ends(timeline, &main);
        for (ends, &lane) in ends.iter_mut().zip(&main) {
            ends.push(timeline.lanes[lane].calls.len());
        }
        let mut steps = vec![Vec::new(); timeline.lanes.len()];
        for step in 0..ends.first().map_or(0, Vec::len) {
            let useful = |(ends, &lane): (&Vec<usize>, &usize)| {
                let first = step.checked_sub(1).map_or(0, |before| ends[before] + 1);
                (first..=ends[step]).map(|place| timeline.lanes[lane].gap_before(place)).sum::<u64>() as f64
            };
            let useful = ends.iter().zip(&main).map(useful).collect_vec();
            let mean = useful.iter().sum::<f64>() / main.len() as f64;
            for ((ends, &index), useful) in ends.iter().zip(&main).zip(useful) {
                let lane = &timeline.lanes[index];
                let until = lane.calls.get(ends[step]).map_or(lane.end, |call| call.begin());
                steps[index].push((until, mean / useful.max(1.0)));
            }
        }
        Balance(steps)
    }

    /// For the computation that ends at this moment of the trace.
    pub fn scale(&self, lane: usize, moment: u64) -> f64 {
        let steps = &self.0[lane];
        steps.get(steps.partition_point(|&(until, _)| until < moment)).map_or(1.0, |&(_, scale)| scale)
    }
}
