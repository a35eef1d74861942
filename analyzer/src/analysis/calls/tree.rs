//! Call trees, from the callers down or from the callees up.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Paths;
use super::shares::sampled_ranks;
use crate::analysis::Scope;
use crate::analysis::spread::{PerRank, Spread};
use crate::model::FunctionId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    TopDown,
    /// The roots are the functions that samples landed in, and a node's children are its callers.
    BottomUp,
}

pub struct Node<'a> {
    pub function: FunctionId,
    pub parent: Option<usize>,
    /// By falling total.
    pub children: Vec<usize>,
    pub total: Spread<'a>,
    /// The time in the function itself on this path. Going up, only roots have any.
    pub own: u64,
}

pub struct Tree<'a> {
    pub nodes: Vec<Node<'a>>,
    pub roots: Vec<usize>,
    pub sampled: u64,
}

pub fn tree<'a>(scope: &Scope<'a>, direction: Direction) -> Tree<'a> {
    let paths = Paths::of(scope);
    let ranks = sampled_ranks(scope);
    let mut nodes: Vec<Node> = Vec::new();
    let mut index = FxHashMap::default();
    let mut descend = |parent: Option<usize>, function: FunctionId| {
        Some(*index.entry((parent.map(|parent| parent as u32), function)).or_insert_with(|| {
            nodes.push(Node { function, parent, children: Vec::new(), total: Spread::default(), own: 0 });
            nodes.len() - 1
        }))
    };
    let ends: Vec<Option<usize>> = (paths.paths.iter().map(|path| path.iter().map(|frame| frame.function)))
        .map(|path| match direction {
            Direction::TopDown => path.fold(None, &mut descend),
            Direction::BottomUp => path.rev().fold(None, &mut descend),
        })
        .collect();

    let mut totals = PerRank::new(nodes.len());
    for &rank in &ranks {
        for (path, sample) in paths.samples(scope, rank) {
            let chain = || std::iter::successors(ends[path], |&node| nodes[node].parent);
            for node in chain() {
                totals.add(node, sample.weight);
            }
            let innermost = if direction == Direction::TopDown { ends[path] } else { chain().last() };
            if let Some(node) = innermost {
                nodes[node].own += sample.weight;
            }
        }
        totals.end_rank(rank);
    }

    let mut roots = Vec::new();
    for node in 0..nodes.len() {
        nodes[node].total = totals.spreads[node].among(ranks.len());
        match nodes[node].parent {
            Some(parent) => nodes[parent].children.push(node),
            None => roots.push(node),
        }
    }
    let sort = |siblings: &mut [usize], nodes: &[Node]| {
        siblings
            .sort_by_key(|&node| (Reverse(nodes[node].total.sum), scope.code().name(nodes[node].function)));
    };
    sort(&mut roots, &nodes);
    for node in 0..nodes.len() {
        let mut children = std::mem::take(&mut nodes[node].children);
        sort(&mut children, &nodes);
        nodes[node].children = children;
    }
    let sampled = roots.iter().map(|&root| nodes[root].total.sum).sum();
    Tree { nodes, roots, sampled }
}

/// A node's place in a flame graph.
pub struct Flame {
    pub node: usize,
    pub depth: usize,
    /// The weight to its left.
    pub start: u64,
}

impl Tree<'_> {
    /// The nodes from `root` down, or all of them, that weigh at least `least`.
    pub fn boxes(&self, root: Option<usize>, least: u64) -> Vec<Flame> {
        let row = |nodes: &[usize], depth, mut start| {
            let wide = nodes.iter().take_while(|&&node| self.nodes[node].total.sum >= least.max(1));
            let flame = |&node: &usize| {
                let flame = Flame { node, depth, start };
                start += self.nodes[node].total.sum;
                flame
            };
            wide.map(flame).collect::<Vec<_>>()
        };
        let mut boxes = row(root.as_ref().map_or(&self.roots, std::slice::from_ref), 0, 0);
        let mut done = 0;
        while let Some(&Flame { node, depth, start }) = boxes.get(done) {
            boxes.extend(row(&self.nodes[node].children, depth + 1, start));
            done += 1;
        }
        boxes
    }

    /// Nodes in reading order, with their depths. `open` says whether to go below a node.
    pub fn walk(&self, mut open: impl FnMut(usize) -> bool) -> impl Iterator<Item = (usize, usize)> {
        let mut pending: Vec<(usize, usize)> = self.roots.iter().rev().map(|&root| (root, 0)).collect();
        std::iter::from_fn(move || {
            let (node, depth) = pending.pop()?;
            if open(node) {
                pending.extend(self.nodes[node].children.iter().rev().map(|&child| (child, depth + 1)));
            }
            Some((node, depth))
        })
    }
}
