//! The regions that a program marks on one thread: a tree of them, and those that are open.
//!
//! - `node`: a region's sums, which the recorder reads. `meter`: the counts that go into them.

mod meter;
mod node;

use std::cell::RefCell;
use std::sync::OnceLock;

use rankscope_format::records::Problem;

use crate::problems::{self, contain};
use crate::tally::Sum;
use crate::thread::Thread;
use crate::{KeepErrno, clock};
use meter::{Meter, Overhead};
pub(crate) use node::{Node, Nodes};

/// Deeper regions count as part of the one at this depth. It is met only by recursion, or by a
/// loop that lacks an end.
const MAX_DEPTH: usize = 256;

/// How the end of a region says which it means.
#[derive(Clone, Copy)]
pub enum Which<'a> {
    Named(&'a [u8]),
    /// The number that its begin gave.
    Numbered(i64),
}

#[derive(Default)]
pub(crate) struct Regions {
    pub nodes: Nodes,
    /// The tick of the latest begin or end.
    pub last_edge: Sum,
    overhead: OnceLock<Overhead>,
    state: RefCell<Option<State>>,
}

struct State {
    meter: Meter,
    /// Innermost last, each with its number.
    open: Vec<(*const Node, i64)>,
    too_deep: usize,
}

impl State {
    fn node(&self, at: usize) -> Option<&'static Node> {
        // SAFETY: nodes live as long as the thread, whose own calls are the only users of this.
        self.open.get(at).map(|&(node, _)| unsafe { &*node })
    }

    #[inline]
    fn innermost(&self) -> Option<&'static Node> {
        self.node(self.open.len().wrapping_sub(1))
    }

    /// Gives what has passed since the last edge to the innermost region, and returns the tick.
    #[inline]
    fn edge(&mut self, thread: &Thread, overhead: &Overhead) -> u64 {
        let (now, innermost) = (clock::ticks(), self.innermost());
        self.meter.advance(thread, overhead, now, innermost.map(|node| &*node.own_counts));
        innermost.inspect(|node| node.own_ticks.add(now.saturating_sub(thread.regions.last_edge.get())));
        thread.regions.last_edge.set(now);
        now
    }
}

impl Regions {
    /// Runs the collector's own `work` so that no region counts it. May run in a signal handler.
    pub fn uncounted(&self, thread: &Thread, work: impl FnOnce()) {
        match self.overhead.get() {
            Some(overhead) => overhead.measure(thread, work),
            None => work(),
        }
    }
}

impl Thread {
    #[inline]
    fn with_regions(&self, action: impl FnOnce(&mut State, &Overhead)) {
        let _errno = KeepErrno::save();
        contain(|| {
            // A signal handler that marks regions may have interrupted this.
            let Ok(mut state) = self.regions.state.try_borrow_mut() else { return };
            let state = state.get_or_insert_with(|| State {
                meter: Meter::new(self),
                open: Vec::with_capacity(MAX_DEPTH),
                too_deep: 0,
            });
            action(state, self.regions.overhead.get_or_init(|| Overhead::new(self)));
        });
    }

    pub fn begin_region(&self, name: &[u8], number: i64) {
        self.with_regions(|state, overhead| {
            if state.open.len() == MAX_DEPTH {
                state.too_deep += 1;
                return problems::note(Problem::RegionTooDeep);
            }
            let (nodes, parent) = (&self.regions.nodes, state.innermost());
            let mut now = state.edge(self, overhead);
            let known = nodes.find(parent, name);
            let node = known.unwrap_or_else(|| nodes.add(parent, name, self.process.layout.width, now));
            let untouched = state.open.len() % 64 == 0 && !state.open.is_empty();
            state.open.push((node, number));
            nodes.set_innermost(Some(node));
            // New memory brings page faults, which are not the program's.
            if known.is_none() || untouched {
                now = clock::ticks();
                state.meter.skip(self, overhead, now);
                self.regions.last_edge.set(now);
            }
            node.begin(now, state.meter.totals());
            self.trace_region(node, true, now);
        });
    }

    /// A region that is not the innermost ends all the same, and those inside it stay open.
    pub fn end_region(&self, which: Which) {
        self.with_regions(|state, overhead| {
            if state.too_deep > 0 {
                state.too_deep -= 1;
                return;
            }
            let is_meant = |&at: &usize| match which {
                Which::Named(name) => state.node(at).is_some_and(|node| *node.name == *name),
                Which::Numbered(number) => state.open[at].1 == number,
            };
            let Some((at, node)) =
                (0..state.open.len()).rev().find(is_meant).and_then(|at| Some((at, state.node(at)?)))
            else {
                return problems::note(Problem::RegionNotOpen);
            };
            let now = state.edge(self, overhead);
            node.end(now, state.meter.totals());
            self.trace_region(node, false, now);
            state.open.remove(at);
            if at < state.open.len() {
                problems::note(Problem::RegionOverlapped);
            }
            self.regions.nodes.set_innermost(state.innermost());
        });
    }

    /// Adds to the work of the innermost region.
    pub fn add_work(&self, amount: f64, unit: &[u8]) {
        self.with_regions(|state, overhead| {
            let Some(node) = state.innermost().filter(|_| amount.is_finite() && amount >= 0.0) else {
                return problems::note(Problem::WorkIgnored);
            };
            if node.unit.get().is_none() {
                state.edge(self, overhead);
                node.unit.get_or_init(|| unit.into());
                state.meter.skip(self, overhead, clock::ticks());
            }
            match node.unit.get() {
                Some(first) if **first == *unit => node.add_work(amount),
                _ => problems::note(Problem::WorkIgnored),
            }
        });
    }
}
