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
use crate::sys::clock::{Nanoseconds, Ticks};

/// Deeper regions count as part of the one at this depth. It is met only by recursion, or by a
/// loop that lacks an end.
const MOST_OPEN: usize = 256;
/// At each multiple of this depth, the list of open regions may reach a page that it has not used.
const OPEN_PER_STEP: usize = 64;

/// Nobody has chosen an annotated region for this tool, so it must cost little however it is used. Reading counters
/// takes about a microsecond, and stops for one whose first calls are shorter than this.
const WORTH_COUNTING: Nanoseconds = Nanoseconds(200_000);
const CALLS_TO_JUDGE: u64 = 100;
/// Once a thread has this many annotated regions, new names count as [`OTHERS`].
const MOST_ANNOTATED: usize = 10_000;
pub const OTHERS: &[u8] = b"(other regions)";

/// How the end of a region says which it means.
#[derive(Clone, Copy)]
pub enum Which<'a> {
    Named(&'a [u8]),
    /// The number that its begin gave.
    Numbered(i64),
}

/// The recorder touches only the nodes.
pub struct Regions {
    pub process: &'static Process,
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
    annotated: usize,
    worth_counting: Ticks,
}

struct Open {
    node: *const Node,
    number: i64,
    is_annotated: bool,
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
                annotated: 0,
                worth_counting: self.process.origin.scale().ticks(WORTH_COUNTING),
            });
            action(state, self.overhead.get_or_init(|| Box::new(Overhead::new(&self.counters))));
        });
    }

    /// Gives what has passed since the last edge to the innermost region, and returns the moment.
    #[inline]
    fn edge(&self, state: &mut State, overhead: &Overhead, is_counted: bool) -> Ticks {
        let now = Ticks::now();
        let innermost = state.innermost();
        if is_counted {
            state.meter.advance(&self.counters, overhead, now, innermost.map(|node| &*node.own_counts));
        }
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
        self.open(name, number, false);
    }

    pub fn begin_annotated(&self, name: &[u8], number: i64) {
        self.open(name, number, true);
    }

    /// The name that an annotated region gets, and its node if it has one already.
    fn find_annotated<'a>(
        &self,
        state: &mut State,
        parent: Option<&Node>,
        name: &'a [u8],
    ) -> (&'a [u8], Option<&Node>) {
        let known = self.nodes.find(parent, name);
        if known.is_some() || state.annotated < MOST_ANNOTATED {
            state.annotated += usize::from(known.is_none());
            return (name, known);
        }
        (OTHERS, self.nodes.find(parent, OTHERS))
    }

    /// An annotated range that has just ended, and may have begun on another thread.
    pub fn add_finished(&self, name: &[u8], time: Ticks) {
        self.with_state(|state, _| {
            let now = Ticks::now();
            let (name, known) = self.find_annotated(state, None, name);
            let node = known
                .unwrap_or_else(|| self.nodes.add(None, name, self.counters.layout.width, now.since(time)));
            node.stop_counting();
            node.add_call(time, now);
        });
    }

    #[inline(always)]
    fn open(&self, name: &[u8], number: i64, is_annotated: bool) {
        self.with_state(|state, overhead| {
            if state.open.len() == MOST_OPEN {
                state.too_deep += 1;
                return problems::note(Problem::RegionTooDeep);
            }
            let parent = state.innermost();
            let (name, known) = if is_annotated {
                self.find_annotated(state, parent, name)
            } else {
                (name, self.nodes.find(parent, name))
            };
            let mut now = self.edge(state, overhead, known.is_none_or(Node::is_counted));
            let node = known.unwrap_or_else(|| self.nodes.add(parent, name, self.counters.layout.width, now));
            let reaches_further = parent.is_some() && state.open.len().is_multiple_of(OPEN_PER_STEP);
            state.open.push(Open { node, number, is_annotated });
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
            let node = state.open[at].node();
            let now = self.edge(state, overhead, node.is_counted());
            let closed = state.open.remove(at);
            node.end(now, state.meter.totals());
            if closed.is_annotated
                && node.is_counted()
                && node.is_shorter_than(state.worth_counting, CALLS_TO_JUDGE)
            {
                node.stop_counting();
                problems::note(Problem::RegionNotCounted);
            }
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
                self.edge(state, overhead, true);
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
