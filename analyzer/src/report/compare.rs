//! Runs side by side.

use itertools::Itertools;

use super::Grid;
use crate::compare::{Change, Comparison, Point, SCALING};
use crate::text;

fn signed(value: f64, show: impl Fn(f64) -> String) -> String {
    format!("{}{}", if value < 0.0 { "-" } else { "+" }, show(value.abs()))
}

/// A column for each run.
pub fn scaling(comparison: &Comparison) -> Grid {
    let points = &comparison.points;
    let names = points
        .iter()
        .map(|point| text::shorten(text::file_name(point.name.trim_end_matches('/')), 22))
        .collect_vec();
    let mut grid = Grid::new(&std::iter::once("<").chain(names.iter().map(|_| "")).collect_vec());
    grid.headings.splice(1.., names);
    let mut add = |label: &str, cell: &dyn Fn(&Point) -> Option<String>| {
        if points.iter().any(|point| cell(point).is_some()) {
            grid.rows.push(
                std::iter::once(label.replace('_', " "))
                    .chain(points.iter().map(|point| text::or_dash(cell(point), |cell| cell)))
                    .collect(),
            );
        }
    };
    add("ranks", &|point| Some(text::integer(point.ranks)));
    add("run time", &|point| Some(text::time(point.runtime)));
    add("speedup", &|point| Some(text::real(point.speedup)));
    for factor in
        points.iter().find_map(|point| point.efficiency.as_ref()).iter().flat_map(|model| model.factors())
    {
        let value = |point: &Point| {
            point.efficiency.as_ref()?.factors().iter().find(|own| own.name == factor.name)?.value
        };
        add(&("  ".repeat(factor.depth) + factor.name), &|point| value(point).map(text::percent));
    }
    for (at, name) in
        SCALING.iter().enumerate().filter(|_| !points.iter().map(|point| point.ranks).all_equal())
    {
        add(&format!("{}{name}", if at > 2 { "  " } else { "" }), &|point| {
            point.scaling[at].map(text::percent)
        });
    }
    grid
}

pub fn changes(heading: &str, changes: &[Change], most: usize) -> Grid {
    let grid = Grid::new(&["before", "after", "change", "%", "<note", &format!("<{heading}")]).with(
        changes,
        most,
        |change| {
            let note = match (change.within_noise, change.counts) {
                (Some(true), _) => "noise".into(),
                (_, Some([before, after])) if before != after => {
                    format!("{} → {} times", text::integer(before), text::integer(after))
                }
                _ => String::new(),
            };
            let fraction = change.fraction().map_or("new".into(), |fraction| signed(fraction, text::percent));
            vec![
                text::time(change.times[0]),
                text::time(change.times[1]),
                signed(change.difference(), text::mean_time),
                fraction,
                note,
                change.name.clone(),
            ]
        },
    );
    grid.without_empty_columns()
}

/// The heading of the tables of changes.
pub fn basis(comparison: &Comparison) -> String {
    let (first, last) = (&comparison.points[0], &comparison.points[comparison.points.len() - 1]);
    let meaning = match (first.ranks == last.ranks, comparison.weak) {
        (true, _) => "summed over ranks",
        (false, false) => "summed over ranks, so what grows does not scale",
        (false, true) => "for as many ranks as the first, so what grows does not scale",
    };
    format!("From {} to {}. Times are {meaning}.", text::plain(&first.name), text::plain(&last.name))
}
