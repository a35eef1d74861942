//! Follows each wait back to the one that started its chain, and adds the waits up by that cause.

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::delays::{LaneKey, Wait, Waits};
use super::waits::WaitKind;
use crate::analysis::culprit::Weights;
use crate::model::StackId;
use crate::model::timeline::Timeline;

/// How far back each lane's waits are looked at.
const MOST: usize = 64;

/// A rank and a call site.
type Place = (u32, StackId);
/// A wait, by its lane and its index there.
type At = (u32, u32);

#[derive(Default)]
pub struct Sums {
    /// The number of waits and their time, by kind, place and the place of their cause.
    pub by_cause: IndexMap<(WaitKind, Place, Place), (u64, u64), FxBuildHasher>,
    /// What ran before each place, beyond what the ranks that waited for it ran.
    pub excess: FxHashMap<Place, Weights>,
    /// The time that main threads waited.
    pub of_main: FxHashMap<Place, u64>,
}

#[derive(Clone, Copy)]
struct Link {
    /// When the two lanes last met: in a call of the waiting lane, or as the other waited for it.
    since: u64,
    /// The earlier wait of the awaited lane that explains most of this one, or else itself.
    origin: At,
}

/// The latest first, each with its index and its time after `since`.
fn overlaps(earlier: &[Wait], since: u64) -> impl Iterator<Item = (u64, usize)> {
    let recent = earlier.iter().enumerate().rev().take(MOST);
    recent.map_while(move |(index, wait)| {
        (wait.until > since).then(|| (wait.until - wait.begin.max(since), index))
    })
}

/// A wait of an earlier window, whose chain has been followed.
#[derive(Clone, Copy)]
struct Settled {
    wait: Wait,
    cause: Cause,
}

/// The call that the start of a chain waited for.
#[derive(Clone, Copy)]
struct Cause {
    lane: LaneKey,
    site: StackId,
}

/// Is given the windows of a trace in their order, and keeps each lane's last waits for the next.
#[derive(Default)]
pub struct Chains {
    /// The lanes of the last window.
    keys: Vec<LaneKey>,
    settled: Vec<Vec<Settled>>,
}

/// One window's waits by lane, each lane's after its settled ones.
struct Window<'a> {
    timeline: &'a Timeline,
    settled: &'a [Vec<Settled>],
    waits: Vec<Vec<Wait>>,
    links: Vec<Vec<Link>>,
}

/// How many of a lane's waits have ended by then. It is at least `earlier`, the count for an earlier moment.
fn ended_by(waits: &[Wait], moment: u64, earlier: usize) -> usize {
    const CLOSE: usize = 8;
    let has_ended = |wait: &Wait| wait.end <= moment;
    match waits[earlier..].iter().take(CLOSE).position(|wait| !has_ended(wait)) {
        Some(more) => earlier + more,
        None => earlier + waits[earlier..].partition_point(has_ended),
    }
}

/// Calls are put in order by their times, as their numbers change with each window.
/// `ended` has, by lane, how many of its waits had ended for this lane's wait before.
fn link(waits: &[Vec<Wait>], lane: usize, index: usize, ended: &mut FxHashMap<u32, usize>) -> Link {
    let own = &waits[lane];
    let wait = &own[index];
    let [lane, partner] = wait.lanes;
    let theirs = &waits[partner as usize];
    let ended = ended.entry(partner).or_default();
    *ended = ended_by(theirs, wait.until, *ended);
    let theirs = &theirs[..*ended];
    let mut since_met = theirs.iter().rev().take(MOST).take_while(|other| other.end > wait.met);
    let for_this = since_met.find(|other| other.lanes[1] == lane && other.until < wait.begin);
    let since = for_this.map_or(wait.met, |other| other.until.max(wait.met));

    let total: u64 = overlaps(theirs, since).map(|(time, _)| time).sum();
    let needed = wait.time() / 2;
    let is_passed_on =
        total > needed && total > needed + overlaps(&own[..index], since).map(|one| one.0).sum::<u64>();
    let longest = if is_passed_on { overlaps(theirs, since).max() } else { None };
    Link { since, origin: longest.map_or((lane, index as u32), |(_, theirs)| (partner, theirs as u32)) }
}

/// Each link's origin becomes the start of its chain.
fn follow(links: &mut [Vec<Link>]) {
    // Each round halves the chains.
    for _ in 0..u32::BITS {
        let mut has_changed = false;
        for lane in 0..links.len() {
            for index in 0..links[lane].len() {
                let (other, at) = links[lane][index].origin;
                let further = links[other as usize][at as usize].origin;
                has_changed |= std::mem::replace(&mut links[lane][index].origin, further) != further;
            }
        }
        if !has_changed {
            return;
        }
    }
}

impl Window<'_> {
    /// That of a wait's chain.
    fn cause(&self, lane: usize, index: usize) -> Cause {
        let (lane, index) = self.links[lane][index].origin;
        match self.settled[lane as usize].get(index as usize) {
            Some(settled) => settled.cause,
            None => self.awaited(&self.waits[lane as usize][index as usize]),
        }
    }

    fn awaited(&self, wait: &Wait) -> Cause {
        Cause { lane: self.timeline.lanes[wait.lanes[1] as usize].key(), site: wait.sites[1] }
    }

    fn sums_of_lane(&self, number: usize) -> Sums {
        let lane = &self.timeline.lanes[number];
        let mut sums = Sums::default();
        for (index, wait) in self.waits[number].iter().enumerate().skip(self.settled[number].len()) {
            let link = self.links[number][index];
            let partner = &self.timeline.lanes[wait.lanes[1] as usize];
            let cause = self.cause(number, index);
            // A chain that comes round to the rank that waits tells it nothing.
            let is_own = link.origin == (number as u32, index as u32) || cause.lane == lane.key();
            let cause = if is_own { self.awaited(wait) } else { cause };
            let cause = (cause.lane.0, cause.site);
            let has_samples =
                [lane, partner].iter().any(|one| !one.samples.is_empty() || !one.blocked.is_empty());
            if is_own && has_samples {
                let excess = sums.excess.entry(cause).or_default();
                excess.add_stretch(partner, link.since, wait.until, 1.0);
                excess.add_stretch(lane, link.since, wait.begin, -1.0);
            }
            let (count, time) =
                sums.by_cause.entry((wait.kind, (lane.rank, wait.sites[0]), cause)).or_default();
            *count += 1;
            *time = time.saturating_add(wait.time());
        }
        sums
    }

    fn last_waits(&self, lane: usize) -> Vec<Settled> {
        let waits = self.waits[lane].iter().enumerate();
        let last = waits.skip(self.waits[lane].len().saturating_sub(2 * MOST));
        last.map(|(index, &wait)| Settled { wait, cause: self.cause(lane, index) }).collect()
    }
}

impl Chains {
    /// A thread that has started since the last window moves the lanes after it.
    fn renumber(&mut self, keys: Vec<LaneKey>) {
        let numbers: FxHashMap<LaneKey, u32> = keys.iter().copied().zip(0..).collect();
        let mut renumbered = vec![Vec::new(); keys.len()];
        for mut settled in self.settled.drain(..).flatten() {
            settled.wait.lanes = settled.wait.lanes.map(|lane| numbers[&self.keys[lane as usize]]);
            renumbered[settled.wait.lanes[0] as usize].push(settled);
        }
        *self = Chains { keys, settled: renumbered };
    }

    pub fn add(&mut self, timeline: &Timeline, fresh: &Waits, sums: &mut Sums) {
        self.renumber(timeline.lanes.iter().map(|lane| lane.key()).collect());
        let lanes = || (0..timeline.lanes.len()).into_par_iter();
        let settled = &self.settled;
        let waits_of = |lane: usize| {
            settled[lane].iter().map(|settled| settled.wait).chain(fresh.0[lane].iter().copied()).collect()
        };
        let waits: Vec<Vec<Wait>> = lanes().map(waits_of).collect();
        let links_of = |lane: usize| {
            let ends =
                (0..settled[lane].len()).map(|index| Link { since: 0, origin: (lane as u32, index as u32) });
            let mut ended = FxHashMap::default();
            ends.chain(
                (settled[lane].len()..waits[lane].len()).map(|index| link(&waits, lane, index, &mut ended)),
            )
            .collect_vec()
        };
        let mut links: Vec<Vec<Link>> = lanes().map(links_of).collect();
        follow(&mut links);
        let window = Window { timeline, settled, waits, links };
        let by_lane: Vec<Sums> = lanes().map(|lane| window.sums_of_lane(lane)).collect();
        for (lane, of_lane) in timeline.lanes.iter().zip(by_lane) {
            sums.add(of_lane, lane.is_main);
        }
        self.settled = lanes().map(|lane| window.last_waits(lane)).collect();
    }
}

impl Sums {
    fn add(&mut self, of_lane: Sums, is_main: bool) {
        for (key @ (_, place, _), (count, time)) in of_lane.by_cause {
            let sum = self.by_cause.entry(key).or_default();
            *sum = (sum.0 + count, sum.1.saturating_add(time));
            if is_main {
                let sum = self.of_main.entry(place).or_default();
                *sum = sum.saturating_add(time);
            }
        }
        for (place, excess) in of_lane.excess {
            self.excess.entry(place).or_default().add_all(&excess, 1.0);
        }
    }
}
