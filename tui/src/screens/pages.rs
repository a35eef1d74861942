//! Screens that are a few tables, one at a time.

use std::cell::Cell;

use rankscope_analyzer::Scope;
use rankscope_analyzer::advice::compare::Comparison;
use rankscope_analyzer::base::{Result, text};
use rankscope_analyzer::model::{HeapFigure, Measure, Source};
use rankscope_analyzer::views::{self, Tab, Table, VIEWS, View};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::listing::Listing;
use super::{Action, Keys, Screen, top};
use crate::command::Command;
use crate::style;
use crate::table::{self, List};

/// The waits of a large job are millions of rows, which would take seconds and gigabytes to lay out.
const MOST_ROWS: usize = 100_000;

struct Page<'a> {
    title: &'static str,
    id: &'static str,
    /// `None` where there is no table to be had.
    list: Option<List<'a>>,
    /// Shown above the table, or in its place.
    note: String,
    /// The list has only the first of the table's rows.
    is_cut: bool,
}

impl<'a> Page<'a> {
    fn new(
        title: &'static str,
        id: &'static str,
        table: Result<Table<'a>>,
        note: String,
        when_empty: &str,
    ) -> Page<'a> {
        let without_list = |note| Page { title, id, list: None, note, is_cut: false };
        let mut table = match table {
            Ok(table) => table,
            Err(lack) => return without_list(text::as_sentence(&lack.to_string())),
        };
        let first: Vec<_> = table.rows.by_ref().filter(|row| !row.is_detail).take(MOST_ROWS).collect();
        let left_out = table.rows.count_rest();
        let list = List::new(Table::from_rows(table.layout, first));
        if list.len() == 0 {
            return without_list(when_empty.into());
        }
        let note = match left_out {
            0 => note,
            _ => format!(
                "{note} The last {} are not shown; choose fewer ranks to see them.",
                text::count(left_out, "row")
            ),
        };
        Page { title, id, list: Some(list), note, is_cut: left_out > 0 }
    }
}

pub struct Pages<'a> {
    pages: Vec<Page<'a>>,
    current: usize,
    /// The first page whose title was drawn. A narrow screen leaves out those before it.
    first_shown: Cell<usize>,
    /// `None` where runs are compared.
    scope: Option<Scope<'a>>,
    /// The source of a row, which lies over the tables.
    source: Option<Listing<'a>>,
}

impl<'a> Pages<'a> {
    fn place(&self) -> Option<Source> {
        self.pages[self.current].list.as_ref()?.subject()?.place
    }

    fn open_source(&mut self) -> Option<()> {
        let scope = self.scope.as_ref()?;
        let scope = match self.pages[self.current].id {
            "blocked" => &scope.with_measure(Measure::BlockedTime),
            "heap" => &scope.with_measure(Measure::Heap(HeapFigure::Peak)),
            _ => scope,
        };
        self.source = Some(Listing::at(scope, self.place()?));
        Some(())
    }
}

/// A page for each view that names this screen.
pub fn of_tab<'a>(scope: &Scope<'a>, tab: Tab) -> Pages<'a> {
    let page = |view: &&View| match view.screen {
        views::Screen::Page(own, title) if own == tab => {
            Some(Page::new(title, view.id, view.table?(scope), (view.note)(scope), view.when_empty))
        }
        _ => None,
    };
    Pages {
        pages: VIEWS.iter().filter_map(page).collect(),
        current: 0,
        first_shown: Cell::new(0),
        scope: Some(scope.clone()),
        source: None,
    }
}

pub fn differences<'a>(scopes: &[Scope<'a>]) -> Pages<'a> {
    use views::compare::{NO_DATA, basis, changes, scaling};
    let runs = |table| Page::new("Runs", "scaling", table, String::new(), NO_DATA);
    let pages = match Comparison::new(scopes, false) {
        Err(error) => vec![runs(Err(error))],
        Ok(comparison) => {
            let page = |title, table| Page::new(title, "changes", Ok(table), basis(&comparison), NO_DATA);
            vec![
                page("Functions", changes("function", comparison.functions())),
                runs(Ok(scaling(&comparison))),
                page("MPI", changes("routine", comparison.mpi())),
                page("Phases", changes("phase", comparison.phases())),
            ]
        }
    };
    Pages {
        current: pages.iter().position(|page| page.list.is_some()).unwrap_or(0),
        pages,
        first_shown: Cell::new(0),
        scope: None,
        source: None,
    }
}

impl Screen for Pages<'_> {
    fn keys(&self) -> Keys {
        match (&self.source, self.place()) {
            (Some(_), _) => &[("Esc", "back"), ("*", "hottest line"), ("/", "search")],
            (_, Some(_)) => &[
                ("←→", "table"),
                ("↑↓", "move"),
                ("Enter", "source"),
                ("/", "search"),
                ("c", "choose ranks"),
            ],
            _ => &[("←→", "table"), ("↑↓", "move"), ("/", "search"), ("c", "choose ranks")],
        }
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        if let Some(source) = &mut self.source {
            if !matches!(command, Command::Back | Command::Left) {
                return source.apply(command);
            }
            self.source = None;
            return None;
        }
        let count = self.pages.len();
        let opens = self.pages[self.current].list.as_ref().is_some_and(|list| list.cursor.opens(command));
        match *command {
            _ if opens => _ = self.open_source(),
            Command::Right | Command::View => self.current = (self.current + 1) % count,
            Command::Left => self.current = (self.current + count - 1) % count,
            Command::Click(column, 2) => {
                let first = self.first_shown.get();
                let clicked = style::choice_at(self.pages[first..].iter().map(|page| page.title), column);
                self.current = clicked.map_or(self.current, |clicked| first + clicked);
            }
            Command::Back => return Some(Action::Leave),
            _ => {
                if let Command::Reveal(view, _) = *command {
                    self.current = self.pages.iter().position(|page| page.id == view)?;
                }
                let list = self.pages[self.current].list.as_mut()?;
                return (!list.apply(command)).then_some(Action::NotFound);
            }
        }
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if let Some(source) = &self.source {
            return source.draw(frame, area);
        }
        let page = &self.pages[self.current];
        let [choices, rest] = top(area, 2);
        let titles =
            |pages: &[Page], first| style::choices(pages.iter().map(|page| page.title), self.current - first);
        let shows_current =
            |&first: &usize| titles(&self.pages[first..=self.current], first).width() <= area.width.into();
        let first = (0..self.current).find(shows_current).unwrap_or(self.current);
        self.first_shown.set(first);
        frame.render_widget(titles(&self.pages[first..], first), choices);
        let lines = text::wrap(&page.note, usize::from(area.width).saturating_sub(2)).len();
        let [note, list] = top(rest, if page.note.is_empty() { 0 } else { lines as u16 + 1 });
        table::say(frame, note, &page.note);
        if let Some(rows) = &page.list {
            rows.draw(frame, list, true);
        }
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        if let Some(source) = &self.source {
            return Some(("source", source.table()?));
        }
        let page = &self.pages[self.current];
        if let Some((scope, view)) = self.scope.as_ref().zip(views::named(page.id)).filter(|_| page.is_cut) {
            return Some((page.id, view.table?(scope).ok()?));
        }
        Some((page.id, page.list.as_ref()?.table()?))
    }
}
