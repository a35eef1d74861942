//! The run in a few lines, and where its ranks are stuck.

use super::cell::Paragraph;
use super::table::Length;
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::overview::overview;
use crate::analysis::{Scope, whereabouts};
use crate::base::{NumberSet, text};

pub static OVERVIEW: View = View {
    id: "overview",
    title: "Overview",
    table: Some(|scope| Ok(facts_table(scope))),
    section: Some(facts_section),
    brief: Brief::Section(facts_section),
    is_main: true,
    screen: Screen::Own(Tab::Overview),
    ..View::DEFAULT
};

pub static WHEREABOUTS: View = View {
    id: "whereabouts",
    title: "Where the ranks are",
    when_empty: "No rank is stuck in an MPI call.",
    table: Some(|scope| Ok(places_table(scope))),
    section: Some(places_section),
    brief: Brief::Section(places_section),
    is_main: true,
    screen: Screen::Own(Tab::Overview),
    ..View::DEFAULT
};

fn facts(scope: &Scope) -> Vec<(&'static str, String)> {
    let overview = overview(scope);
    std::iter::once(("Command", overview.command)).chain(overview.facts).collect()
}

fn facts_section<'a>(scope: &Scope<'a>, _: usize) -> Vec<Block<'a>> {
    facts(scope).into_iter().map(|(label, fact)| Block::labelled(format!("{label:10}"), fact)).collect()
}

fn facts_table<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::of(facts(scope))
        .column("fact", |fact| fact.0)
        .column("text", |fact| Paragraph(fact.1.clone()))
        .show("fact", "fact")
        .show("text", "")
        .length(Length::Whole)
        .build()
}

fn places_table<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::of(whereabouts::whereabouts(scope))
        .column("job", |place| place.ranks[0].job)
        .column("ranks", |place| NumberSet::of(place.ranks.iter().map(|rank| rank.number)).to_string())
        .column("odd", |place| place.is_odd)
        .column("description", |place| Paragraph(place.description.clone()))
        .show("description", "where")
        .build()
}

fn places_section<'a>(scope: &Scope<'a>, most: usize) -> Vec<Block<'a>> {
    let places = whereabouts::whereabouts(scope).into_iter().enumerate();
    let shown = places.filter(|(index, place)| *index < most || place.is_odd);
    shown.map(|(_, place)| Block::Line(text::plain(&place.to_string()).into_owned())).collect()
}
