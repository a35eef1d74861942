//! How a quantity varies over ranks.

use crate::model::Rank;

#[derive(Clone, Copy, Default)]
pub struct Spread<'a> {
    pub sum: u64,
    pub min: u64,
    pub max: u64,
    /// The first rank with the greatest value.
    pub highest: Option<&'a Rank>,
    pub ranks: u64,
}

impl<'a> Spread<'a> {
    /// `None` if no rank has a value.
    pub fn over(ranks: &[&'a Rank], value: impl Fn(&'a Rank) -> Option<u64>) -> Option<Spread<'a>> {
        let mut spread = Spread::default();
        for (rank, value) in ranks.iter().filter_map(|&rank| Some((rank, value(rank)?))) {
            spread.add(rank, value);
        }
        (spread.ranks > 0).then_some(spread)
    }

    /// Once for each rank, or for each of its threads.
    pub fn add(&mut self, rank: &'a Rank, value: u64) {
        self.min = if self.ranks == 0 { value } else { self.min.min(value) };
        if self.ranks == 0 || value > self.max {
            self.max = value;
            self.highest = Some(rank);
        }
        self.sum += value;
        self.ranks += 1;
    }

    /// Counts as 0 those of `ranks` ranks that were not added.
    pub fn among(mut self, ranks: usize) -> Spread<'a> {
        if self.ranks < ranks as u64 {
            self.min = 0;
            self.ranks = ranks as u64;
        }
        self
    }

    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.ranks.max(1) as f64
    }
}

/// `None` where there is nothing to divide by.
pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
