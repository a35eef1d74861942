//! Where each count lies in a flat reading: group after group, each as its time enabled, its time
//! running and its values. The first group holds the kernel's own accounting.

use std::ops::Range;

use once_cell::race::OnceBox;
use rankscope_format::records::{Counts, EventState, GroupCount};
use rankscope_format::settings::{Accounted, Settings};

/// Places within a group.
pub const ENABLED: usize = 0;
pub const RUNNING: usize = 1;
pub const VALUES: usize = 2;

pub struct Layout {
    pub accounted: Vec<Accounted>,
    pub groups: Vec<Range<usize>>,
    pub width: usize,
    /// Which perf events the first thread could open.
    pub states: OnceBox<Vec<Vec<EventState>>>,
}

impl Layout {
    /// The settings are the same in a forked child, which so need not try refused events again.
    pub fn of(settings: &Settings) -> &'static Layout {
        static LAYOUT: OnceBox<Layout> = OnceBox::new();
        LAYOUT.get_or_init(|| {
            let mut groups = Vec::new();
            let mut width = 0;
            for size in std::iter::once(settings.accounted.len()).chain(settings.groups.iter().map(Vec::len))
            {
                groups.push(width..width + VALUES + size);
                width += VALUES + size;
            }
            Box::new(Layout { groups, width, accounted: settings.accounted.clone(), states: OnceBox::new() })
        })
    }

    pub fn perf_group(&self, index: usize) -> Range<usize> {
        self.groups[index + 1].clone()
    }

    /// The first perf group that counts both, and their places in it.
    pub fn instructions_and_cycles(&self) -> Option<(usize, [usize; 2])> {
        self.states.get()?.iter().enumerate().find_map(|(group, events)| {
            let place = |name| {
                events
                    .iter()
                    .position(|event| event.refused.is_none() && event.name.split(':').next() == Some(name))
            };
            Some((group, [VALUES + place("instructions")?, VALUES + place("cycles")?]))
        })
    }

    pub fn events(&self) -> Vec<Vec<EventState>> {
        let accounted =
            self.accounted.iter().map(|event| EventState { name: event.name().into(), refused: None });
        std::iter::once(accounted.collect()).chain(self.states.get().into_iter().flatten().cloned()).collect()
    }

    pub fn counts(&self, flat: &[u64]) -> Counts {
        let group = |range: &Range<usize>| {
            let words = &flat[range.clone()];
            GroupCount { enabled: words[ENABLED], running: words[RUNNING], values: words[VALUES..].to_vec() }
        };
        self.groups.iter().map(group).collect()
    }
}
