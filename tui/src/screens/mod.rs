mod calls;
mod flame;
mod listing;
mod matrix;
mod overview;
mod pages;
mod phases;
mod ranks;
mod timeline;

use rankscope_analyzer::Scope;
use rankscope_analyzer::profile::Rank;
use rankscope_analyzer::tables::{self, Table};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use crate::command::Command;

/// What a screen asks of the browser.
pub enum Action {
    NotFound,
    /// There is nothing to go back to on this screen.
    Leave,
    /// These jobs and ranks, and then this screen.
    Choose(Vec<(u32, u32)>, usize),
    /// That screen afresh, after these commands.
    Open(usize, Vec<Command>),
}

pub type Keys = &'static [(&'static str, &'static str)];

pub trait Screen: Send {
    /// For the footer: each key with what it does, the most useful first.
    fn keys(&self) -> Keys;
    fn apply(&mut self, command: &Command) -> Option<Action>;
    fn draw(&self, frame: &mut Frame, area: Rect);
    /// The table in view, with its name.
    fn table(&self) -> Option<(&str, Table<'_>)>;
}

pub type Maker = for<'a> fn(&[Scope<'a>]) -> Box<dyn Screen + 'a>;

pub const OVERVIEW: usize = 0;
pub const RANKS: usize = 1;
const CALLS: usize = 2;
const MPI: usize = 3;
const MATRIX: usize = 4;
const COUNTERS: usize = 5;
const MORE: usize = 8;

pub const ALL: &[(&str, Maker)] = &[
    ("Overview", |scopes| Box::new(overview::Overview::new(scopes[0].clone()))),
    ("Ranks", |scopes| Box::new(ranks::Ranks::new(scopes[0].clone()))),
    ("Calls", |scopes| Box::new(calls::Calls::new(scopes[0].clone()))),
    ("MPI", |scopes| Box::new(pages::mpi(scopes[0].clone()))),
    ("Matrix", |scopes| Box::new(matrix::Matrix::new(&scopes[0]))),
    ("Counters", |scopes| Box::new(pages::counters(scopes[0].clone()))),
    ("Phases", |scopes| Box::new(phases::Phases::new(&scopes[0]))),
    ("Timeline", |scopes| Box::new(timeline::Timeline::new(&scopes[0]))),
    ("More", |scopes| Box::new(pages::more(scopes[0].clone()))),
];

pub const COMPARING: &[(&str, Maker)] = &[("Differences", |scopes| Box::new(pages::differences(scopes)))];

fn named<'s>(scope: &'s Scope, name: &'static str) -> Option<(&'static str, Table<'s>)> {
    Some((name, tables::named(name)?(scope).ok()?))
}

fn choose(ranks: &[&Rank], screen: usize) -> Option<Action> {
    Some(Action::Choose(
        itertools::sorted(ranks.iter().map(|rank| (rank.job, rank.number))).collect(),
        screen,
    ))
}

/// For a screen that shows one job: the one with most ranks.
fn largest_job<'a>(scope: &Scope<'a>) -> Scope<'a> {
    let job =
        scope.jobs().min_by_key(|(_, job)| std::cmp::Reverse(job.ranks.len())).map_or(0, |(job, _)| job);
    scope.of_job(job)
}

/// Says which job that is, where there are several.
fn job_label(scope: &Scope) -> String {
    scope
        .ranks
        .first()
        .filter(|_| scope.profile.jobs.len() > 1)
        .map(|rank| format!(" Job {}.", rank.job))
        .unwrap_or_default()
}

/// The first `lines`, and the rest.
fn top(area: Rect, lines: u16) -> [Rect; 2] {
    Layout::vertical([Constraint::Length(lines), Constraint::Fill(1)]).areas(area)
}
