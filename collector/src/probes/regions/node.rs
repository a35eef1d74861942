//! A region in its place in one thread's tree, with sums that the recorder reads as they grow.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use once_cell::race::OnceBox;
use rankscope_format::records::RegionTotals;
use rustc_hash::FxHashMap;

use super::meter::touched_sums;
use crate::probes::counters::Layout;
use crate::probes::probe::Checkpoint;
use crate::state::mode;
use crate::store::list::List;
use crate::store::sum::{RecordedId, Sum};
use crate::sys::clock::Ticks;

/// The regions inside one, or at the top. Only the owning thread touches this.
#[derive(Default)]
struct Children {
    by_name: RefCell<FxHashMap<Box<[u8]>, *const Node>>,
    latest: Cell<Option<*const Node>>,
}

pub struct Node {
    pub name: Box<[u8]>,
    parent: *const Node,
    children: Children,
    pub id: RecordedId,
    /// The same id for a trace, whose events may outlive the thread.
    pub traced_id: Option<&'static RecordedId>,
    calls: Sum,
    time: Sum<Ticks>,
    counts: Box<[Sum]>,
    pub own_time: Sum<Ticks>,
    pub own_counts: Box<[Sum]>,
    /// When the open call began, or zero, and the meter's totals then.
    began: Sum<Ticks>,
    counts_at_begin: Box<[Sum]>,
    first_began: Ticks,
    last_ended: Sum<Ticks>,
    /// The bits of an `f64`.
    work: Sum,
    pub unit: OnceBox<Vec<u8>>,
    /// Counters are not read at its edges, or at those of a region inside it.
    is_uncounted: AtomicBool,
    holds_uncounted: AtomicBool,
    /// The recorder's: its calls at the last checkpoint, if it was closed then.
    recorded_calls: Cell<Option<u64>>,
}

impl Node {
    pub fn parent(&self) -> Option<&Node> {
        // SAFETY: a thread's nodes are freed together.
        unsafe { self.parent.as_ref() }
    }

    #[inline]
    pub fn begin(&self, now: Ticks, totals: &[u64]) {
        for (start, &total) in self.counts_at_begin.iter().zip(totals) {
            start.set(total);
        }
        self.began.set(now);
    }

    #[inline]
    pub fn end(&self, now: Ticks, totals: &[u64]) {
        let began = self.began.get();
        self.began.set(Ticks::ZERO);
        for ((sum, start), total) in self.counts.iter().zip(&self.counts_at_begin).zip(totals) {
            sum.add(total - start.get());
        }
        self.time.add(now.since(began));
        self.last_ended.set(now);
        self.calls.add(1);
    }

    #[inline]
    pub fn is_counted(&self) -> bool {
        !self.is_uncounted.load(Relaxed)
    }

    pub fn stop_counting(&self) {
        self.is_uncounted.store(true, Relaxed);
        // The counts since the last reading go to whichever region is innermost at the next.
        for node in std::iter::successors(Some(self), |node| node.parent()) {
            node.holds_uncounted.store(true, Relaxed);
            if node.is_counted() {
                break;
            }
        }
    }

    /// Whether it has had at least so many calls, which have lasted less than this on average.
    #[inline]
    pub fn is_shorter_than(&self, time: Ticks, least_calls: u64) -> bool {
        self.calls.get() >= least_calls && self.time.get().0 < self.calls.get().saturating_mul(time.0)
    }

    /// A call that was in no thread's nesting.
    pub fn add_call(&self, time: Ticks, now: Ticks) {
        self.time.add(time);
        self.own_time.add(time);
        self.last_ended.set(now);
        self.calls.add(1);
    }

    pub fn add_work(&self, amount: f64) {
        self.work.set((f64::from_bits(self.work.get()) + amount).to_bits());
    }
}

#[derive(Default)]
pub struct Nodes {
    /// A node comes after its parent.
    pub all: List<Node>,
    roots: Children,
    innermost: AtomicPtr<Node>,
    /// The moment of the latest begin or end.
    pub last_edge: Sum<Ticks>,
}

impl Nodes {
    #[inline]
    pub fn set_innermost(&self, node: Option<&Node>) {
        self.innermost.store(node.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    pub fn find(&self, parent: Option<&Node>, name: &[u8]) -> Option<&Node> {
        let children = parent.map_or(&self.roots, |parent| &parent.children);
        // SAFETY: the nodes are those of `all`.
        let node = |node: *const Node| unsafe { &*node };
        let latest = children.latest.get().filter(|&latest| *node(latest).name == *name);
        let found = latest.or_else(|| children.by_name.borrow().get(name).copied());
        children.latest.set(found);
        found.map(node)
    }

    #[cold]
    pub fn add(&self, parent: Option<&Node>, name: &[u8], width: usize, now: Ticks) -> &Node {
        let node = self.all.push(Node {
            name: name.into(),
            parent: parent.map_or(std::ptr::null(), std::ptr::from_ref),
            children: Children::default(),
            id: RecordedId::default(),
            traced_id: mode::is_tracing().then(|| &*Box::leak(Box::default())),
            calls: Sum::default(),
            time: Sum::default(),
            counts: touched_sums(width),
            own_time: Sum::default(),
            own_counts: touched_sums(width),
            began: Sum::default(),
            counts_at_begin: touched_sums(width),
            first_began: now,
            last_ended: Sum::default(),
            work: Sum::default(),
            unit: OnceBox::new(),
            is_uncounted: AtomicBool::new(false),
            holds_uncounted: AtomicBool::new(false),
            recorded_calls: Cell::new(None),
        });
        let mut siblings = parent.map_or(&self.roots, |parent| &parent.children).by_name.borrow_mut();
        // With no memory for a larger table, measuring has just stopped.
        if siblings.try_reserve(1).is_ok() {
            siblings.insert(name.into(), node);
        }
        node
    }

    /// `None` if nothing has changed since the last checkpoint.
    pub fn totals(
        &self,
        node: &Node,
        id: u32,
        layout: &Layout,
        checkpoint: &Checkpoint,
    ) -> Option<RegionTotals> {
        let calls = node.calls.get();
        let open_since = Some(node.began.get()).filter(|&began| began != Ticks::ZERO);
        let closed_with = open_since.is_none().then_some(calls);
        if node.recorded_calls.replace(closed_with) == closed_with && closed_with.is_some() {
            return None;
        }
        let now = Ticks::now();
        let counts = |sums: &[Sum], is_unknown: &AtomicBool| match is_unknown.load(Relaxed) {
            true => Vec::new(),
            false => layout.counts(&sums.iter().map(Sum::get).collect::<Vec<_>>()),
        };
        let is_innermost = std::ptr::eq(self.innermost.load(Relaxed), node);
        let unshared = if is_innermost { now.since(self.last_edge.get()) } else { Ticks::ZERO };
        let last_seen = if open_since.is_some() { now } else { node.last_ended.get() };
        let work = f64::from_bits(node.work.get());
        Some(RegionTotals {
            kind: id,
            calls,
            time: checkpoint.time(node.time.get()),
            counts: counts(&node.counts, &node.is_uncounted),
            open: open_since.map(|began| checkpoint.time(now.since(began))),
            own_time: checkpoint.time(node.own_time.get() + unshared),
            own_counts: counts(&node.own_counts, &node.holds_uncounted),
            span: (checkpoint.since_origin(node.first_began).0, checkpoint.since_origin(last_seen).0),
            work: node.unit.get().map(|unit| (work, String::from_utf8_lossy(unit).into())),
        })
    }
}
