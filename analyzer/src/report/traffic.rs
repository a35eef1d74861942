//! Point-to-point traffic, and what a better placement changes.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use itertools::Itertools;

use super::{Grid, paragraph, share};
use crate::mapping::{Figures, Mapping};
use crate::traffic::heat::{Measure, Pairs};
use crate::traffic::{self, links, pattern};
use crate::{Scope, text};

pub const SHADES: [&str; 5] = ["· ", "░░", "▒▒", "▓▓", "██"];
const HEAT_CELLS: usize = 32;
/// Of pairs and links, fewer rows say enough.
const FEW: usize = 10;

pub(super) fn section(scope: &Scope, rows: usize, out: &mut String) -> fmt::Result {
    for (job, _) in scope.jobs().take(rows) {
        let of_job = scope.of_job(job);
        if of_job.ranks.len() < scope.ranks.len() && traffic::all_pairs(&of_job).next().is_some() {
            writeln!(out, "{}  Job {job}", if out.is_empty() { "" } else { "\n" })?;
        }
        one_job(&of_job, job, rows, out)?;
    }
    Ok(())
}

fn one_job(scope: &Scope, job: u32, rows: usize, out: &mut String) -> fmt::Result {
    let Some((total, network)) = traffic::total(scope).zip(scope.network(job)) else { return Ok(()) };
    let (whole, distances) = (
        &scope.profile.jobs[job as usize],
        traffic::by_distance(scope).filter(|distances| !distances.is_empty()),
    );
    let mut prose = total.describe(|bytes| format!("{} bytes", text::integer(bytes))) + ".";
    if let Some((hops, distances)) = total.average_hops.zip(distances.as_ref()) {
        let on = match network.assumed {
            true => "assuming that hosts share one switch (--topology says otherwise)".into(),
            false => format!("on {}", network.topology),
        };
        let leaving = share(total.bytes - distances.get(&0).unwrap_or(&0), total.bytes);
        write!(prose, " Average hops: {hops:.2}, {on}. {leaving} of the bytes leave their node.")?;
    }
    pattern::pattern(whole).iter().try_for_each(|pattern| write!(prose, " The pattern is {pattern}."))?;
    paragraph(out, "  ", &prose)?;
    if let Some(distances) = distances.filter(|distances| distances.len() > 1) {
        let grid = Grid::new(&["hops", "bytes", "share"]).with(distances, rows, |(hops, bytes)| {
            vec![hops.to_string(), text::integer(bytes), share(bytes, total.bytes)]
        });
        write!(out, "\n{grid}")?;
    }
    let few = if rows == usize::MAX { rows } else { rows.min(FEW) };
    write!(out, "\n{}", heaviest_pairs(scope, few))?;
    let links = Grid::new(&["<most loaded link", "bytes"]).with(
        links::on(scope, job, network).unwrap_or_default(),
        few,
        |link| {
            vec![
                format!("{} → {}", network.name(link.from), network.name(link.to)),
                text::integer(link.bytes),
            ]
        },
    );
    if !links.rows.is_empty() {
        write!(out, "\n{links}")?;
    }
    if whole.ranks.len() > 2 && total.bytes > 0 {
        heat_map(scope, whole.ranks.len() as u32, out)
    } else {
        Ok(())
    }
}

fn heaviest_pairs(scope: &Scope, rows: usize) -> Grid {
    let mut grid = Grid::new(&["source", "destination", "messages", "bytes", "hops"]);
    let pairs = traffic::all_pairs(scope).count();
    grid.omitted = pairs.saturating_sub(rows);
    let heaviest = traffic::all_pairs(scope).k_smallest_by_key(rows.min(pairs), |pair| {
        (Reverse(pair.bytes), pair.source.number, pair.destination)
    });
    let grid = grid.with(heaviest, rows, |pair| {
        let (messages, hops) =
            (text::or_dash(pair.messages, text::integer), text::or_dash(pair.hops, |hops| hops.to_string()));
        vec![
            pair.source.number.to_string(),
            pair.destination.to_string(),
            messages,
            text::integer(pair.bytes),
            hops,
        ]
    });
    grid.without_empty_columns()
}

fn heat_map(scope: &Scope, ranks: u32, out: &mut String) -> fmt::Result {
    let heat = Pairs::of(scope).heat((0, 0), ranks, HEAT_CELLS, Measure::Bytes);
    let cell = text::count(heat.step, "rank");
    writeln!(
        out,
        "\n  Senders down, receivers across, {cell} to a cell; {} is up to {}.",
        SHADES[4],
        text::bytes(heat.greatest as u64)
    )?;
    (0..heat.side).try_for_each(|row| {
        let cells: String = (0..heat.side).map(|column| SHADES[heat.level(row, column, 4)]).collect();
        writeln!(out, "  {:>7} {}", row as u32 * heat.step, cells.trim_end())
    })
}

pub fn mapping(mapping: &Mapping) -> Grid {
    let cells = |figures: &Figures| {
        [
            text::or_dash(figures.average_hops, |hops| format!("{hops:.2}")),
            text::integer(figures.off_node),
            text::integer(figures.busiest_link),
        ]
    };
    let rows = itertools::izip!(
        ["average hops", "bytes that leave a node", "bytes on the busiest link"],
        cells(&mapping.before),
        cells(&mapping.after)
    );
    Grid::new(&["<", "before", "after"])
        .with(rows, 3, |(label, before, after)| vec![label.into(), before, after])
}
