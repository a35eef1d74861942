//! A job's MPI calls, added up in the few classes that the rules tell apart.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::analysis::waiting::calls::{Baselines, Role, Split};
use crate::model::{CallTally, Rank};

/// Calls of at most this many bytes take their time whatever their size.
pub const TINY: u64 = 256;
/// A collective of more bytes than this has mostly been combined from several already.
pub const FEW_NUMBERS: u64 = 64;

/// That of a tally's mean call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Hash)]
pub enum Size {
    Empty,
    FewNumbers,
    Tiny,
    Large,
}

impl Size {
    fn of(tally: &CallTally) -> Size {
        match tally.sent.max(tally.received) {
            0 => Size::Empty,
            bytes if bytes <= FEW_NUMBERS.saturating_mul(tally.calls) => Size::FewNumbers,
            bytes if bytes <= TINY.saturating_mul(tally.calls) => Size::Tiny,
            _ => Size::Large,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class {
    pub role: Role,
    /// Whether or not it blocks.
    pub is_collective: bool,
    pub sends: bool,
    pub size: Size,
}

/// One tally that stands for its class.
#[derive(Clone, Copy)]
pub struct Example<'a> {
    pub rank: &'a Rank,
    pub split: Split,
}

#[derive(Clone, Copy, Default)]
pub struct Calls<'a> {
    pub count: u64,
    pub bytes: u64,
    pub transfer: u64,
    pub waited: u64,
    /// The tally whose calls cost most themselves.
    pub longest: Option<Example<'a>>,
    pub longest_wait: Option<Example<'a>>,
}

fn cost(split: &Split) -> u64 {
    if split.role == Role::Poll { split.waited } else { split.transfer() }
}

/// Of equal ones, that of the lower rank stays.
fn keep_greater<'a>(kept: &mut Option<Example<'a>>, other: &Example<'a>, figure: impl Fn(&Split) -> u64) {
    let key = |example: &Example| (figure(&example.split), Reverse(example.rank.number));
    if kept.as_ref().is_none_or(|kept| key(other) > key(kept)) {
        *kept = Some(*other);
    }
}

impl<'a> Calls<'a> {
    fn add(&mut self, example: &Example<'a>) {
        self.count += example.split.tally.calls;
        self.bytes += example.split.tally.sent;
        self.transfer += example.split.transfer();
        self.waited += example.split.waited;
        self.consider(example);
    }

    fn consider(&mut self, example: &Example<'a>) {
        keep_greater(&mut self.longest, example, cost);
        keep_greater(&mut self.longest_wait, example, |split| split.waited);
    }
}

pub struct Classes<'a> {
    sums: FxHashMap<Class, Calls<'a>>,
    ranks: u64,
}

impl<'a> Classes<'a> {
    /// There is at least one rank.
    pub fn of(baselines: &Baselines, ranks: impl Iterator<Item = &'a Rank>) -> Classes<'a> {
        let mut classes = Classes { sums: FxHashMap::default(), ranks: 0 };
        for rank in ranks {
            classes.ranks += 1;
            for split in baselines.split(rank) {
                let class = Class {
                    role: split.role,
                    is_collective: baselines.is_collective(&split.tally),
                    sends: split.tally.sent > 0,
                    size: Size::of(&split.tally),
                };
                classes.sums.entry(class).or_default().add(&Example { rank, split });
            }
        }
        classes
    }

    /// The mean rank's calls of some classes.
    pub fn mean(&self, is_chosen: impl Fn(Class) -> bool) -> Calls<'a> {
        let chosen = || self.sums.iter().filter(|&(&class, _)| is_chosen(class)).map(|(_, sum)| sum);
        let mean_of = |figure: fn(&Calls) -> u64| chosen().map(figure).sum::<u64>() / self.ranks;
        let mut mean = Calls {
            count: mean_of(|sum| sum.count),
            bytes: mean_of(|sum| sum.bytes),
            transfer: mean_of(|sum| sum.transfer),
            waited: mean_of(|sum| sum.waited),
            ..Calls::default()
        };
        for example in chosen().flat_map(|sum| [sum.longest, sum.longest_wait]).flatten() {
            mean.consider(&example);
        }
        mean
    }
}
