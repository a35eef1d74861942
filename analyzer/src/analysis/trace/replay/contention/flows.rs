//! Bytes on their way over links, which they share max-min fairly.
//!
//! The link that leaves least for each of its flows sets their rates. What they leave of their other links goes to the
//! rest, and so on. Rates change only when a flow starts or ends, and only among the flows that are joined to it by links.
//!
//! Flows of one connection go one after another. If they shared, the later would hold up the earlier, which no MPI lets it.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, VecDeque};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::analysis::trace::replay::FAR_FUTURE;

/// A sender and a receiver.
pub type Connection = [u32; 2];
/// Indices into the links.
pub type Route = Rc<[u32]>;

#[derive(Default)]
pub struct Link {
    /// Bytes a nanosecond.
    capacity: f64,
    flows: Vec<usize>,
    pub bytes: u64,
    /// The nanoseconds by which it has made flows later than they would be on a link of their own, summed over them.
    pub delay: f64,
    /// While rates are worked out: what is left of it, for so many flows.
    spare: f64,
    sharers: usize,
    /// The greatest rate among them.
    quickest: f64,
    is_seen: bool,
}

struct Flow<T> {
    tag: T,
    connection: Connection,
    route: Route,
    /// The bytes left at the moment `updated`.
    left: f64,
    updated: u64,
    rate: f64,
    end: u64,
    lacks_rate: bool,
}

pub struct Flows<T> {
    pub links: Vec<Link>,
    /// The rate of a flow that nothing holds up.
    full_rate: f64,
    flows: Vec<Flow<T>>,
    free: Vec<usize>,
    /// Each connection that has a flow under way, with those that wait behind it.
    queues: FxHashMap<Connection, VecDeque<usize>>,
    starts: BinaryHeap<Reverse<(u64, usize)>>,
    /// An entry whose flow has another end by now is stale.
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    now: u64,
}

/// Rates that differ by less than this share are equal.
const ROUNDING: f64 = 1e-9;
const NEVER: u64 = u64::MAX;

impl<T: Copy> Flows<T> {
    pub fn new(full_rate: f64) -> Flows<T> {
        Flows {
            links: Vec::new(),
            full_rate,
            flows: Vec::new(),
            free: Vec::new(),
            queues: FxHashMap::default(),
            starts: BinaryHeap::new(),
            ends: BinaryHeap::new(),
            now: 0,
        }
    }

    /// `width` is its capacity in full rates.
    pub fn add_link(&mut self, width: f64) {
        self.links.push(Link { capacity: width * self.full_rate, ..Link::default() });
    }

    /// One with no route ends as it starts.
    pub fn start(&mut self, tag: T, at: u64, connection: Connection, route: Route, bytes: u64) {
        let at = at.clamp(self.now, FAR_FUTURE);
        let flow = Flow {
            tag,
            connection,
            route,
            left: bytes as f64,
            updated: at,
            rate: 0.0,
            end: NEVER,
            lacks_rate: false,
        };
        let index = self.free.pop().unwrap_or(self.flows.len());
        match self.flows.get_mut(index) {
            Some(unused) => *unused = flow,
            None => self.flows.push(flow),
        }
        self.starts.push(Reverse((at, index)));
    }

    /// Goes to the next moment at which flows start or end. Returns that, with the tags of those that ended.
    pub fn step(&mut self) -> Option<(u64, Vec<T>)> {
        while self.ends.peek().is_some_and(|&Reverse((end, flow))| self.flows[flow].end != end) {
            self.ends.pop();
        }
        self.now = self.starts.peek().into_iter().chain(self.ends.peek()).map(|next| next.0.0).min()?;
        let mut changed = Vec::new();
        let mut ended = Vec::new();
        while let Some(flow) = pop_at(&mut self.ends, self.now) {
            if self.flows[flow].end == self.now {
                self.catch_up(flow);
                for &link in self.flows[flow].route.iter() {
                    self.links[link as usize].flows.retain(|&other| other != flow);
                    changed.push(link as usize);
                }
                let connection = self.flows[flow].connection;
                match self.queues.get_mut(&connection).and_then(VecDeque::pop_front) {
                    Some(next) => self.put_on_links(next, &mut changed),
                    None => drop(self.queues.remove(&connection)),
                }
                ended.push(self.retire(flow));
            }
        }
        while let Some(flow) = pop_at(&mut self.starts, self.now) {
            if self.flows[flow].route.is_empty() || self.flows[flow].left == 0.0 {
                ended.push(self.retire(flow));
                continue;
            }
            match self.queues.entry(self.flows[flow].connection) {
                Entry::Occupied(queue) => queue.into_mut().push_back(flow),
                Entry::Vacant(idle) => {
                    idle.insert(VecDeque::new());
                    self.put_on_links(flow, &mut changed);
                }
            }
        }
        let joined = self.joined_to(changed);
        self.share_out(&joined);
        Some((self.now, ended))
    }

    fn put_on_links(&mut self, index: usize, changed: &mut Vec<usize>) {
        let flow = &mut self.flows[index];
        flow.updated = self.now;
        for &link in flow.route.iter() {
            let own = &mut self.links[link as usize];
            own.flows.push(index);
            own.bytes = own.bytes.saturating_add(flow.left as u64);
            changed.push(link as usize);
        }
    }

    fn retire(&mut self, flow: usize) -> T {
        self.flows[flow].end = NEVER;
        self.free.push(flow);
        self.flows[flow].tag
    }

    fn catch_up(&mut self, index: usize) {
        let flow = &mut self.flows[index];
        let time = (self.now - std::mem::replace(&mut flow.updated, self.now)) as f64;
        flow.left -= time * flow.rate;
        let delay = time * (1.0 - flow.rate / self.full_rate);
        if delay > 0.0 {
            // Those that hold it up: they are full, and none of their flows is quicker.
            let holds_up = |link: &Link| {
                link.spare <= ROUNDING * link.capacity && link.quickest <= flow.rate * (1.0 + ROUNDING)
            };
            let count = flow.route.iter().filter(|&&link| holds_up(&self.links[link as usize])).count();
            for &link in flow.route.iter() {
                let link = &mut self.links[link as usize];
                if holds_up(link) {
                    link.delay += delay / count as f64;
                }
            }
        }
    }

    /// The links whose flows' rates may change with those on these. Each such flow then lacks its rate.
    fn joined_to(&mut self, mut pending: Vec<usize>) -> Vec<usize> {
        let mut joined = Vec::new();
        while let Some(link) = pending.pop() {
            if std::mem::replace(&mut self.links[link].is_seen, true) {
                continue;
            }
            joined.push(link);
            for place in 0..self.links[link].flows.len() {
                let flow = self.links[link].flows[place];
                if !std::mem::replace(&mut self.flows[flow].lacks_rate, true) {
                    self.catch_up(flow);
                    pending.extend(self.flows[flow].route.iter().map(|&link| link as usize));
                }
            }
        }
        joined
    }

    fn share_out(&mut self, joined: &[usize]) {
        // Numbers above 0 are in the order of their bits. A link's share only grows as other links' flows get theirs.
        let share = |link: &Link| (link.spare / link.sharers as f64).to_bits();
        let mut narrowest = BinaryHeap::new();
        for &index in joined {
            let link = &mut self.links[index];
            link.spare = link.capacity;
            link.sharers = link.flows.len();
            link.quickest = 0.0;
            link.is_seen = false;
            narrowest.extend((link.sharers > 0).then(|| Reverse((share(link), index))));
        }
        while let Some(Reverse((known, index))) = narrowest.pop() {
            let link = &self.links[index];
            if link.sharers == 0 {
                continue;
            }
            if share(link) > known {
                narrowest.push(Reverse((share(link), index)));
                continue;
            }
            for place in 0..link.flows.len() {
                self.give_rate(self.links[index].flows[place], f64::from_bits(known));
            }
        }
    }

    fn give_rate(&mut self, index: usize, rate: f64) {
        let flow = &mut self.flows[index];
        if !std::mem::take(&mut flow.lacks_rate) {
            return;
        }
        for &link in flow.route.iter() {
            let link = &mut self.links[link as usize];
            link.spare = (link.spare - rate).max(0.0);
            link.sharers -= 1;
            link.quickest = link.quickest.max(rate);
        }
        if std::mem::replace(&mut flow.rate, rate) != rate {
            flow.end = self.now.saturating_add((flow.left.max(0.0) / rate).round() as u64).min(FAR_FUTURE);
            self.ends.push(Reverse((flow.end, index)));
        }
    }
}

fn pop_at(queue: &mut BinaryHeap<Reverse<(u64, usize)>>, now: u64) -> Option<usize> {
    queue.peek().filter(|next| next.0.0 == now)?;
    queue.pop().map(|next| next.0.1)
}

#[test]
fn what_a_flow_leaves_of_a_link_goes_to_the_others() {
    let mut flows = Flows::new(1.0);
    flows.add_link(1.0);
    flows.add_link(0.25);
    // The first gets a quarter until 400, and the second three quarters until then and all after that.
    flows.start("narrow", 0, [0, 1], [0, 1].into(), 100);
    flows.start("wide", 0, [0, 2], [0].into(), 600);
    let ends: Vec<_> = std::iter::from_fn(|| flows.step()).filter(|(_, ended)| !ended.is_empty()).collect();
    assert_eq!(ends, [(400, vec!["narrow"]), (700, vec!["wide"])]);
    assert_eq!([flows.links[0].delay, flows.links[1].delay], [100.0, 300.0]);
}

#[test]
fn a_flow_waits_for_the_one_before_it_on_its_connection() {
    let mut flows = Flows::new(1.0);
    flows.add_link(1.0);
    for (tag, at) in [("first", 0), ("second", 50), ("third", 900)] {
        flows.start(tag, at, [0, 1], [0].into(), 100);
    }
    let ends: Vec<_> = std::iter::from_fn(|| flows.step()).filter(|(_, ended)| !ended.is_empty()).collect();
    assert_eq!(ends, [(100, vec!["first"]), (200, vec!["second"]), (1000, vec!["third"])]);
}
