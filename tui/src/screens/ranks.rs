//! A row and a bar for each rank, sorted by any column, or for each host or kind of rank.

use itertools::Itertools;
use rankscope_analyzer::profile::Rank;
use rankscope_analyzer::report::ranks::{self, Column};
use rankscope_analyzer::report::{self, Grid};
use rankscope_analyzer::tables::Table;
use rankscope_analyzer::{Scope, groups};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::{Action, Keys, Screen, choose, named, top};
use crate::command::Command;
use crate::cursor::{self, Cursor};
use crate::style;
use crate::table::{self, List};

const VIEWS: [&str; 3] = ["Ranks", "Hosts", "Behaviour"];
/// With more ranks than this, they are grouped to begin with.
const MANY: usize = 256;

struct Grouping<'a> {
    list: List,
    /// Each group's ranks, and its mean rank's times.
    members: Vec<(Vec<&'a Rank>, [u64; 3])>,
}

impl<'a> Grouping<'a> {
    fn new(grid: Grid, groups: impl Iterator<Item = Vec<&'a Rank>>) -> Grouping<'a> {
        Grouping {
            list: List::new(grid),
            members: groups
                .map(|ranks| {
                    let split = ranks::split(&ranks);
                    (ranks, split)
                })
                .collect(),
        }
    }
}

pub struct Ranks<'a> {
    scope: Scope<'a>,
    columns: Vec<&'static Column>,
    /// By column, rising and falling.
    orders: Vec<[Vec<&'a Rank>; 2]>,
    sorted_by: usize,
    falling: bool,
    cursor: Cursor,
    groupings: [Grouping<'a>; 2],
    view: usize,
    longest: u64,
}

impl<'a> Ranks<'a> {
    pub fn new(scope: Scope<'a>) -> Ranks<'a> {
        let (columns, alike) = (ranks::columns(&scope), groups::groups(&scope));
        let hosts = scope
            .ranks
            .iter()
            .copied()
            .into_group_map_by(|rank| rank.host.as_deref())
            .into_values()
            .sorted_by_key(|ranks| (ranks[0].job, ranks[0].number))
            .collect_vec();
        Ranks {
            orders: columns
                .iter()
                .map(|column| [false, true].map(|falling| ranks::sorted(&scope, column, falling)))
                .collect(),
            sorted_by: 0,
            falling: false,
            cursor: Cursor::default(),
            view: if scope.ranks.len() <= MANY {
                0
            } else if hosts.len() > 1 {
                1
            } else {
                2
            },
            groupings: [
                Grouping::new(ranks::hosts(&hosts), hosts.iter().cloned()),
                Grouping::new(
                    report::structure::groups_grid(&scope, &alike),
                    alike.into_iter().map(|group| group.ranks),
                ),
            ],
            longest: scope.ranks.iter().map(|rank| ranks::split(&[rank]).iter().sum()).max().unwrap_or(0),
            columns,
            scope,
        }
    }

    fn order(&self) -> &[&'a Rank] {
        self.orders.get(self.sorted_by).map_or(&[], |orders| &orders[usize::from(self.falling)])
    }
}

impl Screen for Ranks<'_> {
    fn keys(&self) -> Keys {
        if self.view == 0 {
            &[("Enter", "open rank"), ("←→", "sort by"), ("v", "group"), ("r", "reverse"), ("/", "find host")]
        } else {
            &[("Enter", "open group"), ("v", "group"), ("/", "search")]
        }
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        let count = self.columns.len();
        match (command, self.view.checked_sub(1).map(|at| &mut self.groupings[at])) {
            (Command::Back, _) => return Some(Action::Leave),
            (Command::View, _) => self.view = (self.view + 1) % VIEWS.len(),
            (&Command::Click(column, 2), _) => {
                self.view = style::choice_at(VIEWS, column).unwrap_or(self.view)
            }
            (_, Some(grouping)) if grouping.list.cursor.opens(command) => {
                return choose(&grouping.members.get(grouping.list.cursor.row)?.0, super::RANKS);
            }
            (_, Some(grouping)) => return (!grouping.list.apply(command)).then_some(Action::NotFound),
            _ if count == 0 => {}
            _ if self.cursor.opens(command) => {
                return choose(&[self.order()[self.cursor.row]], super::OVERVIEW);
            }
            (Command::Left | Command::Right, _) => {
                self.sorted_by =
                    (self.sorted_by + if *command == Command::Left { count - 1 } else { 1 }) % count;
                (self.falling, self.cursor.row) = (self.columns[self.sorted_by].is_amount(), 0);
            }
            (Command::Reverse, _) => (self.falling, self.cursor.row) = (!self.falling, 0),
            (Command::Search(wanted), _) => {
                let (order, number) =
                    (&self.orders[self.sorted_by][usize::from(self.falling)], wanted.trim().parse::<u32>());
                let is_meant = |row: usize| {
                    number.as_ref().map_or_else(
                        |_| cursor::contains(order[row].host.as_deref().unwrap_or_default(), wanted),
                        |&number| order[row].number == number,
                    )
                };
                return (!self.cursor.search(order.len(), is_meant)).then_some(Action::NotFound);
            }
            _ => self.cursor.apply(command, self.scope.ranks.len()),
        }
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if self.scope.ranks.is_empty() {
            return table::say(frame, area, "No process was measured; the overview says why.");
        }
        let [heading, rest] = top(area, 2);
        let mut choices = style::choices(VIEWS, self.view);
        choices.extend(std::iter::once("      ".into()).chain(style::legend(&[
            (style::COMPUTE, "compute"),
            (style::MPI, "MPI"),
            (style::IO, "I/O"),
        ])));
        frame.render_widget(choices, heading);
        let bars = Constraint::Length((area.width / 5).max(area.width.saturating_sub(125)));
        let [figures, bars] = Layout::horizontal([Constraint::Fill(1), bars]).spacing(1).areas(rest);
        let splits = match self.view.checked_sub(1).map(|at| &self.groupings[at]) {
            Some(grouping) => {
                grouping.list.draw(frame, figures, true);
                grouping.members[table::window(&grouping.list.cursor, grouping.members.len(), figures)]
                    .iter()
                    .map(|group| group.1)
                    .collect_vec()
            }
            None => {
                table::draw_window(frame, figures, &self.cursor, self.order().len(), |window| {
                    let mut grid = ranks::grid(&self.scope, &self.columns, &self.order()[window], usize::MAX);
                    grid.headings[self.sorted_by].push(if self.falling { '▼' } else { '▲' });
                    grid
                });
                self.order()[table::window(&self.cursor, self.order().len(), figures)]
                    .iter()
                    .map(|rank| ranks::split(&[rank]))
                    .collect()
            }
        };
        let lines = splits.into_iter().map(|split| {
            Line::from(style::bar(split, self.longest, usize::from(bars.width).saturating_sub(1)))
        });
        frame.render_widget(Paragraph::new(lines.collect_vec()), top(bars, 1)[1]);
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        named(&self.scope, if self.view == 2 { "groups" } else { "ranks" })
    }
}
