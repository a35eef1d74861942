//! A function's annotated source or assembly.

use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::calls;
use rankscope_analyzer::base::text;
use rankscope_analyzer::model::{FunctionId, Source};
use rankscope_analyzer::views::{self, Table};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{Action, top};
use crate::command::Command;
use crate::cursor::Cursor;
use crate::table::{self, List};

pub struct Listing<'a> {
    pub function: FunctionId,
    title: String,
    note: Option<String>,
    list: List<'a>,
    hottest: usize,
}

impl<'a> Listing<'a> {
    pub fn new(
        scope: &Scope,
        function: FunctionId,
        listing: Result<calls::Listing, String>,
        sampled: u64,
    ) -> Listing<'a> {
        let listing =
            listing.unwrap_or_else(|reason| calls::Listing { warning: Some(reason), ..Default::default() });
        let hottest = listing
            .rows
            .iter()
            .enumerate()
            .max_by_key(|(_, row)| (row.total, row.own))
            .map_or(0, |(at, _)| at);
        let mut list = List::new(views::listings::table(scope, listing.rows, sampled));
        list.cursor = Cursor::at(hottest);
        Listing {
            function,
            title: format!("{}  {}", scope.code().name(function), text::file_name(&listing.title)),
            note: listing.warning,
            list,
            hottest,
        }
    }

    /// The source of a place, at its line.
    pub fn at(scope: &Scope, place: Source) -> Listing<'a> {
        let source = calls::source_at(scope, place);
        let label = place.line.map(|line| line.to_string());
        let row = source
            .as_ref()
            .ok()
            .and_then(|source| source.rows.iter().position(|row| Some(&row.label) == label.as_ref()));
        let mut listing = Listing::new(scope, place.function, source, calls::Paths::of(scope).total());
        listing.list.cursor = Cursor::at(row.unwrap_or(listing.hottest));
        listing
    }

    pub fn apply(&mut self, command: &Command) -> Option<Action> {
        if *command == Command::HotPath {
            self.list.cursor.row = self.hottest;
        }
        (!self.list.apply(command)).then_some(Action::NotFound)
    }

    pub fn table(&self) -> Option<Table<'_>> {
        self.list.table()
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        let [title, rest] = top(area, 1);
        frame.render_widget(
            Line::from(format!(" {}", text::shorten(&self.title, usize::from(area.width).saturating_sub(2))))
                .bold(),
            title,
        );
        let [note, list] = top(rest, if self.note.is_some() { 3 } else { 1 });
        if let Some(text) = &self.note {
            table::say(frame, note, &format!("Note: {text}."));
        }
        if self.list.len() > 0 {
            self.list.draw(frame, list, true);
        }
    }
}
