//! The regions that are open on one thread, and what their begins and ends do.

use std::cell::RefCell;

use once_cell::race::OnceBox;

use super::meter::{Meter, Overhead};
use super::node::{Node, Nodes};
use crate::probes::counters::Counters;
use crate::probes::timeline::Timeline;
use crate::state::faults::contain;
use crate::state::problems::{self, Problem};
use crate::state::process::Process;
use crate::store::roster::Shared;
use crate::sys::clock::Ticks;

/// Deeper regions count as part of the one at this depth. It is met only by recursion, or by a
/// loop that lacks an end.
const MOST_OPEN: usize = 256;
/// At each multiple of this depth, the list of open regions may reach a page that it has not used.
const OPEN_PER_STEP: usize = 64;

/// How the end of a region says which it means.
#[derive(Clone, Copy)]
pub enum Which<'a> {
    Named(&'a [u8]),
    /// The number that its begin gave.
    Numbered(i64),
}

/// The recorder touches only the nodes.
pub struct Regions {
    process: &'static Process,
    pub(super) counters: Shared<Counters>,
    timeline: Shared<Timeline>,
    pub(super) nodes: Nodes,
    /// These two come with the first region.
    pub(super) overhead: OnceBox<Overhead>,
    state: RefCell<Option<State>>,
}

struct State {
    meter: Meter,
    /// Innermost last.
    open: Vec<Open>,
    too_deep: usize,
}

struct Open {
    node: *const Node,
    number: i64,
}

impl Open {
    #[inline]
    fn node(&self) -> &'static Node {
        // SAFETY: nodes live as long as the thread, whose own calls are the only users of this.
        unsafe { &*self.node }
    }
}

impl State {
    #[inline]
    fn innermost(&self) -> Option<&'static Node> {
        self.open.last().map(Open::node)
    }
}

impl Regions {
    pub(super) fn new(
        process: &'static Process,
        counters: Shared<Counters>,
        timeline: Shared<Timeline>,
    ) -> Regions {
        let nodes = Nodes::default();
        Regions { process, counters, timeline, nodes, overhead: OnceBox::new(), state: RefCell::new(None) }
    }

    #[inline]
    fn with_state(&self, action: impl FnOnce(&mut State, &Overhead)) {
        contain(|| {
            // A signal handler that marks regions may have interrupted this.
            let Ok(mut state) = self.state.try_borrow_mut() else { return };
            let state = state.get_or_insert_with(|| State {
                meter: Meter::new(&self.counters, self.process.origin.scale()),
                open: Vec::with_capacity(MOST_OPEN),
                too_deep: 0,
            });
            action(state, self.overhead.get_or_init(|| Box::new(Overhead::new(&self.counters))));
        });
    }

    /// Gives what has passed since the last edge to the innermost region, and returns the moment.
    #[inline]
    fn edge(&self, state: &mut State, overhead: &Overhead) -> Ticks {
        let now = Ticks::now();
        let innermost = state.innermost();
        state.meter.advance(&self.counters, overhead, now, innermost.map(|node| &*node.own_counts));
        if let Some(node) = innermost {
            node.own_time.add(now.since(self.nodes.last_edge.get()));
        }
        self.nodes.last_edge.set(now);
        now
    }

    #[inline]
    fn trace(&self, node: &Node, begins: bool, now: Ticks) {
        if let Some(id) = node.traced_id {
            self.timeline.trace_region(id, begins, now);
        }
    }

    pub fn begin(&self, name: &[u8], number: i64) {
        self.with_state(|state, overhead| {
            if state.open.len() == MOST_OPEN {
                state.too_deep += 1;
                return problems::note(Problem::RegionTooDeep);
            }
            let parent = state.innermost();
            let mut now = self.edge(state, overhead);
            let known = self.nodes.find(parent, name);
            let node = known.unwrap_or_else(|| self.nodes.add(parent, name, self.counters.layout.width, now));
            let reaches_further = parent.is_some() && state.open.len().is_multiple_of(OPEN_PER_STEP);
            state.open.push(Open { node, number });
            self.nodes.set_innermost(Some(node));
            // New memory brings page faults, which are not the program's.
            if known.is_none() || reaches_further {
                now = Ticks::now();
                state.meter.skip(&self.counters, overhead, now);
                self.nodes.last_edge.set(now);
            }
            node.begin(now, state.meter.totals());
            self.trace(node, true, now);
        });
    }

    /// A region that is not the innermost ends all the same, and those inside it stay open.
    pub fn end(&self, which: Which) {
        self.with_state(|state, overhead| {
            if state.too_deep > 0 {
                state.too_deep -= 1;
                return;
            }
            let is_meant = |open: &Open| match which {
                Which::Named(name) => *open.node().name == *name,
                Which::Numbered(number) => open.number == number,
            };
            let Some(at) = state.open.iter().rposition(is_meant) else {
                return problems::note(Problem::RegionNotOpen);
            };
            let now = self.edge(state, overhead);
            let node = state.open.remove(at).node();
            node.end(now, state.meter.totals());
            self.trace(node, false, now);
            if at < state.open.len() {
                problems::note(Problem::RegionOverlapped);
            }
            self.nodes.set_innermost(state.innermost());
        });
    }

    /// Adds to the work of the innermost region.
    pub fn add_work(&self, amount: f64, unit: &[u8]) {
        self.with_state(|state, overhead| {
            let Some(node) = state.innermost().filter(|_| amount.is_finite() && amount >= 0.0) else {
                return problems::note(Problem::WorkIgnored);
            };
            if node.unit.get().is_none() {
                self.edge(state, overhead);
                node.unit.get_or_init(|| Box::new(unit.to_vec()));
                state.meter.skip(&self.counters, overhead, Ticks::now());
            }
            match node.unit.get() {
                Some(first) if first == unit => node.add_work(amount),
                _ => problems::note(Problem::WorkIgnored),
            }
        });
    }
}
