//! `map` beside Scotch, on graphs whose ranks are numbered at random.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::Itertools;

use crate::harness::Scratch;
use crate::matrices::{Edges, csv, irregular, stencil};
use crate::measure::{best, seconds, show};

fn scotch_graph(edges: &Edges) -> String {
    let mut rows: BTreeMap<u32, Vec<(u64, u32)>> = BTreeMap::new();
    for &(a, b, weight) in edges {
        rows.entry(a).or_default().push((weight, b));
        rows.entry(b).or_default().push((weight, a));
    }
    let mut text = format!("0\n{} {}\n0 010\n", rows.len(), 2 * edges.len());
    for row in rows.values() {
        writeln!(
            text,
            "{} {}",
            row.len(),
            row.iter().format_with(" ", |(weight, other), put| put(&format_args!("{weight} {other}")))
        )
        .unwrap();
    }
    text
}

fn one(scratch: &Scratch, name: &str, edges: &Edges, topology: &str, per_node: u32) {
    let (kind, sizes) = topology.split_once(':').unwrap();
    let sizes = sizes.split('x').collect_vec();
    let target = match kind {
        "torus" => format!("torus{}D {}", sizes.len(), sizes.join(" ")),
        // Scotch adds up the costs of all levels below the one at which two nodes part.
        _ => {
            format!("tleaf {} {}", sizes.len(), sizes.iter().rev().map(|size| format!("{size} 2")).join(" "))
        }
    };
    scratch.write("m.csv", csv(edges));
    scratch.write("m.grf", scotch_graph(edges));
    scratch.write("m.tgt", target);
    let options = format!("m.csv --topology {topology} --ranks-per-node {per_node}");
    let lines = [
        &format!("rankscope map {options} -o ours.csv"),
        "scotch_gmap -b0 m.grf m.tgt a.map",
        "scotch_gmap -cbq -b0 m.grf m.tgt b.map",
    ];
    let times = best(3, lines, |line| seconds(|| scratch.run(line)));
    scratch.run("for m in a b; do (echo rank node; tail -n +2 $m.map | tr '\\t' ' ') > $m.csv; done");
    // Scotch may overfill a node, which counts in its favour here.
    let [ours, a, b] = ["ours", "a", "b"].map(|name| {
        let matrix = scratch.table(&format!("m.csv matrix --topology {topology} --placement {name}.csv"));
        matrix.0.iter().map(|row| row.number("hops") * row.number("bytes")).sum::<f64>() / matrix.sum("bytes")
    });
    let (theirs, time) = if a <= b { (a, times[1]) } else { (b, times[2]) };
    show(
        &format!("{name} on {topology}, {per_node} to a node"),
        format!(
            "hops {ours:.3}; Scotch {theirs:.3}; ratio {:.2}. {:.0} ms; Scotch {:.0} ms; ratio {:.2}",
            ours / theirs,
            times[0] * 1e3,
            time * 1e3,
            times[0] / time
        ),
    );
}

pub fn compare() {
    let scratch = Scratch::new();
    let stencils: [(&[u32], &str, u32); 8] = [
        (&[8, 8], "torus:8x8", 1),
        (&[8, 8, 8], "torus:8x8x8", 1),
        (&[16, 16, 16], "torus:16x16x16", 1),
        (&[64, 64], "torus:64x64", 1),
        (&[64, 64], "torus:16x16x16", 1),
        (&[32, 32, 32], "torus:32x32x32", 1),
        (&[16, 16, 16], "torus:8x8x4", 16),
        (&[16, 16, 16], "fat-tree:16x16x16", 1),
    ];
    for (sizes, topology, per_node) in stencils {
        one(&scratch, &sizes.iter().join("x"), &stencil(sizes, true), topology, per_node);
    }
    let networks = [
        ("torus:64x64", 1),
        ("torus:16x16x16", 1),
        ("fat-tree:16x16x16", 1),
        ("torus:8x8x4", 16),
        ("fat-tree:16x4x4", 16),
    ];
    for (dimensions, (topology, per_node)) in [2, 3].into_iter().cartesian_product(networks) {
        one(&scratch, &format!("irregular {dimensions}-D"), &irregular(4096, dimensions), topology, per_node);
    }
}
