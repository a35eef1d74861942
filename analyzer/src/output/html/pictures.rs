//! The page's drawings. They stretch to the window, and their words stand beside them as text.

use std::fmt::Write;

use itertools::Itertools;
use strum::VariantArray;

use crate::analysis::ledger::{self, Ledger, Part};
use crate::analysis::series::{self, Curve, Range};
use crate::analysis::traffic::heat::{Measure, Pairs};
use crate::analysis::{Scope, traffic};
use crate::base::text;
use crate::model::Rank;
use crate::output::bar;

/// A smaller part is left out of the legend.
const LEAST_SHARE: f64 = 0.005;
const COLUMNS: usize = 240;
const GROUPS_OF_RANKS: usize = 128;
const MATRIX_CELLS: usize = 64;
/// The lightest shade of a cell with any bytes.
const FAINTEST: f64 = 0.12;

/// Work is green, MPI is blue, other waiting is warm, and the rest is grey.
fn colour(part: Part) -> &'static str {
    match part {
        Part::StartUp => "#9aa4ae",
        Part::Compute => "#3d9a68",
        Part::System => "#a6c854",
        Part::Io => "#9a6fd0",
        Part::ThreadWait => "#e8c03f",
        Part::Blocked => "#ec8a35",
        Part::NoCore => "#d6453d",
        Part::MpiWait => "#82bdf0",
        Part::MpiTransfer => "#2a69bd",
        Part::Profiler => "#d873ad",
        Part::Paused => "#c9bca4",
        Part::ShutDown => "#69737d",
    }
}

/// Each with its share.
fn parts(ledger: &Ledger) -> impl Iterator<Item = (Part, f64)> {
    let shares = Part::VARIANTS.iter().map(|&part| (part, ledger.time(part) as f64 / ledger.total() as f64));
    shares.filter(|&(_, share)| share > 0.0)
}

fn legend(entries: impl Iterator<Item = (Part, String)>) -> String {
    let entry = |(part, more)| {
        format!(r#"<span><i style="--part:{}"></i>{}{more}</span>"#, colour(part), bar::label(part))
    };
    format!("<div class=\"legend\">{}</div>\n", entries.map(entry).join(""))
}

pub fn ledger_bar(ledger: &Ledger) -> String {
    let piece = |(part, share): (Part, f64)| {
        format!(
            r#"<span style="--part:{};width:{:.2}%" title="{}"></span>"#,
            colour(part),
            100.0 * share,
            bar::label(part)
        )
    };
    let named = parts(ledger).filter(|&(_, share)| share >= LEAST_SHARE);
    format!(r#"<div class="bar" aria-hidden="true">{}</div>"#, parts(ledger).map(piece).join(""))
        + &legend(named.map(|(part, share)| (part, format!(" {}", text::percent(share)))))
}

fn axis(left: &str, middle: &str, right: &str) -> String {
    format!("<div class=\"axis\"><span>{left}</span><span>{middle}</span><span>{right}</span></div>\n")
}

fn name_of(scope: &Scope, rank: &Rank) -> String {
    if scope.has_several_jobs() {
        format!("job {}, rank {}", rank.job, rank.number)
    } else {
        format!("rank {}", rank.number)
    }
}

/// A column for each rank, or for the mean of each group of ranks.
pub fn ledgers(scope: &Scope) -> Option<String> {
    let size = scope.ranks.len().div_ceil(GROUPS_OF_RANKS).max(1);
    let groups = scope
        .ranks
        .chunks(size)
        .map(|ranks| (ranks, ledger::mean(scope, ranks).unwrap_or_default()))
        .collect_vec();
    let longest =
        groups.iter().map(|(_, mean)| mean.total()).max().filter(|&time| time > 0 && groups.len() > 1)?;
    let mut columns = String::new();
    for (column, (ranks, mean)) in groups.iter().enumerate() {
        let mut top = 100.0;
        let and_more = if ranks.len() > 1 { format!(" and {} more", ranks.len() - 1) } else { String::new() };
        for (part, _) in parts(mean) {
            let height = 100.0 * mean.time(part) as f64 / longest as f64;
            top -= height;
            let _ = write!(
                columns,
                r#"<rect x="{column}.04" y="{top:.2}" width=".92" height="{height:.2}" style="--part:{}"><title>{}{and_more}: {} {}</title></rect>"#,
                colour(part),
                name_of(scope, ranks[0]),
                bar::label(part),
                text::time(mean.time(part)),
            );
        }
    }
    let is_seen = |part: &&Part| {
        groups.iter().any(|(_, mean)| mean.time(**part) as f64 >= LEAST_SHARE * longest as f64)
    };
    let each = if size > 1 {
        format!("each column is the mean of {}", text::count(size, "rank"))
    } else {
        String::new()
    };
    Some(format!(
        r#"<figure><figcaption><b>Time by rank</b><span>up to {}</span></figcaption><svg class="ledgers" role="img" aria-label="Time by rank" viewBox="0 0 {} 100" preserveAspectRatio="none">{columns}</svg>{}{}</figure>"#,
        text::time(longest),
        groups.len(),
        axis(&name_of(scope, scope.ranks.first()?), &each, &name_of(scope, scope.ranks.last()?)),
        legend(Part::VARIANTS.iter().filter(is_seen).map(|&part| (part, String::new())))
    ))
}

fn curve(curve: &Curve) -> String {
    let top = curve.top(|range| range.most);
    let y = |value: f64| 100.0 - 98.0 * (value / top).min(1.0);
    let mut band = String::new();
    let mut line = String::new();
    let mut is_drawing = false;
    for (x, range) in curve.columns.iter().enumerate() {
        if let &Some(Range { least, mean, most, .. }) = range {
            let _ = write!(band, "M{x} {:.1}h1V{:.1}h-1z", y(most), y(least));
            let _ = write!(line, "{}{x} {:.1}h1", if is_drawing { 'L' } else { 'M' }, y(mean));
        }
        is_drawing = range.is_some();
    }
    let name = curve.track.name();
    format!(
        r#"<figure><figcaption><b>{name}</b><span>0 to {}</span></figcaption><svg class="curve" role="img" aria-label="{name} over time" viewBox="0 0 {COLUMNS} 100" preserveAspectRatio="none"><path class="range" d="{band}"/><path class="mean" d="{line}"/></svg></figure>"#,
        curve.track.show(top)
    )
}

pub fn over_time(scope: &Scope) -> Option<String> {
    let whole = series::whole(scope)?;
    let stretch = whole.within(scope.profile.stretch.unwrap_or(whole));
    let curves = series::curves(scope, stretch, COLUMNS).iter().map(curve).join("\n");
    let meaning =
        if scope.ranks.len() > 1 { "The line is the mean rank, and the band holds all ranks." } else { "" };
    (!curves.is_empty()).then(|| curves + &axis(&text::time(stretch.from), meaning, &text::time(stretch.to)))
}

/// That of the scope's only job.
pub fn matrix(scope: &Scope) -> Option<String> {
    let ranks = scope.only_job().ok()?.1.ranks.len() as u32;
    traffic::total(scope).filter(|total| total.bytes > 0 && ranks > 2)?;
    let heat = Pairs::of(scope).heat((0, 0), ranks, MATRIX_CELLS, Measure::Bytes);
    let step = heat.step as usize;
    let who = |index: usize| match ((index + 1) * step).min(ranks as usize) - 1 {
        last if step > 1 => format!("{}-{last}", index * step),
        only => only.to_string(),
    };
    let mut cells = String::new();
    for (row, column) in itertools::iproduct!(0..heat.side, 0..heat.side) {
        if let Some(bytes) = heat.cells[row * heat.side + column].filter(|&bytes| bytes > 0.0) {
            let shade = FAINTEST + (1.0 - FAINTEST) * bytes / heat.greatest;
            let tip = format!("{} to {}: {}", who(row), who(column), text::bytes(bytes as u64));
            let _ = write!(
                cells,
                r#"<rect x="{column}" y="{row}" width="1" height="1" opacity="{shade:.2}"><title>{tip}</title></rect>"#
            );
        }
    }
    Some(format!(
        r#"<figure class="matrix"><svg role="img" aria-label="Bytes between ranks" viewBox="0 0 {0} {0}" shape-rendering="crispEdges">{cells}</svg><figcaption>Senders go down and receivers across, {1} to a cell. The strongest shade is {2}.</figcaption></figure>"#,
        heat.side,
        text::count(heat.step, "rank"),
        text::bytes(heat.greatest as u64)
    ))
}
