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

/// Sums one rank's weights at a time, in a way that costs only what that rank touches.
pub(super) struct PerRank<'a> {
    pub spreads: Vec<Spread<'a>>,
    sums: Vec<u64>,
    touched: Vec<usize>,
}

impl<'a> PerRank<'a> {
    pub fn new(items: usize) -> PerRank<'a> {
        PerRank { spreads: vec![Spread::default(); items], sums: vec![0; items], touched: Vec::new() }
    }

    pub fn add(&mut self, item: usize, weight: u64) {
        if item >= self.sums.len() {
            self.sums.resize(item + 1, 0);
            self.spreads.resize(item + 1, Spread::default());
        }
        if self.sums[item] == 0 && weight > 0 {
            self.touched.push(item);
        }
        self.sums[item] += weight;
    }

    pub fn end_rank(&mut self, rank: &'a Rank) {
        for item in self.touched.drain(..) {
            self.spreads[item].add(rank, std::mem::take(&mut self.sums[item]));
        }
    }
}

/// `None` where there is nothing to divide by.
pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
