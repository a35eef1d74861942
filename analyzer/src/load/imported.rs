//! What the readers of other tools' traces have in common.

use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::records::{EventState, Formula, size_bin};
use rustc_hash::FxHashMap;

use super::paraver::codes::{KNOWN_COUNTERS, LAST_LEVEL_COUNTER};
use crate::model::timeline::Call;
use crate::model::{CallTally, Code, LAST_LEVEL_MISSES, Place, Quickest, StackId};

/// Those of a request belong to the call that began it.
#[derive(Clone, Copy, Default)]
pub struct CallBytes {
    pub sent: u64,
    pub received: u64,
    pub is_collective: bool,
}

/// The site, the bin, and whether the bytes received chose that.
#[inline]
fn key(call: Call, CallBytes { sent, received, is_collective }: CallBytes) -> (StackId, u8, bool) {
    let by_received = sent == 0 && received > 0 && !is_collective;
    (call.site(), size_bin(if by_received { received } else { sent }), by_received)
}

/// Gives tallies the times of their quicker calls, from which waits can be estimated.
pub fn add_quickest(tallies: &mut [CallTally], calls: impl Iterator<Item = (Call, CallBytes)>) {
    let mut times = calls.map(|(call, bytes)| (key(call, bytes), call.duration())).into_group_map();
    for tally in tallies {
        if let Some(times) = times.get_mut(&(tally.site, tally.bin, tally.by_received)) {
            times.sort_unstable();
            let sixteenths = |count: usize| times[times.len() * count / 16];
            tally.quickest = Some(Quickest::new(times[0], sixteenths(8), [9, 11, 13, 15].map(sixteenths)));
        }
    }
}

pub fn tallies(calls: impl Iterator<Item = (Call, CallBytes)>, code: &Code) -> Vec<CallTally> {
    let mut tallies: FxHashMap<(StackId, u8, bool), Option<CallTally>> = FxHashMap::default();
    for (call, bytes @ CallBytes { sent, received, .. }) in calls {
        let (site, bin, by_received) = key(call, bytes);
        let empty = || match code.places(site).next() {
            Some(Place::Routine(routine)) => Some(CallTally::empty(site, routine, bin, by_received)),
            _ => None,
        };
        if let Some(tally) = tallies.entry((site, bin, by_received)).or_insert_with(empty) {
            tally.calls += 1;
            tally.sent += sent;
            tally.received += received;
            tally.time += call.duration();
        }
    }
    tallies
        .into_values()
        .flatten()
        .sorted_by_key(|tally| (tally.site, tally.bin, tally.by_received))
        .collect()
}

/// A trace does not give it, so it is the usual time between two of a thread's samples, which are in order.
pub fn sampling_period(moments: impl Iterator<Item = u64>) -> u64 {
    crate::base::median(moments.tuple_windows().map(|(one, next)| next - one))
}

/// The first group, which is the kernel's, is empty, and each counter has one of its own.
pub fn event_groups(counters: &[String]) -> Arc<Vec<Vec<EventState>>> {
    let groups = counters.iter().map(|name| vec![EventState { name: name.clone(), refused: None }]);
    Arc::new(std::iter::once(Vec::new()).chain(groups).collect())
}

/// perf's name for one of PAPI's, where it has one.
pub fn counter_name(name: &str) -> String {
    KNOWN_COUNTERS.iter().find(|known| known.2 == name).map_or(name, |known| known.1).into()
}

pub fn formulas(counters: &[String]) -> Vec<Formula> {
    let formula = |name: &str, formula: &str, unit: &str| Formula {
        name: name.into(),
        formula: formula.into(),
        unit: unit.into(),
        estimate: false,
        below: None,
        above: None,
        suggests: String::new(),
    };
    let mut formulas = vec![
        formula("ipc", "{instructions} / {cycles}", "instructions per cycle"),
        formula("cache_mpki", "1000 * {cache-misses} / {instructions}", "misses per 1,000 instructions"),
        formula("branch_miss_rate", "{branch-misses} / {branches}", "fraction"),
    ];
    if counters.iter().any(|counter| counter == LAST_LEVEL_COUNTER) {
        formulas.push(formula(LAST_LEVEL_MISSES, &format!("{{{LAST_LEVEL_COUNTER}}}"), "misses"));
    }
    formulas
}
