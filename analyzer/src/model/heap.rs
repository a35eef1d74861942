//! What `run --heap` has sampled.

use super::StackId;

#[derive(Default)]
pub struct Heap {
    /// The most bytes that one sample of a smaller allocation has stood for.
    pub widest_step: u64,
    pub paths: Vec<HeapPath>,
}

/// The allocations from one stack, whose innermost frame is the allocator's function.
#[derive(Clone)]
pub struct HeapPath {
    pub stack: StackId,
    /// What it held when the process's heap was greatest, and at the end.
    pub peak: u64,
    pub end: u64,
    pub allocated: u64,
    pub allocations: u64,
    /// Moments since the run began, each with what it held from then on. A small path has none.
    pub history: Vec<(u64, u64)>,
}

impl HeapPath {
    pub fn held_at(&self, moment: u64) -> u64 {
        let known = self.history.partition_point(|&(at, _)| at <= moment);
        known.checked_sub(1).map_or(0, |latest| self.history[latest].1)
    }
}

impl Heap {
    pub fn peak(&self) -> u64 {
        self.paths.iter().map(|path| path.peak).sum()
    }

    pub(crate) fn add(&mut self, other: Heap) {
        self.widest_step = self.widest_step.max(other.widest_step);
        self.paths.extend(other.paths);
    }

    /// The process had that heap before it called `exec`, which freed all of it.
    pub(crate) fn add_earlier(&mut self, mut earlier: Heap) {
        let lesser = if earlier.peak() < self.peak() { &mut earlier } else { &mut *self };
        for path in &mut lesser.paths {
            path.peak = 0;
        }
        for path in &mut earlier.paths {
            path.end = 0;
            path.history.clear();
        }
        self.add(earlier);
    }
}
