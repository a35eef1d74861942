//! The anonymous mappings that are alive. A program may give back any part of one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::paths::Path;
use crate::store::lock::{Turn, TurnCell};

/// By their starts, each with its end. None overlaps another.
type Mappings = BTreeMap<usize, (usize, &'static Path)>;

static MAPPINGS: TurnCell<Mappings> = TurnCell::new();
static BYTES: AtomicU64 = AtomicU64::new(0);

pub fn bytes() -> u64 {
    BYTES.load(Relaxed)
}

fn cut_out(mappings: &mut Mappings, pages: &Range<usize>) -> bool {
    let mut has_cut = false;
    while let Some((&start, &(end, path))) = mappings.range(..pages.end).next_back()
        && end > pages.start
        && !pages.is_empty()
    {
        mappings.remove(&start);
        if start < pages.start {
            mappings.insert(start, (pages.start, path));
        }
        if end > pages.end {
            mappings.insert(pages.end, (end, path));
        }
        let cut = (end.min(pages.end) - start.max(pages.start)) as u64;
        path.shrink(cut);
        BYTES.fetch_sub(cut, Relaxed);
        has_cut = true;
    }
    has_cut
}

pub fn insert(pages: Range<usize>, path: &'static Path) {
    if let Some(turn) = Turn::take(Turn::PATIENCE) {
        let mut mappings = MAPPINGS.get(&turn);
        cut_out(&mut mappings, &pages);
        mappings.insert(pages.start, (pages.end, path));
        path.grow(pages.len() as u64);
        BYTES.fetch_add(pages.len() as u64, Relaxed);
    }
}

/// Returns whether any of the pages were in a mapping.
pub fn remove(pages: Range<usize>) -> bool {
    Turn::take(Turn::PATIENCE).is_some_and(|turn| cut_out(&mut MAPPINGS.get(&turn), &pages))
}

pub fn reset(turn: &mut Turn) {
    MAPPINGS.reset(turn);
    BYTES.store(0, Relaxed);
}
