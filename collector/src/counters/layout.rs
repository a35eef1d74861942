//! Where each count lies in a flat reading: group after group, each as its time enabled, its time
//! running and its values. The first group holds the kernel's own accounting.

use std::ops::Range;
use std::sync::OnceLock;

use rankscope_format::records::{Counts, EventState, GroupCount};
use rankscope_format::settings::{Accounted, Settings};

pub struct Layout {
    pub accounted: Vec<Accounted>,
    pub groups: Vec<Range<usize>>,
    pub width: usize,
    /// Which perf events the first thread could open.
    pub states: OnceLock<Vec<Vec<EventState>>>,
}

impl Layout {
    pub fn new(settings: &Settings) -> Layout {
        let mut width = 0;
        let sizes = std::iter::once(settings.accounted.len()).chain(settings.groups.iter().map(Vec::len));
        let groups = sizes.map(|size| {
            width += 2 + size;
            width - 2 - size..width
        });
        Layout {
            groups: groups.collect(),
            width,
            accounted: settings.accounted.clone(),
            states: OnceLock::new(),
        }
    }

    pub fn perf_group(&self, index: usize) -> Range<usize> {
        self.groups[index + 1].clone()
    }

    pub fn events(&self) -> Vec<Vec<EventState>> {
        let accounted =
            self.accounted.iter().map(|event| EventState { name: event.name().into(), refused: None });
        std::iter::once(accounted.collect()).chain(self.states.get().into_iter().flatten().cloned()).collect()
    }

    pub fn counts(&self, flat: &[u64]) -> Counts {
        let group = |range: &Range<usize>| GroupCount {
            enabled: flat[range.start],
            running: flat[range.start + 1],
            values: flat[range.start + 2..range.end].to_vec(),
        };
        self.groups.iter().map(group).collect()
    }
}
