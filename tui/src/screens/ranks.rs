//! A row and a bar for each rank, sorted by any column, or for each host or kind of rank.

use itertools::Itertools;
use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::groups;
use rankscope_analyzer::analysis::ledger::{self, Ledger};
use rankscope_analyzer::model::Rank;
use rankscope_analyzer::output::Grid;
use rankscope_analyzer::views::cell::{Kind, Value};
use rankscope_analyzer::views::{self, Tab, Table};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::{Action, Keys, Screen, choose, top};
use crate::command::Command;
use crate::cursor::{self, Cursor};
use crate::style;
use crate::table::{self, List, Sheet};

const VIEWS: [&str; 3] = ["Ranks", "Hosts", "Behaviour"];
/// With more ranks than this, they are grouped to begin with.
const MANY: usize = 256;
const IDS: [&str; 3] = ["ranks", "hosts", "groups"];

struct Grouping<'a> {
    list: List<'a>,
    /// Each group's ranks, and its mean rank's times.
    members: Vec<(Vec<&'a Rank>, Ledger)>,
}

fn mean(scope: &Scope, ranks: &[&Rank]) -> Ledger {
    ledger::mean(scope, ranks).unwrap_or_default()
}

impl<'a> Grouping<'a> {
    fn new(scope: &Scope, table: Table<'a>, groups: impl IntoIterator<Item = Vec<&'a Rank>>) -> Grouping<'a> {
        let members = groups.into_iter().map(|ranks| {
            let mean = mean(scope, &ranks);
            (ranks, mean)
        });
        Grouping { list: List::new(table), members: members.collect() }
    }
}

pub struct Ranks<'a> {
    scope: Scope<'a>,
    /// A row for each of the scope's ranks.
    sheet: Sheet<'a>,
    /// The rows by each column that is shown, rising and falling.
    orders: Vec<[Vec<usize>; 2]>,
    sorted_by: usize,
    falling: bool,
    cursor: Cursor,
    groupings: [Grouping<'a>; 2],
    view: usize,
    longest: u64,
    mean: Ledger,
}

/// Rising and falling. Ranks without a value come last either way.
fn orders(sheet: &Sheet, column: usize) -> [Vec<usize>; 2] {
    let values = sheet.rows.iter().map(|row| row.cells[column].value.clone()).collect_vec();
    let (mut known, unknown): (Vec<usize>, Vec<usize>) =
        (0..values.len()).partition(|&row| values[row] != Value::Empty);
    known.sort_by(|&a, &b| values[a].order(&values[b]));
    let equals = known.chunk_by(|&a, &b| values[a] == values[b]);
    let falling = equals.rev().flatten().chain(&unknown).copied().collect();
    [[known, unknown].concat(), falling]
}

impl<'a> Ranks<'a> {
    pub fn new(scope: Scope<'a>) -> Ranks<'a> {
        let sheet = Sheet::new(views::ranks::ranks(&scope));
        let hosts = groups::hosts(&scope);
        let alike = groups::groups(&scope);
        let view = match (scope.ranks.len(), hosts.len()) {
            (..=MANY, _) => 0,
            (_, 2..) => 1,
            _ => 2,
        };
        Ranks {
            orders: sheet.columns.shown.iter().map(|shown| orders(&sheet, shown.column)).collect(),
            sorted_by: 0,
            falling: false,
            cursor: Cursor::default(),
            view,
            groupings: [
                Grouping::new(&scope, views::ranks::hosts(hosts.clone()), hosts),
                Grouping::new(
                    &scope,
                    views::ranks::groups(&scope, alike.clone()),
                    alike.into_iter().map(|group| group.ranks),
                ),
            ],
            longest: scope.ranks.iter().map(|rank| mean(&scope, &[rank]).total()).max().unwrap_or(0),
            mean: mean(&scope, &scope.ranks),
            sheet,
            scope,
        }
    }

    fn order(&self) -> &[usize] {
        self.orders.get(self.sorted_by).map_or(&[], |orders| &orders[usize::from(self.falling)])
    }

    /// Amounts are most usefully sorted greatest first.
    fn is_sorted_by_amount(&self) -> bool {
        let columns = &self.sheet.columns;
        let column = &columns.columns[columns.shown[self.sorted_by].column];
        column.kind == Kind::Number && column.name != "rank" && column.name != "job"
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
        let count = self.orders.len();
        match (command, self.view.checked_sub(1).map(|at| &mut self.groupings[at])) {
            (Command::Back, _) => return Some(Action::Leave),
            (Command::View, _) => self.view = (self.view + 1) % VIEWS.len(),
            (Command::Reveal(_, subject), _) => {
                let row = self.sheet.find(subject);
                self.view = 0;
                self.cursor.row = self.order().iter().position(|&shown| shown == row).unwrap_or(0);
            }
            (&Command::Click(column, 2), _) => {
                self.view = style::choice_at(VIEWS, column).unwrap_or(self.view)
            }
            (_, Some(grouping)) if grouping.list.cursor.opens(command) => {
                return choose(&grouping.members.get(grouping.list.cursor.row)?.0, Tab::Ranks);
            }
            (_, Some(grouping)) => return (!grouping.list.apply(command)).then_some(Action::NotFound),
            _ if count == 0 => {}
            _ if self.cursor.opens(command) => {
                return choose(&[self.scope.ranks[self.order()[self.cursor.row]]], Tab::Overview);
            }
            (Command::Left | Command::Right, _) => {
                self.sorted_by =
                    (self.sorted_by + if *command == Command::Left { count - 1 } else { 1 }) % count;
                self.falling = self.is_sorted_by_amount();
                self.cursor.row = 0;
            }
            (Command::Reverse, _) => (self.falling, self.cursor.row) = (!self.falling, 0),
            (Command::Search(wanted), _) => {
                let order = &self.orders[self.sorted_by][usize::from(self.falling)];
                let number = wanted.trim().parse::<u32>();
                let is_meant = |row: usize| {
                    number.as_ref().map_or_else(
                        |_| {
                            cursor::contains(
                                self.scope.ranks[order[row]].host.as_deref().unwrap_or_default(),
                                wanted,
                            )
                        },
                        |&number| self.scope.ranks[order[row]].number == number,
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
        let mut lines = vec![style::choices(VIEWS, self.view)];
        lines.extend(style::labelled_bar(" Mean rank ".into(), &self.mean, area.width));
        let [heading, rest] = top(area, lines.len() as u16 + 1);
        frame.render_widget(Paragraph::new(lines), heading);
        let bars = Constraint::Length((area.width / 5).max(area.width.saturating_sub(125)));
        let [figures, bars] = Layout::horizontal([Constraint::Fill(1), bars]).spacing(1).areas(rest);
        let ledgers = match self.view.checked_sub(1).map(|at| &self.groupings[at]) {
            Some(grouping) => {
                grouping.list.draw(frame, figures, true);
                grouping.members[table::window(&grouping.list.cursor, grouping.members.len(), figures)]
                    .iter()
                    .map(|group| group.1)
                    .collect_vec()
            }
            None => {
                table::draw_window(frame, figures, &self.cursor, self.order().len(), |window| {
                    let mut grid = Grid::new(
                        &self.sheet.columns,
                        self.order()[window].iter().map(|&row| &self.sheet.rows[row]),
                    );
                    grid.headings[self.sorted_by].push(if self.falling { '▼' } else { '▲' });
                    grid
                });
                self.order()[table::window(&self.cursor, self.order().len(), figures)]
                    .iter()
                    .map(|&row| mean(&self.scope, &[self.scope.ranks[row]]))
                    .collect()
            }
        };
        let lines = ledgers.iter().map(|ledger| {
            Line::from(style::bar(ledger, self.longest, usize::from(bars.width).saturating_sub(1)))
        });
        frame.render_widget(Paragraph::new(lines.collect_vec()), top(bars, 1)[1]);
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        let table = match self.view.checked_sub(1) {
            Some(grouping) => self.groupings[grouping].list.table()?,
            None => self.sheet.table(self.order().iter().copied()),
        };
        Some((IDS[self.view], table))
    }
}
