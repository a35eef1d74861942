//! Recognises a grid of nearest neighbours, however its ranks are numbered.
//!
//! Two edges from one vertex lie in different dimensions exactly if they span a square. That gives
//! the axes through one corner. Distance in a grid is the sum over dimensions, so the nearest vertex
//! of an axis gives each rank's coordinate there. The result is then checked edge by edge.

use std::collections::VecDeque;

use itertools::Itertools;

use super::graph::Graph;

const MAX_DEGREE: usize = 24;
/// Edges lighter than these shares of the heaviest are ignored, in turn: corners, and set-up.
const NOISE: [f64; 5] = [0.0, 0.001, 0.02, 0.1, 0.4];
/// The grid must carry this share of all bytes.
const CARRIED: f64 = 0.75;

pub struct Axis {
    pub size: u32,
    pub periodic: bool,
    /// The mean of its edges' weights.
    pub weight: f64,
    /// By rank.
    pub coordinates: Vec<u32>,
}

/// A periodic axis of 4 is two axes of 2, and is found as such.
pub fn stencil(graph: &Graph) -> Option<Vec<Axis>> {
    let heaviest = graph.weights().fold(0.0, f64::max);
    let total = graph.weights().sum::<f64>();
    let kept = |least: f64| graph.weights().filter(move |&weight| weight >= least);
    let limits = NOISE
        .into_iter()
        .map(|share| share * heaviest)
        .take_while(|&least| kept(least).sum::<f64>() >= CARRIED * total);
    limits
        .unique_by(|&least| kept(least).count())
        .find_map(|least| exactly(&graph.without_edges_below(least)))
}

/// Joins pairs of axes of 2 into periodic axes of 4, until at most `most` axes are left.
pub fn join_pairs(mut axes: Vec<Axis>, most: usize) -> Vec<Axis> {
    while axes.len() > most
        && let Some((a, b)) = axes.iter().positions(|axis| axis.size == 2).next_tuple()
    {
        let b = axes.remove(b);
        let a = &mut axes[a];
        for (a, b) in a.coordinates.iter_mut().zip(b.coordinates) {
            *a = 2 * b + (*a ^ b);
        }
        a.size = 4;
        a.periodic = true;
        a.weight = a.weight.midpoint(b.weight);
    }
    axes
}

fn exactly(graph: &Graph) -> Option<Vec<Axis>> {
    let degree = |&vertex: &u32| graph.edges(vertex).len();
    if !graph.vertices().all(|vertex| (1..=MAX_DEGREE).contains(&degree(&vertex))) {
        return None;
    }
    let corner = graph.vertices().min_by_key(degree)?;
    let joined = |a: u32, b: u32| graph.neighbours(a).contains(&b);
    let straight = |before: u32, at: u32, after: u32| {
        before != after
            && (joined(before, after)
                || !graph.neighbours(before).any(|other| other != at && joined(other, after)))
    };
    let mut axes = Vec::<Axis>::new();
    let mut used = Vec::new();
    for first in graph.neighbours(corner) {
        if used.contains(&first) {
            continue;
        }
        let mut line = vec![corner, first];
        while let [.., before, at] = line[..]
            && at != corner
            && let Some(next) = graph.neighbours(at).find(|&next| straight(before, at, next))
        {
            line.push(next);
            if line.len() > graph.size() + 1 {
                return None;
            }
        }
        let periodic = line.pop_if(|last| *last == corner).is_some();
        used.extend(line.last());
        axes.push(Axis {
            size: line.len() as u32,
            periodic,
            weight: 0.0,
            coordinates: nearest(graph, &line)?,
        });
    }
    check(graph, &mut axes).map(|()| axes)
}

/// For each vertex, the place in `line` of the one nearest to it.
fn nearest(graph: &Graph, line: &[u32]) -> Option<Vec<u32>> {
    let mut places = vec![None; graph.size()];
    for (place, &vertex) in (0..).zip(line) {
        places[vertex as usize] = Some(place);
    }
    let mut queue: VecDeque<u32> = line.iter().copied().collect();
    while let Some(vertex) = queue.pop_front() {
        for next in graph.neighbours(vertex) {
            if places[next as usize].is_none() {
                places[next as usize] = places[vertex as usize];
                queue.push_back(next);
            }
        }
    }
    places.into_iter().collect()
}

/// Also fills in the weights.
fn check(graph: &Graph, axes: &mut [Axis]) -> Option<()> {
    if axes.iter().try_fold(1usize, |product, axis| product.checked_mul(axis.size as usize))? != graph.size()
    {
        return None;
    }
    let mut taken = vec![false; graph.size()];
    let mut found = vec![0; axes.len()];
    for vertex in graph.vertices() {
        let cell = axes.iter().fold(0, |cell, axis| cell * axis.size + axis.coordinates[vertex as usize]);
        if std::mem::replace(&mut taken[cell as usize], true) {
            return None;
        }
        for &(other, weight) in graph.edges(vertex) {
            let apart =
                |axis: &Axis| axis.coordinates[vertex as usize].abs_diff(axis.coordinates[other as usize]);
            let at = axes.iter().positions(|axis| apart(axis) > 0).exactly_one().ok()?;
            if !(apart(&axes[at]) == 1 || axes[at].periodic && apart(&axes[at]) == axes[at].size - 1) {
                return None;
            }
            axes[at].weight += weight;
            found[at] += 1;
        }
    }
    axes.iter_mut().zip(found).try_for_each(|(axis, found)| {
        axis.weight /= found as f64;
        (found == 2 * graph.size() / axis.size as usize * (axis.size - u32::from(!axis.periodic)) as usize)
            .then_some(())
    })
}
