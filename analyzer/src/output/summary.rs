//! What `run` prints as it ends.

use super::bar;
use super::report::{WIDTH, paragraph};
use crate::advice::{findings, health};
use crate::analysis::overview::overview;
use crate::analysis::{Scope, calls, ledger};
use crate::base::text;
use crate::model::{Measure, State};

/// One screen, leaving a line for the prompt.
const HEIGHT: usize = 23;
/// The lines that findings leave for what follows them, and those that notes do.
const AFTER_FINDINGS: usize = 10;
const AFTER_NOTES: usize = 5;
const MOST_FUNCTIONS: usize = 6;
const PREFIX: &str = "rankscope: ";

fn labelled(label: &str, body: &str) -> String {
    paragraph(&format!("  {label:10}"), body, WIDTH)
}

fn height(text: &str) -> usize {
    text.lines().count()
}

/// `next` is the command to suggest.
pub fn summary(scope: &Scope, next: &str) -> String {
    let overview = overview(scope);
    let mut out = format!("{PREFIX}{}\n", text::clip(&overview.command, WIDTH - PREFIX.len()));
    if let Some(mean) = ledger::mean(scope, &scope.ranks).filter(|mean| mean.total() > 0) {
        out += &bar::lines(&mean, &format!("  {:10}", "Ledger"), WIDTH);
    }
    for (label, fact) in &overview.facts {
        out += &labelled(label, fact);
    }
    out += &findings(scope, (HEIGHT - AFTER_FINDINGS).saturating_sub(height(&out)));
    let notes = notes(scope, (HEIGHT - AFTER_NOTES).saturating_sub(height(&out)));
    out += &hottest(scope, HEIGHT.saturating_sub(height(&out) + height(&notes) + 2));
    format!("{out}{notes}Next: {}\n", text::plain(next))
}

/// The first is given whatever the room.
fn findings(scope: &Scope, room: usize) -> String {
    let findings = findings::findings(scope);
    let has_finished =
        !scope.ranks.is_empty() && scope.ranks.iter().all(|rank| rank.state == State::Finished);
    if findings.is_empty() && has_finished {
        return labelled("Findings", &findings::verdict(scope));
    }
    let mut out = String::new();
    for (index, finding) in findings.iter().enumerate() {
        if index > 0 && height(&out) > room {
            return out + &labelled("", &format!("and {} more, in the report", findings.len() - index));
        }
        out += &labelled(if index == 0 { "Findings" } else { "" }, &finding.describe());
    }
    out
}

fn notes(scope: &Scope, room: usize) -> String {
    let serious: Vec<_> = health::notes(scope).into_iter().filter(|note| !note.problem.is_minor()).collect();
    let mut out = String::new();
    for (index, note) in serious.iter().enumerate() {
        if height(&out) >= room {
            return out
                + &labelled(
                    "Note",
                    &format!("and {} more, in the report's health section", serious.len() - index),
                );
        }
        out += &labelled("Note", &note.text);
    }
    out
}

fn hottest(scope: &Scope, room: usize) -> String {
    let flat = calls::flat(scope);
    if flat.sampled == 0 || room == 0 {
        return String::new();
    }
    let samples = text::count(calls::basis(scope).samples, "sample");
    let mut out = match &scope.measure {
        Measure::Event(event) => labelled("Hottest", &format!("of {samples} of {event}:")),
        _ => labelled("Hottest", &format!("of {samples}:")),
    };
    for row in
        flat.rows.iter().filter(|row| row.id.is_some() && row.own.sum > 0).take(room.min(MOST_FUNCTIONS))
    {
        let share = text::percent(row.own.sum as f64 / flat.sampled as f64);
        let figures = format!("  {share:>15} {:>9}  ", scope.weight(row.own.sum));
        out +=
            &format!("{figures}{}\n", text::shorten(row.name, WIDTH.saturating_sub(text::width(&figures))));
    }
    out
}
