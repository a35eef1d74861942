//! Graphs of communication, with their ranks numbered at random.

use itertools::Itertools;

/// Each pair once, with the bytes that go each way.
pub type Edges = Vec<(u32, u32, u64)>;

pub fn stencil(sizes: &[u32], periodic: bool) -> Edges {
    let mut numbers = (0..sizes.iter().product()).collect_vec();
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    let mut edges = Vec::new();
    let mut stride = 1;
    for &size in sizes {
        for cell in (0..numbers.len() as u32).filter(|cell| periodic || cell / stride % size < size - 1) {
            let at = cell / stride % size;
            edges.push((
                numbers[cell as usize],
                numbers[(cell - at * stride + (at + 1) % size * stride) as usize],
                1,
            ));
        }
        stride *= size;
    }
    edges
}

/// Random points, each joined to its nearest with a weight from 1 to 100.
pub fn irregular(ranks: u32, dimensions: usize) -> Edges {
    let mut random = fastrand::Rng::with_seed(2);
    let points =
        (0..ranks).map(|_| (0..dimensions).map(|_| random.i64(0..1 << 20)).collect_vec()).collect_vec();
    let apart = |a: u32, b: u32| {
        points[a as usize].iter().zip(&points[b as usize]).map(|(a, b)| (a - b).pow(2)).sum::<i64>()
    };
    let pairs = (0..ranks).flat_map(|a| {
        (0..ranks)
            .filter(move |&b| b != a)
            .k_smallest_by_key(3 * dimensions, |&b| apart(a, b))
            .map(move |b| (a.min(b), a.max(b)))
    });
    pairs.unique().map(|(a, b)| (a, b, random.u64(1..=100))).collect()
}

pub fn csv(edges: &Edges) -> String {
    format!(
        "source,destination,bytes\n{}",
        edges.iter().map(|(a, b, bytes)| format!("{a},{b},{bytes}\n{b},{a},{bytes}\n")).join("")
    )
}
