//! Labels for communicators. Those that are alike in all that a label holds share one, so a program that makes a
//! communicator in every step needs no more of them.

use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};

use rankscope_format::records;

use crate::probes::probe::Checkpoint;
use crate::stacks::sites::{Caller, Label};
use crate::store::interned::Interned;

/// Calls on later ones have no label.
const MOST: u16 = 4096;

#[derive(PartialEq, Eq, Hash)]
pub struct Communicator {
    /// `None` for one that MPI made, or that was made unseen.
    pub made_by: Option<Caller>,
    pub name: String,
    pub size: u32,
    /// The world ranks of its first two members.
    pub leaders: [Option<u32>; 2],
}

/// Each with whether it is in the profile.
static LABELS: Interned<Communicator, (Label, AtomicBool)> = Interned::new();
static COUNT: AtomicU16 = AtomicU16::new(0);

pub fn label(communicator: Communicator) -> Label {
    if let Some(known) = LABELS.get(&communicator) {
        return known.value.0;
    }
    match COUNT.fetch_update(Relaxed, Relaxed, |count| (count < MOST).then_some(count + 1)) {
        Ok(count) => LABELS.insert(communicator, (Label(count + 1), AtomicBool::new(false))).value.0,
        Err(_) => Label::NONE,
    }
}

/// Those that are new since the last time.
pub(super) fn drain(checkpoint: &mut Checkpoint) -> Vec<(u16, records::Communicator)> {
    let mut new = Vec::new();
    for entry in LABELS.iter().filter(|entry| !entry.value.1.swap(true, Relaxed)) {
        let Communicator { made_by, ref name, size, leaders } = entry.key;
        let made_by = made_by.map(|caller| checkpoint.stacks.id_of_caller(caller));
        new.push((entry.value.0.0, records::Communicator { made_by, name: name.clone(), size, leaders }));
    }
    new
}

/// A forked child keeps the labels, but its profile lacks them.
pub(super) fn reset() {
    for entry in LABELS.iter() {
        entry.value.1.store(false, Relaxed);
    }
}
