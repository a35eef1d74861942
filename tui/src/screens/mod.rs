mod calls;
mod flame;
mod listing;
mod matrix;
mod overview;
mod pages;
mod phases;
mod ranks;
mod series;
mod timeline;

use rankscope_analyzer::Scope;
use rankscope_analyzer::model::series::Stretch;
use rankscope_analyzer::model::{JobId, Rank, Seat};
use rankscope_analyzer::views::table::Subject;
use rankscope_analyzer::views::{Tab, Table};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use crate::command::Command;

/// What a screen asks of the browser.
#[derive(Clone)]
pub enum Action {
    NotFound,
    /// There is nothing to go back to on this screen.
    Leave,
    /// These ranks, and then this screen.
    Choose(Vec<Seat>, Tab),
    /// This stretch of the run, or all of it.
    Narrow(Option<Stretch>),
    /// The view with this id, at the row that is about this.
    Reveal(&'static str, Subject),
    /// The same, with only the subject's rank chosen if it has a place too.
    Visit(&'static str, Subject),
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

/// In the order of [`Tab`].
pub const ALL: &[(&str, Maker)] = &[
    ("Overview", |scopes| Box::new(overview::Overview::new(scopes[0].clone()))),
    ("Ranks", |scopes| Box::new(ranks::Ranks::new(scopes[0].clone()))),
    ("Calls", |scopes| Box::new(calls::Calls::new(scopes[0].clone()))),
    ("MPI", |scopes| Box::new(pages::of_tab(&scopes[0], Tab::Mpi))),
    ("Matrix", |scopes| Box::new(matrix::Matrix::new(&scopes[0]))),
    ("Counters", |scopes| Box::new(pages::of_tab(&scopes[0], Tab::Counters))),
    ("Phases", |scopes| Box::new(phases::Phases::new(&scopes[0]))),
    ("Timeline", |scopes| timeline::screen(&scopes[0])),
    ("More", |scopes| Box::new(pages::of_tab(&scopes[0], Tab::More))),
];

pub const COMPARING: &[(&str, Maker)] = &[("Differences", |scopes| Box::new(pages::differences(scopes)))];

fn choose(ranks: &[&Rank], tab: Tab) -> Option<Action> {
    Some(Action::Choose(itertools::sorted(ranks.iter().map(|rank| rank.seat())).collect(), tab))
}

/// For a screen that shows one job: the one with most ranks.
fn largest_job<'a>(scope: &Scope<'a>) -> Scope<'a> {
    let job = scope
        .jobs()
        .min_by_key(|(_, job)| std::cmp::Reverse(job.ranks.len()))
        .map_or(JobId(0), |(job, _)| job);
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
