//! Turns one thread's states into calls and computation.

use super::codes::*;
use super::counters::{self, Counted};
use super::records::{Part, Thread};
use crate::model::timeline::{Call, Lane};
use crate::model::{Region, StackId};

#[derive(Clone, Copy)]
pub struct MpiCall {
    pub collective: Option<Part>,
    pub sent: u64,
    pub received: u64,
}

/// A thread's calls, and what they add up to.
#[derive(Default)]
pub struct Built {
    pub lane: Lane,
    /// By call. `None` for what is no MPI call.
    pub details: Vec<Option<MpiCall>>,
    pub useful: u64,
    pub untraced: u64,
    /// By counter: over computation, and over everything.
    pub compute: Vec<Counted>,
    pub totals: Vec<u64>,
    pub regions: Vec<Region>,
}

impl Built {
    /// `width` is the number of counters.
    pub fn new(
        thread: &mut Thread,
        sites: &[StackId],
        width: usize,
        mut state_site: impl FnMut(u64) -> StackId,
    ) -> Built {
        let mut built = Built { compute: vec![Counted::default(); width], ..Built::default() };
        built.totals = std::mem::take(&mut thread.totals);
        built.totals.resize(width, 0);
        thread.states.sort_by_key(|state| (state.0, state.1));
        thread.entries.sort_by_key(|entry| entry.at);
        let mut entries = thread.entries.iter().peekable();
        let mut reached = 0;
        for &(begin, end, state) in &thread.states {
            let begin = begin.max(reached);
            let end = end.max(reached);
            if begin > reached {
                built.push(Call::new(reached, begin, state_site(0)), None);
            }
            reached = end;
            if state == RUNNING {
                built.add_computation(thread, begin, end);
                continue;
            }
            if state == NOT_TRACED {
                built.untraced += end - begin;
            }
            while entries.next_if(|entry| entry.at < begin).is_some() {}
            let Some(entry) = entries.next_if(|entry| entry.at == begin) else {
                built.push(Call::new(begin, end, state_site(state)), None);
                continue;
            };
            let collective = entry.collective.map(|index| thread.parts[index as usize]);
            let Part { sent, received, .. } = collective.unwrap_or_default();
            built.push(
                Call::new(begin, end, sites[entry.site as usize]),
                Some(MpiCall { collective, sent, received }),
            );
        }
        built.lane.end = reached;
        built
    }

    fn push(&mut self, call: Call, details: Option<MpiCall>) {
        self.lane.calls.push(call);
        self.details.push(details);
    }

    fn add_computation(&mut self, thread: &Thread, begin: u64, end: u64) {
        self.useful += end - begin;
        let Some(counts) = counters::between(thread, begin, end, self.compute.len()) else { return };
        self.lane.counted.push(end);
        for (sum, counted) in self.compute.iter_mut().zip(counts) {
            sum.add(counted);
            self.lane.counts.push(counted.scaled_to(end - begin));
        }
    }

    pub fn mpi_calls(&self) -> impl Iterator<Item = (Call, MpiCall)> {
        self.lane.calls.iter().zip(&self.details).filter_map(|(&call, &details)| Some((call, details?)))
    }

    /// The call that a moment falls in. Where two touch, a start belongs to the later and an end to the earlier.
    pub fn call_at(&self, moment: u64, is_end: bool) -> Option<u32> {
        let calls = &self.lane.calls;
        let at = if is_end {
            calls.partition_point(|call| call.end() < moment)
        } else {
            calls.partition_point(|call| call.begin() <= moment).checked_sub(1)?
        };
        calls.get(at).filter(|call| (call.begin()..=call.end()).contains(&moment)).map(|_| at as u32)
    }
}
