//! What to change, and what was not measured.

use super::cell::{Paragraph, Term, estimate_if, time};
use super::table::{Length, Subject};
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::advice::findings::{self, Finding};
use crate::advice::health;
use crate::analysis::{Scope, openmp};

pub static FINDINGS: View = View {
    id: "findings",
    title: "Findings",
    when_empty: "Nothing was timed.",
    table: Some(|scope| Ok(findings_table(scope))),
    section: Some(findings_section),
    brief: Brief::Section(findings_section),
    is_main: true,
    screen: Screen::Own(Tab::Overview),
    ..View::DEFAULT
};

pub static HEALTH: View = View {
    id: "health",
    title: "Health",
    when_empty: "Everything asked for was measured.",
    table: Some(|scope| Ok(notes_table(scope))),
    per_rank: Some(|scope| Ok(entries_table(scope))),
    exported: Some(|scope| Ok(entries_table(scope))),
    section: Some(notes_section),
    brief: Brief::Section(notes_section),
    is_main: true,
    screen: Screen::Page(Tab::More, "Health"),
    ..View::DEFAULT
};

/// The row of its view that a finding points to.
pub fn subject(finding: &Finding) -> Subject {
    Subject { seat: finding.rank.map(|rank| rank.seat()), place: finding.place }
}

fn findings_table<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::of(findings::findings(scope))
        .column("kind", |finding| Term(finding.kind.into()))
        .column("gain_s", |finding| estimate_if(true, time(Some(finding.gain).filter(|&gain| gain > 0))))
        .seat(|finding| finding.rank)
        .column("function", |finding| {
            finding.place.map(|place| openmp::as_written(code.name(place.function)))
        })
        .column("file", |finding| finding.place.and_then(|place| code.file(place)))
        .column("line", |finding| finding.place.and_then(|place| place.line))
        .column("message", |finding| Paragraph(finding.message()))
        .show("gain_s", "gain")
        .show("message", "finding")
        .about(subject)
        .length(Length::Whole)
        .build()
}

fn findings_section<'a>(scope: &Scope<'a>, _: usize) -> Vec<Block<'a>> {
    let findings = findings::findings(scope);
    if findings.is_empty() && scope.ranks.iter().any(|rank| rank.run.is_some()) {
        return vec![Block::prose(findings::verdict(scope))];
    }
    (1..)
        .zip(findings)
        .map(|(number, finding)| Block::labelled(format!("{number}. "), finding.describe()))
        .collect()
}

fn notes_section<'a>(scope: &Scope<'a>, _: usize) -> Vec<Block<'a>> {
    health::notes(scope).into_iter().map(|note| Block::labelled("- ", note.text)).collect()
}

fn notes_table<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::of(health::notes(scope))
        .column("problem", |note| Term(note.problem.name()))
        .column("advice", |note| Paragraph(note.text.clone()))
        .show("advice", "what was not measured, or not exactly")
        .length(Length::Whole)
        .build()
}

fn entries_table<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::of(health::entries(scope))
        .seat(|entry| entry.rank)
        .column("problem", |entry| Term(entry.problem.name()))
        .column("count", |entry| entry.count)
        .column("advice", |entry| Paragraph(entry.advice.clone()))
        .show_seat(scope)
        .show("advice", "what was not measured, or not exactly")
        .build()
}
