//! Screens that are a few tables, one at a time.

use rankscope_analyzer::compare::{Change, Comparison};
use rankscope_analyzer::counters::{self, Metrics};
use rankscope_analyzer::report::{self, Grid};
use rankscope_analyzer::tables::{self, Table};
use rankscope_analyzer::trace::waits;
use rankscope_analyzer::{Scope, ensemble, health, regions};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::{Action, Keys, Screen, named, top};
use crate::command::Command;
use crate::style;
use crate::table::{self, List};

const ALL: usize = usize::MAX;
const NO_MPI: &str = "No MPI calls were measured. Put \"rankscope run --\" before an mpirun line.";
/// The place of the waits among the pages of `mpi`.
pub const WAITS: usize = 3;

struct Page {
    title: &'static str,
    /// What `e` writes.
    table: &'static str,
    list: List,
    /// Shown above the table, or with no rows, in its place.
    note: String,
    changes: Option<Vec<Change>>,
}

fn page(title: &'static str, table: &'static str, grid: Grid, absent: &str) -> Page {
    Page {
        title,
        table,
        note: if grid.rows.is_empty() { absent.into() } else { String::new() },
        list: List::new(grid),
        changes: None,
    }
}

pub struct Pages<'a> {
    scopes: Vec<Scope<'a>>,
    pages: Vec<Page>,
    current: usize,
}

pub fn mpi(scope: Scope) -> Pages {
    let waits = waits::waits(&scope);
    let pages = vec![
        page("Routines", "mpi", report::mpi::routines(&scope, ALL), NO_MPI),
        page("Sizes", "mpi-sizes", report::mpi::sizes(&scope, ALL), NO_MPI),
        page("Call sites", "mpi-sites", report::mpi::sites(&scope, ALL), NO_MPI),
        page(
            "Waits",
            "waits",
            report::trace::waits_grid(&scope, waits.as_deref().unwrap_or_default(), ALL),
            if waits.is_ok() { report::trace::NO_WAITS } else { report::NO_TRACE },
        ),
        page(
            "Critical path",
            "critical-path",
            report::trace::critical_path_grid(&scope, ALL),
            report::NO_TRACE,
        ),
    ];
    Pages { scopes: vec![scope], pages, current: 0 }
}

pub fn counters(scope: Scope) -> Pages {
    const UNMARKED: &str = "The program marked no regions. \"rankscope flags --help\" says how to.";
    let metrics = Metrics::new(&scope.profile.formulas);
    let (whole, marked): (Vec<_>, Vec<_>) = counters::summed(&scope.ranks)
        .into_iter()
        .partition(|(region, _)| [counters::RUN, counters::COMPUTE].contains(region));
    let mut pages = vec![
        page("Counters", "stat", report::counters::grid(&metrics, &whole), "Nothing was counted."),
        page(
            "By rank",
            "counters",
            report::counters::spread_grid(
                &scope,
                &metrics,
                whole.last().map_or(counters::RUN, |last| last.0),
            ),
            "Nothing was counted.",
        ),
        page(
            "Regions",
            "regions",
            report::regions::grid(&scope, &regions::over_ranks(&scope), ALL),
            UNMARKED,
        ),
        page("Their counters", "metrics", report::counters::by_region(&metrics, &marked), UNMARKED),
        page("Usage", "stat", report::counters::usage(&scope), "No process was measured."),
    ];
    let missing = health::notes(&scope)
        .into_iter()
        .filter(|note| note.problem == "no_hardware_counters")
        .map(|note| note.text);
    pages[0].note += &itertools::join(
        whole
            .last()
            .into_iter()
            .flat_map(|(_, reading)| report::counters::suggestions(&metrics, reading))
            .chain(missing),
        ". ",
    );
    Pages { scopes: vec![scope], pages, current: 0 }
}

pub fn more(scope: Scope) -> Pages {
    let notes = health::notes(&scope)
        .into_iter()
        .flat_map(|note| (0..).zip(rankscope_analyzer::text::wrap(&note.text, 74)));
    let mut processes = page(
        "Processes",
        "processes",
        report::resources::processes("command", ensemble::processes(&scope), ALL),
        "No process was measured.",
    );
    processes.note.extend(ensemble::ensemble(&scope).map(|found| {
        format!(
            "{}. Cores in use: {}",
            report::resources::describe(&found),
            report::resources::cores_over_time(&found).replace(' ', "\u{A0}")
        )
    }));
    let pages = vec![
        page("OpenMP", "openmp", report::resources::openmp(&scope, ALL), report::NO_OPENMP),
        page("Files", "io", report::resources::files(&scope, ALL), report::NO_FILES),
        processes,
        page("Jobs", "jobs", report::resources::jobs(&scope, ALL), NO_MPI),
        page(
            "Health",
            "health",
            Grid::new(&["<what was not measured, or not exactly"])
                .with(notes, ALL, |(at, line)| vec![format!("{} {line}", if at == 0 { "-" } else { " " })]),
            "Everything asked for was measured.",
        ),
    ];
    Pages { scopes: vec![scope], pages, current: 0 }
}

pub fn differences<'a>(scopes: &[Scope<'a>]) -> Pages<'a> {
    let pages = match Comparison::new(scopes, false) {
        Err(error) => vec![page("Runs", "", Grid::default(), &error.to_string())],
        Ok(comparison) => {
            let changes = |title, table, changes: Vec<Change>| {
                let page = page(
                    title,
                    table,
                    report::compare::changes(table, &changes, ALL),
                    "These runs have no such data.",
                );
                Page {
                    note: if changes.is_empty() { page.note } else { report::compare::basis(&comparison) },
                    changes: Some(changes),
                    ..page
                }
            };
            vec![
                changes("Functions", "function", comparison.functions()),
                page("Runs", "scaling", report::compare::scaling(&comparison), ""),
                changes("MPI", "routine", comparison.mpi()),
                changes("Phases", "phase", comparison.phases()),
            ]
        }
    };
    Pages {
        scopes: scopes.to_vec(),
        current: pages.iter().position(|page| page.list.len() > 0).unwrap_or(0),
        pages,
    }
}

impl Screen for Pages<'_> {
    fn keys(&self) -> Keys {
        &[("←→", "table"), ("↑↓", "move"), ("/", "search"), ("c", "choose ranks")]
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        let count = self.pages.len();
        match *command {
            Command::Right | Command::View => self.current = (self.current + 1) % count,
            Command::Left => self.current = (self.current + count - 1) % count,
            Command::Click(column, 2) => {
                self.current =
                    style::choice_at(self.pages.iter().map(|page| page.title), column).unwrap_or(self.current)
            }
            Command::Back => return Some(Action::Leave),
            _ => return (!self.pages[self.current].list.apply(command)).then_some(Action::NotFound),
        }
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        let (page, [choices, rest]) = (&self.pages[self.current], top(area, 2));
        frame.render_widget(style::choices(self.pages.iter().map(|page| page.title), self.current), choices);
        let lines =
            rankscope_analyzer::text::wrap(&page.note, usize::from(area.width).saturating_sub(2)).len();
        let [note, list] = top(rest, if page.note.is_empty() { 0 } else { lines as u16 + 1 });
        table::say(frame, note, &page.note);
        if page.list.len() > 0 {
            page.list.draw(frame, list, true);
        }
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        let page = Some(&self.pages[self.current]).filter(|page| page.list.len() > 0)?;
        match (&page.changes, page.table) {
            (Some(changes), first) => Some(("changes", tables::compare::changes(first, changes.clone()))),
            (None, "scaling") => {
                Some(("scaling", tables::compare::scaling(&Comparison::new(&self.scopes, false).ok()?)))
            }
            (None, name) => named(&self.scopes[0], name),
        }
    }
}
