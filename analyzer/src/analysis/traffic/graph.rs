//! An undirected graph with weights, stored row by row.

use crate::model::Job;

#[derive(Clone)]
pub struct Graph {
    starts: Vec<usize>,
    /// A neighbour, and the weight of the edge to it.
    edges: Vec<(u32, f64)>,
}

impl Default for Graph {
    fn default() -> Graph {
        Graph { starts: vec![0], edges: Vec::new() }
    }
}

impl Graph {
    /// Ranks, with the bytes between them in both directions. Each row is sorted.
    pub fn of(job: &Job) -> Graph {
        let mut rows = vec![Vec::new(); job.ranks.len()];
        for rank in &job.ranks {
            for sent in rank.sent().filter(|sent| sent.bytes > 0 && sent.destination != rank.number) {
                if let Some(row) = rows.get_mut(sent.destination as usize) {
                    row.push((rank.number, sent.bytes as f64));
                    rows[rank.number as usize].push((sent.destination, sent.bytes as f64));
                }
            }
        }
        let mut graph = Graph::default();
        for mut row in rows {
            row.sort_by_key(|edge| edge.0);
            graph.push(
                row.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|edge| edge.1).sum())),
            );
        }
        graph
    }

    /// Adds a vertex.
    pub fn push(&mut self, edges: impl Iterator<Item = (u32, f64)>) {
        self.edges.extend(edges);
        self.starts.push(self.edges.len());
    }

    pub fn size(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn vertices(&self) -> std::ops::Range<u32> {
        0..self.size() as u32
    }

    #[inline]
    pub fn edges(&self, vertex: u32) -> &[(u32, f64)] {
        &self.edges[self.starts[vertex as usize]..self.starts[vertex as usize + 1]]
    }

    pub fn neighbours(&self, vertex: u32) -> impl Iterator<Item = u32> + Clone {
        self.edges(vertex).iter().map(|edge| edge.0)
    }

    /// Each edge's weight, twice.
    pub fn weights(&self) -> impl ExactSizeIterator<Item = f64> {
        self.edges.iter().map(|edge| edge.1)
    }

    pub fn without_edges_below(&self, least: f64) -> Graph {
        let mut graph = Graph::default();
        for vertex in self.vertices() {
            graph.push(self.edges(vertex).iter().copied().filter(|edge| edge.1 >= least));
        }
        graph
    }
}
