//! DBSCAN on a grid, in time that follows the number of points.
//!
//! Coordinates are logarithms, so a cell is the same ratio wide whatever the data. Scaling to the
//! data's own range would stretch the noise of a single phase into many.

use itertools::{Itertools, iproduct};
use rustc_hash::FxHashMap;

type Cell = (i32, i32);

fn around((x, y): Cell) -> impl Iterator<Item = Cell> {
    iproduct!(x - 1..=x + 1, y - 1..=y + 1)
}

/// Each point's cluster. A dense cell has at least `least` points, and a hundredth as many as the
/// densest, so that the tails of large clusters do not join them. Any other point goes to the nearest.
pub fn clusters(points: &[(f64, f64)], width: f64, least: usize) -> Vec<u32> {
    let cell = |&(x, y): &(f64, f64)| ((x / width).floor() as i32, (y / width).floor() as i32);
    let mut counts: FxHashMap<Cell, usize> = FxHashMap::default();
    for point in points.iter() {
        *counts.entry(cell(point)).or_default() += 1;
    }
    let least = least.max(counts.values().max().map_or(0, |most| most / 100));
    let dense =
        counts.iter().filter(|&(_, &count)| count >= least).map(|(&cell, _)| cell).sorted().collect_vec();
    let mut labels: FxHashMap<Cell, u32> = FxHashMap::default();
    for (label, &start) in (0..).zip(&dense) {
        let mut pending = vec![start];
        while let Some(cell) = pending.pop() {
            if dense.binary_search(&cell).is_ok() && !labels.contains_key(&cell) {
                labels.insert(cell, label);
                pending.extend(around(cell));
            }
        }
    }
    for &(x, y) in counts.keys() {
        if !labels.contains_key(&(x, y)) {
            let nearest = dense.iter().min_by_key(|other| (other.0 - x).pow(2) + (other.1 - y).pow(2));
            labels.insert((x, y), nearest.map_or(0, |nearest| labels[nearest]));
        }
    }
    points.iter().map(|point| labels[&cell(point)]).collect()
}
