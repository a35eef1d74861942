//! `history` on 1,000 profiles, for the first time and again.

use crate::harness::{Scratch, Table};
use crate::measure::{medians, seconds, show, show_ratio};

pub fn compare() {
    let scratch = Scratch::new();
    crate::made_history::plant(&scratch, 1000, 700);
    let line = "XDG_CACHE_HOME=$PWD/cache rankscope history runs";
    let [first, again] = medians(5, ["rm -rf cache", line], |before| {
        scratch.run(before);
        seconds(|| scratch.run(line))
    });
    show_ratio("history of 1,000 profiles, again", "s", again, "at first", first);
    let trends = Table::parse(&scratch.run(&format!("{line} --table trends --format csv")).out);
    show(
        "the slowdown that was planted at runs/700 in solve",
        trends.lines("slower_from function").join(", "),
    );
}
