//! One writer's MPI calls, by kind.

use indexmap::IndexMap;
use rankscope_format::records::{self, Defined, Sizing};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::ids::ById;
use super::stacks::Stacks;
use crate::model::{CallTally, Code, Communicator, Place, Quickest, StackId};

#[derive(Default)]
pub struct Kinds {
    kinds: ById<Option<(Sizing, CallTally)>>,
    communicators: Vec<Communicator>,
    /// By its label, each communicator's place among those, counted from 1.
    places: FxHashMap<u16, u16>,
}

impl Kinds {
    pub fn define(&mut self, kinds: Defined<records::CallKind>, stacks: &Stacks, code: &Code) {
        let empty = |kind: records::CallKind| {
            let site = stacks.get(kind.stack)?;
            let Place::Routine(routine) = code.places(site).next()? else { return None };
            Some((kind.sizing, CallTally::empty(site, routine, kind.bin, kind.sizing != Sizing::Sent)))
        };
        self.kinds.define_all(kinds.first, kinds.items.into_iter().map(empty));
    }

    pub fn define_communicator(&mut self, label: u16, communicator: Communicator) {
        if let Ok(place) = u16::try_from(self.communicators.len() + 1) {
            self.communicators.push(communicator);
            self.places.insert(label, place);
        }
    }

    pub fn set_label(&mut self, id: u32, label: u16) {
        if let Some(Some((_, tally))) = self.kinds.get_mut(id) {
            tally.communicator = self.places.get(&label).copied().unwrap_or(0);
        }
    }

    pub fn set_quickest(&mut self, times: records::CallTimes) {
        if let Some(Some((_, tally))) = self.kinds.get_mut(times.kind) {
            tally.quickest = Some(Quickest::new(times.least, times.median, times.above));
        }
    }

    pub fn add(&mut self, calls: records::Calls) {
        if let Some(Some((_, tally))) = self.kinds.get_mut(calls.kind) {
            tally.calls += calls.calls;
            tally.sent += calls.sent;
            tally.received += calls.received;
            tally.time += calls.time;
        }
    }

    /// One tally for each site, communicator and bin, with each completed receive moved out of bin 0.
    pub fn finish(self) -> (Vec<CallTally>, Vec<Communicator>) {
        let mut tallies: IndexMap<(StackId, u16, u8, bool), CallTally, _> =
            IndexMap::with_capacity_and_hasher(self.kinds.iter().count(), FxBuildHasher);
        let mut moved = Vec::new();
        for (sizing, new) in self.kinds.into_items().flatten() {
            let empty = CallTally { calls: 0, sent: 0, received: 0, time: 0, ..new };
            let tally =
                tallies.entry((new.site, new.communicator, new.bin, new.by_received)).or_insert(empty);
            tally.calls += new.calls;
            tally.sent += new.sent;
            tally.received += new.received;
            tally.time += new.time;
            tally.quickest = tally.quickest.into_iter().chain(new.quickest).min();
            moved.extend((sizing == Sizing::Completed).then_some(new));
        }
        for completed in moved {
            if let Some(posted) = tallies.get_mut(&(completed.site, completed.communicator, 0, true)) {
                posted.calls = posted.calls.saturating_sub(completed.calls);
                posted.time = posted.time.saturating_sub(completed.time);
            }
        }
        let made = tallies.into_values().filter(|tally| tally.calls > 0 || tally.received > 0);
        (made.collect(), self.communicators)
    }
}
