#[path = "../../../api/regions.rs"]
mod rankscope_regions;

fn main() {
    let _outer = rankscope_regions::begin("outer");
    for _ in 0..3 {
        let _inner = rankscope_regions::begin("inner part");
        rankscope_regions::work(2.5, "cells");
    }
}
