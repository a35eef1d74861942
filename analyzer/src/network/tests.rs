use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::iproduct;
use proptest::prelude::*;

use super::*;

type Links = BTreeSet<(End, End)>;

/// Routes use only these links, and are as short as a breadth-first search finds.
fn check(topology: &Topology, links: impl Iterator<Item = (End, End)>) {
    let links: Links = links.flat_map(|(a, b)| [(a, b), (b, a)]).collect();
    let through_nodes = matches!(topology, Topology::Grid { .. });
    for from in (0..topology.nodes().unwrap()).map(Node) {
        let mut distances = BTreeMap::from([(End::Node(from), 0)]);
        let mut queue = VecDeque::from([End::Node(from)]);
        while let Some(at) = queue.pop_front() {
            for &(_, next) in links.range((at, End::Node(Node(0)))..).take_while(|link| link.0 == at) {
                if !distances.contains_key(&next) {
                    distances.insert(next, distances[&at] + 1);
                    queue.extend((through_nodes || matches!(next, End::Switch(..))).then_some(next));
                }
            }
        }
        for to in (0..topology.nodes().unwrap()).map(Node) {
            let route = topology.route(from, to);
            let hops = topology.hops(from, to);
            assert_eq!(
                (hops, route.len() as u32, route.last()),
                (distances[&End::Node(to)], hops + 1, Some(&End::Node(to)))
            );
            assert!(route.iter().tuple_windows().all(|(&a, &b)| links.contains(&(a, b))), "{route:?}");
        }
    }
}

fn node(number: u32) -> End {
    End::Node(Node(number))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn grids_agree_with_a_search(x in 1..6u32, y in 1..5u32, z in 1..4u32, wraps: bool) {
        let at = |i, j, k| node(i + x * (j + y * k));
        let next = |i: u32, size: u32| if wraps { (i + 1) % size } else { (i + 1).min(size - 1) };
        let links = iproduct!(0..x, 0..y, 0..z).flat_map(|(i, j, k)| [at(next(i, x), j, k), at(i, next(j, y), k), at(i, j, next(k, z))].map(|to| (at(i, j, k), to)));
        check(&format!("{}:{x}x{y}x{z}", if wraps { "torus" } else { "mesh" }).parse().unwrap(), links);
    }

    #[test]
    fn fat_trees_agree_with_a_search(a in 1..5u32, b in 1..4u32, c in 1..4u32) {
        let chain = |n: u32| [node(n), End::Switch(1, n / a), End::Switch(2, n / a / b), End::Switch(3, 0)];
        check(&format!("fat-tree:{a}x{b}x{c}").parse().unwrap(), (0..a * b * c).flat_map(|n| chain(n).into_iter().tuple_windows()));
    }

    #[test]
    fn dragonflies_agree_with_a_search(nodes in 1..3u32, routers in 1..5u32, groups in 1..8u32) {
        let router = |group: u32, number: u32| End::Switch(1, group * routers + number % routers);
        let down = (0..nodes * routers * groups).map(|n| (node(n), End::Switch(1, n / nodes)));
        let local = iproduct!(0..groups, 0..routers, 0..routers).map(|(group, a, b)| (router(group, a), router(group, b)));
        let global = (0..groups).tuple_combinations().map(|(a, b)| (router(a, b - 1), router(b, a)));
        check(&format!("dragonfly:{nodes}x{routers}x{groups}").parse().unwrap(), down.chain(local).chain(global));
    }

    #[test]
    fn slurm_fabrics_agree_with_a_search(parents in prop::collection::vec((0..100u32, 0..100u32), 1..9)) {
        // Every switch has two hosts, and up to two links to earlier switches.
        let (mut text, mut links) = (String::from("SwitchName=s0 Nodes=n[0-1]\n"), Vec::new());
        for (switch, &(a, b)) in (1u32..).zip(&parents) {
            text += &format!("SwitchName=s{switch} Nodes=n[{}-{}] Switches=s[{},{}]\n", 2 * switch, 2 * switch + 1, a % switch, b % switch);
            links.extend([a, b].map(|other| (End::Switch(1, switch), End::Switch(1, other % switch))));
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let down = (0..2 * parents.len() as u32 + 2).map(|n| (node(n), End::Switch(1, n / 2)));
        check(&format!("slurm:{}", file.path().display()).parse().unwrap(), down.chain(links));
    }
}

#[test]
fn lists_of_hosts_expand_as_in_slurm() {
    assert_eq!(
        expand_hosts("r[1-2]n[09-10,7]x, b").unwrap().join(" "),
        "r1n09x r1n10x r1n7x r2n09x r2n10x r2n7x b"
    );
    for wrong in ["n[2-1]", "n[1", "n1]", "n[a]", "n[0-4000000000]"] {
        assert!(expand_hosts(wrong).is_err(), "{wrong}");
    }
}
