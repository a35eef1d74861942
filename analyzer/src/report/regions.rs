//! The regions that the program marked.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Grid, counters, paragraph, spread_cells, with_spread_if_useful};
use crate::counters::{Metrics, summed};
use crate::regions::{self, RegionRow};
use crate::{Scope, text};

/// Counts are set side by side for this many regions at a time.
const SIDE_BY_SIDE: usize = 3;

pub fn grid(scope: &Scope, rows: &[RegionRow], most: usize) -> Grid {
    let grid = Grid::new(&["<region", "calls", "total", "self", "min", "mean", "max", "slowest", "<rate"]);
    let grid = grid.with(rows, most, |row| {
        let rate = regions::rate(row.work, row.wall.max).zip(row.work);
        let rate = rate.map(|(rate, work)| format!("{} {}/s", text::real(rate), work.unit));
        let times =
            vec![row.path.into(), text::integer(row.calls), text::time(row.total), text::time(row.own)];
        [times, spread_cells(scope, &row.wall), vec![rate.unwrap_or_default()]].concat()
    });
    with_spread_if_useful(scope, grid).without_empty_columns()
}

pub(super) fn section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    let mut rows = regions::over_ranks(scope);
    if rows.is_empty() {
        return Ok(());
    }
    // Where some are left out, it is the shortest, which keeps each shown region's parents.
    if let Some(least) = rows.iter().map(|row| row.total).sorted().rev().nth(most.saturating_sub(1)) {
        rows.sort_by_key(|row| row.total < least);
    }
    write!(out, "{}", grid(scope, &rows, most))?;
    let metrics = Metrics::new(&scope.profile.formulas);
    let mut sums: rustc_hash::FxHashMap<_, _> = summed(&scope.ranks).into_iter().collect();
    let readings = rows.iter().take(most).filter_map(|row| sums.remove_entry(row.path)).collect_vec();
    for readings in readings.chunks(SIDE_BY_SIDE) {
        write!(out, "\n{}", counters::grid(&metrics, readings))?;
        for (path, reading) in readings {
            for line in counters::suggestions(&metrics, reading) {
                paragraph(out, "  - ", &format!("in {path}, {line}"))?;
            }
        }
    }
    Ok(())
}
