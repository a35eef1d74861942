//! Folded stacks: `main;solve;relax 1500`, in microseconds or events.

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;

use crate::analysis::Scope;
use crate::analysis::calls::Paths;
use crate::base::text;

pub fn folded(scope: &Scope, out: &mut dyn Write) -> io::Result<()> {
    let paths = Paths::of(scope);
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for (path, weight) in paths.paths.iter().zip(&paths.weights) {
        let mut names =
            path.iter().map(|frame| text::plain(scope.code().name(frame.function)).replace(';', ":"));
        *lines.entry(names.join(";")).or_default() += weight;
    }
    let unit = scope.measure.unit();
    lines
        .iter()
        .filter(|&(_, &weight)| weight >= unit)
        .try_for_each(|(line, weight)| writeln!(out, "{line} {}", weight / unit))
}
