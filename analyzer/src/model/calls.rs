//! A rank's MPI calls, added up.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::{Packed, StackId, TextId};

/// The calls of one routine from one site, on one communicator and in one size bin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CallTally {
    /// Its innermost frame is the routine.
    pub site: StackId,
    pub routine: TextId,
    /// Its place among those of the rank, counted from 1. It is 0 for calls that name none.
    pub communicator: u16,
    pub bin: u8,
    /// The bytes received chose the bin.
    pub by_received: bool,
    pub calls: u64,
    pub sent: u64,
    pub received: u64,
    pub time: u64,
    /// `None` where single calls were not timed.
    pub quickest: Option<Quickest>,
}

/// How long the quicker calls of a tally took. Four seconds stand for any longer time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Quickest {
    pub median: u32,
    pub least: u32,
    /// How far each eighth of the slower half is above the median, up to 65 µs.
    pub above: [u16; 4],
}

impl Quickest {
    /// `slower` are the middles of the four eighths above the median.
    pub fn new(least: u64, median: u64, slower: [u64; 4]) -> Quickest {
        let short = |time: u64| u32::try_from(time).unwrap_or(u32::MAX);
        let above = slower.map(|time| u16::try_from(time.saturating_sub(median)).unwrap_or(u16::MAX));
        Quickest { median: short(median), least: short(least), above }
    }
}

impl CallTally {
    pub fn empty(site: StackId, routine: TextId, bin: u8, by_received: bool) -> CallTally {
        CallTally {
            site,
            routine,
            communicator: 0,
            bin,
            by_received,
            calls: 0,
            sent: 0,
            received: 0,
            time: 0,
            quickest: None,
        }
    }
}

/// What tells a tally from the others of its rank.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    site: StackId,
    routine: TextId,
    communicator: u16,
    bin: u8,
    by_received: bool,
}

/// The rest of a tally.
#[derive(Serialize, Deserialize)]
struct Figures {
    kind: u32,
    calls: u64,
    sent: u64,
    received: u64,
    time: u64,
    times: Times,
}

#[derive(Serialize, Deserialize)]
enum Times {
    Untimed,
    /// As for a single call.
    Even(u32),
    Varied(Quickest),
}

/// One rank's tallies, in a fifth of the memory of a plain list.
#[derive(Default)]
pub struct Tallies {
    /// Other ranks share them.
    kinds: Arc<[Kind]>,
    packed: Packed<Figures>,
    time: u64,
}

fn even(time: u32) -> Quickest {
    Quickest { median: time, least: time, above: [0; 4] }
}

impl Tallies {
    /// Those of several ranks, which mostly have the same kinds.
    pub fn of_each<'a>(lists: impl Iterator<Item = &'a [CallTally]>) -> Vec<Tallies> {
        let mut kinds = IndexSet::<Kind, FxBuildHasher>::default();
        let mut figures = |tally: &CallTally| {
            let CallTally {
                site, routine, communicator, bin, by_received, calls, sent, received, time, ..
            } = *tally;
            let kind = kinds.insert_full(Kind { site, routine, communicator, bin, by_received }).0 as u32;
            let times = match tally.quickest {
                None => Times::Untimed,
                Some(quickest) if quickest == even(quickest.least) => Times::Even(quickest.least),
                Some(quickest) => Times::Varied(quickest),
            };
            Figures { kind, calls, sent, received, time, times }
        };
        let mut all = Vec::new();
        for list in lists {
            let time = list.iter().map(|tally| tally.time).fold(0, u64::saturating_add);
            all.push((list.iter().map(&mut figures).collect(), time));
        }
        let kinds: Arc<[Kind]> = kinds.into_iter().collect();
        all.into_iter().map(|(packed, time)| Tallies { kinds: kinds.clone(), packed, time }).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.packed.is_empty()
    }

    /// That of all the calls.
    pub fn time(&self) -> u64 {
        self.time
    }

    pub fn iter(&self) -> impl Iterator<Item = CallTally> {
        self.packed.iter().map(|Figures { kind, calls, sent, received, time, times }| {
            let Kind { site, routine, communicator, bin, by_received } = self.kinds[kind as usize];
            let quickest = match times {
                Times::Untimed => None,
                Times::Even(time) => Some(even(time)),
                Times::Varied(quickest) => Some(quickest),
            };
            CallTally { site, routine, communicator, bin, by_received, calls, sent, received, time, quickest }
        })
    }
}

impl FromIterator<CallTally> for Tallies {
    fn from_iter<I: IntoIterator<Item = CallTally>>(tallies: I) -> Tallies {
        let list = Vec::from_iter(tallies);
        Tallies::of_each([&list[..]].into_iter()).remove(0)
    }
}

#[test]
fn tallies_come_back_as_they_were_packed() {
    let mut random = fastrand::Rng::with_seed(1);
    let routine = super::Code::default().add_text("MPI_Send");
    let mut tally = || {
        let [calls, sent, received, time, least, median] =
            [(); 6].map(|()| random.u64(..) >> random.u32(..64));
        let quickest = [
            None,
            Some(even(least as u32)),
            Some(Quickest::new(least, median, [calls, sent, received, time])),
        ];
        CallTally {
            communicator: random.u16(..2),
            calls,
            sent,
            received,
            time,
            quickest: quickest[random.usize(..3)],
            ..CallTally::empty(StackId::at(random.usize(..9)), routine, random.u8(..3), random.bool())
        }
    };
    let lists = [300, 0, 1, 200].map(|length| (0..length).map(|_| tally()).collect::<Vec<_>>());
    for (tallies, list) in Tallies::of_each(lists.iter().map(Vec::as_slice)).iter().zip(&lists) {
        assert_eq!(&tallies.iter().collect::<Vec<_>>(), list);
        assert_eq!(tallies.is_empty(), list.is_empty());
    }
}
