use std::fmt::{self, Write};

use super::{WIDTH, paragraph, share, structure};
use crate::overview::overview;
use crate::profile::{State, Weight};
use crate::{Scope, calls, findings, health, text};

/// One screen, leaving a line for the prompt.
const HEIGHT: usize = 23;

pub(super) fn overview_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    let overview = overview(scope);
    paragraph(out, "  Command   ", &overview.command)?;
    overview.facts.iter().try_for_each(|(label, fact)| paragraph(out, &format!("  {label:10}"), fact))
}

pub(super) fn whereabouts_section(scope: &Scope, most: usize, out: &mut String) -> fmt::Result {
    let places = crate::whereabouts::whereabouts(scope)
        .into_iter()
        .enumerate()
        .filter(|(at, place)| *at < most || place.is_odd);
    places.into_iter().try_for_each(|(_, place)| writeln!(out, "  {}", text::plain(&place.to_string())))
}

pub(super) fn health_section(scope: &Scope, _: usize, out: &mut String) -> fmt::Result {
    health::notes(scope).iter().try_for_each(|note| paragraph(out, "  - ", &note.text))
}

/// What `run` prints as it ends. `next` is the command to suggest.
pub fn summary(scope: &Scope, next: &str) -> String {
    let mut out = String::new();
    write_summary(scope, next, &mut out).expect("writing to a string cannot fail");
    out
}

fn write_summary(scope: &Scope, next: &str, out: &mut String) -> fmt::Result {
    let overview = overview(scope);
    writeln!(out, "rankscope: {}", text::clip(&overview.command, WIDTH - 11))?;
    overview.facts.iter().try_for_each(|(label, fact)| paragraph(out, &format!("  {label:10}"), fact))?;

    let findings = findings::findings(scope);
    if findings.is_empty()
        && !scope.ranks.is_empty()
        && scope.ranks.iter().all(|rank| rank.state == State::Finished)
    {
        writeln!(out, "  Findings  {}", structure::NO_FINDINGS)?;
    }
    for (index, finding) in findings.iter().enumerate() {
        if index > 0 && out.lines().count() > HEIGHT - 12 {
            writeln!(out, "            and {} more, in the report", findings.len() - index)?;
            break;
        }
        paragraph(
            out,
            if index == 0 { "  Findings  " } else { "            " },
            &structure::finding(finding),
        )?;
    }
    let mut notes = String::new();
    let serious: Vec<_> =
        health::notes(scope).into_iter().filter(|note| !health::MINOR.contains(&note.problem)).collect();
    let mut shown = 0;
    while shown < serious.len() && out.lines().count() + notes.lines().count() < HEIGHT - 5 {
        paragraph(&mut notes, "  Note      ", &serious[shown].text)?;
        shown += 1;
    }
    if shown < serious.len() {
        writeln!(notes, "  Note      and {} more, in the report's health section", serious.len() - shown)?;
    }

    let flat = calls::flat(scope);
    let room = HEIGHT.saturating_sub(out.lines().count() + notes.lines().count() + 2).min(6);
    if flat.sampled > 0 && room > 0 {
        let of = if let Weight::Event(event) = &scope.profile.weight {
            format!(" of {event}")
        } else {
            String::new()
        };
        writeln!(out, "  Hottest   of {}{of}:", text::count(calls::basis(scope).samples, "sample"))?;
        for row in flat.rows.iter().filter(|row| row.id.is_some() && row.own.sum > 0).take(room) {
            writeln!(
                out,
                "  {:>15} {:>9}  {}",
                share(row.own.sum, flat.sampled),
                scope.weight(row.own.sum),
                text::shorten(row.name, WIDTH - 29)
            )?;
        }
    }
    writeln!(out, "{notes}Next: {}", text::plain(next))
}
