//! One writer's heap, as it changes from checkpoint to checkpoint.

use indexmap::IndexMap;
use rankscope_format::records;
use rustc_hash::FxBuildHasher;

use crate::model::heap::{Heap, HeapPath};
use crate::model::{StackId, series};

/// A path has a history once it has held this many bytes.
const WORTH_FOLLOWING: u64 = 256 << 10;
const MOST_MOMENTS: usize = 64;

#[derive(Default)]
pub struct HeapSoFar {
    widest_step: u64,
    paths: IndexMap<u32, HeapPath, FxBuildHasher>,
    /// By path, the bytes and the allocations before the chosen stretch.
    before: Vec<(u64, u64)>,
    /// Those that the checkpoint which is being read has changed.
    changed: Vec<usize>,
}

impl HeapSoFar {
    pub fn update(&mut self, heap: records::Heap, mut stack: impl FnMut(u32) -> StackId) {
        self.widest_step = heap.widest_step;
        for (number, totals) in heap.paths {
            let path = HeapPath {
                stack: stack(totals.stack),
                peak: totals.at_peak,
                end: totals.live,
                allocated: totals.allocated,
                allocations: totals.allocations.div_ceil(records::HeapPath::PARTS_OF_AN_ALLOCATION),
                history: self
                    .paths
                    .get_mut(&number)
                    .map(|old| std::mem::take(&mut old.history))
                    .unwrap_or_default(),
            };
            self.changed.push(self.paths.insert_full(number, path).0);
        }
    }

    pub fn end_checkpoint(&mut self, at: u64) {
        for index in self.changed.drain(..) {
            let path = &mut self.paths[index];
            if path.end >= WORTH_FOLLOWING || !path.history.is_empty() {
                path.history.push((at, path.end));
            }
            if path.history.len() > 2 * MOST_MOMENTS {
                series::thin(&mut path.history, MOST_MOMENTS, |&(at, _)| at, |_, _| {});
            }
        }
    }

    /// What has been allocated so far is left out.
    pub fn enter_stretch(&mut self) {
        self.before = self.paths.values().map(|path| (path.allocated, path.allocations)).collect();
    }

    /// By the number of each path that has one. Their moments count from `start`.
    pub fn histories(&self, start: u64) -> Vec<(u32, Vec<(u64, u64)>)> {
        let followed = self.paths.iter().filter(|(_, path)| !path.history.is_empty());
        let moved = |&(at, bytes): &(u64, u64)| (at.saturating_sub(start), bytes);
        followed.map(|(&number, path)| (number, path.history.iter().map(moved).collect())).collect()
    }

    /// Their moments count from `start`.
    pub fn restore(&mut self, histories: &[(u32, Vec<(u64, u64)>)], start: u64) {
        for (number, history) in histories {
            if let Some(path) = self.paths.get_mut(number) {
                path.history = history.iter().map(|&(at, bytes)| (start.saturating_add(at), bytes)).collect();
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &HeapPath> {
        self.paths.values()
    }

    pub fn renumber(&mut self, new: impl Fn(StackId) -> StackId) {
        for path in self.paths.values_mut() {
            path.stack = new(path.stack);
        }
    }

    pub fn finish(self) -> Heap {
        let mut paths: Vec<HeapPath> = self.paths.into_values().collect();
        for (path, (allocated, allocations)) in paths.iter_mut().zip(self.before) {
            path.allocated = path.allocated.saturating_sub(allocated);
            path.allocations = path.allocations.saturating_sub(allocations);
        }
        Heap { widest_step: self.widest_step, paths }
    }
}
