//! A region in its place in one thread's tree, with sums that the recorder reads as they grow.

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use rankscope_format::records::RegionTotals;
use rustc_hash::FxHashMap;

use super::meter::touched_sums;
use crate::clock::{self, Scale};
use crate::tally::{Published, Sum};
use crate::thread::Thread;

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
    /// One more than the id that the recorder gave it, or 0.
    pub id: AtomicU32,
    calls: Sum,
    ticks: Sum,
    counts: Box<[Sum]>,
    pub(super) own_ticks: Sum,
    pub(super) own_counts: Box<[Sum]>,
    /// The tick at which the open call began, or 0, and the meter's totals then.
    began: Sum,
    counts_at_begin: Box<[Sum]>,
    first_began: u64,
    last_ended: Sum,
    /// The bits of an `f64`.
    work: Sum,
    pub(super) unit: OnceLock<Box<[u8]>>,
    /// One more than `calls` was when the recorder last saw it closed.
    recorded: Sum,
}

impl Node {
    pub fn parent(&self) -> Option<&Node> {
        // SAFETY: a thread's nodes are freed together.
        unsafe { self.parent.as_ref() }
    }

    #[inline]
    pub(super) fn begin(&self, now: u64, totals: &[u64]) {
        self.counts_at_begin.iter().zip(totals).for_each(|(start, &total)| start.set(total));
        self.began.set(now);
    }

    #[inline]
    pub(super) fn end(&self, now: u64, totals: &[u64]) {
        let began = self.began.get();
        self.began.set(0);
        for ((sum, start), total) in self.counts.iter().zip(&self.counts_at_begin).zip(totals) {
            sum.add(total - start.get());
        }
        self.ticks.add(now.saturating_sub(began));
        self.last_ended.set(now);
        self.calls.add(1);
    }

    pub(super) fn add_work(&self, amount: f64) {
        self.work.set((f64::from_bits(self.work.get()) + amount).to_bits());
    }

    /// `None` if nothing has changed since the last time. Only the recorder calls this.
    pub fn totals(&self, kind: u32, thread: &Thread, scale: Scale) -> Option<RegionTotals> {
        let (calls, began) = (self.calls.get(), self.began.get());
        if began == 0 && self.recorded.get() == calls + 1 {
            return None;
        }
        self.recorded.set(if began == 0 { calls + 1 } else { 0 });
        let (process, now) = (thread.process, clock::ticks());
        let counts = |sums: &[Sum]| process.layout.counts(&sums.iter().map(Sum::get).collect::<Vec<_>>());
        let moment = |tick: u64| scale.nanoseconds(tick.saturating_sub(process.origin.ticks));
        let is_innermost = std::ptr::eq(thread.regions.nodes.innermost.load(Relaxed), self);
        let unshared = if is_innermost { now.saturating_sub(thread.regions.last_edge.get()) } else { 0 };
        Some(RegionTotals {
            kind,
            calls,
            time: scale.nanoseconds(self.ticks.get()),
            counts: counts(&self.counts),
            open: (began != 0).then(|| scale.nanoseconds(now.saturating_sub(began))),
            own_time: scale.nanoseconds(self.own_ticks.get() + unshared),
            own_counts: counts(&self.own_counts),
            span: (moment(self.first_began), moment(if began == 0 { self.last_ended.get() } else { now })),
            work: self
                .unit
                .get()
                .map(|unit| (f64::from_bits(self.work.get()), String::from_utf8_lossy(unit).into())),
        })
    }
}

#[derive(Default)]
pub struct Nodes {
    all: Published<Node>,
    roots: Children,
    innermost: AtomicPtr<Node>,
}

impl Nodes {
    /// Each after its parent.
    pub fn oldest_first(&self) -> impl Iterator<Item = &Node> {
        self.all.iter().collect::<Vec<_>>().into_iter().rev()
    }

    #[inline]
    pub(super) fn set_innermost(&self, node: Option<&Node>) {
        self.innermost.store(node.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    pub(super) fn find(&self, parent: Option<&Node>, name: &[u8]) -> Option<&Node> {
        let children = parent.map_or(&self.roots, |parent| &parent.children);
        // SAFETY: the nodes are those of `all`.
        let node = |node: *const Node| unsafe { &*node };
        let latest = children.latest.get().filter(|&latest| *node(latest).name == *name);
        let found = latest.or_else(|| children.by_name.borrow().get(name).copied());
        children.latest.set(found);
        found.map(node)
    }

    #[cold]
    pub(super) fn add(&self, parent: Option<&Node>, name: &[u8], width: usize, now: u64) -> &Node {
        let node = self.all.push(Node {
            name: name.into(),
            parent: parent.map_or(std::ptr::null(), std::ptr::from_ref),
            children: Children::default(),
            id: AtomicU32::new(0),
            calls: Sum::default(),
            ticks: Sum::default(),
            counts: touched_sums(width),
            own_ticks: Sum::default(),
            own_counts: touched_sums(width),
            began: Sum::default(),
            counts_at_begin: touched_sums(width),
            first_began: now,
            last_ended: Sum::default(),
            work: Sum::default(),
            unit: OnceLock::new(),
            recorded: Sum::default(),
        });
        parent.map_or(&self.roots, |parent| &parent.children).by_name.borrow_mut().insert(name.into(), node);
        node
    }
}
