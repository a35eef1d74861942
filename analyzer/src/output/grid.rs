//! A table as lines of text, which the report prints and the screens draw.

use std::fmt;

use itertools::Itertools;

use crate::base::text;
use crate::views::Table;
use crate::views::cell::{Accuracy, Cell, Kind, Value};
use crate::views::table::{Form, Layout, Length, Row, Shown};

/// The longest that a name is printed.
const NAME_ROOM: usize = 90;
/// The longest that a name is printed as the heading of a column.
const HEADING_ROOM: usize = 22;
const PARAGRAPH_ROOM: usize = 74;
/// Deeper levels are not indented further.
const MAX_INDENT: u64 = 30;
const FEW: usize = 10;
const NOT_MEASURED: &str = "-";

const GAP: usize = 2;
/// A column of names is not squeezed below this while others could be dropped.
const EASY_NAME_ROOM: usize = 32;
const LEAST_NAME_ROOM: usize = 6;
/// The headings of the columns that make way. The first goes first.
const SPARE: [&str; 30] = [
    "syncs",
    "seeks",
    "opens",
    "rate",
    "pid",
    "guess",
    "failed",
    "kind",
    "callers",
    "then",
    "mean",
    "min",
    "module",
    "off CPU",
    "system",
    "received",
    "slowest",
    "max",
    "user",
    "hops",
    "sent",
    "coll.",
    "P2P",
    "MPI",
    "memory",
    "calls",
    "at",
    "called in",
    "until",
    "host",
];

/// A cell as people read it.
pub fn show(cell: &Cell) -> String {
    let signed = |value: f64, show: fn(f64) -> String| {
        format!("{}{}", if value < 0.0 { '-' } else { '+' }, show(value.abs()))
    };
    let value = match cell.value {
        Value::Empty if cell.accuracy == Accuracy::NotCounted => return "not counted".into(),
        Value::Empty => return NOT_MEASURED.into(),
        Value::Id(id) => id.to_string(),
        Value::Count(count) => text::integer(count),
        Value::Time(time) | Value::Clock(time) => text::time(time.0),
        Value::Bytes(bytes) => text::bytes(bytes.0),
        Value::Share(share) => text::percent(share),
        Value::Real(real) => text::real(real),
        Value::Decimal(decimal) => format!("{decimal:.2}"),
        Value::BytesPerSecond(rate) => text::bytes(rate as u64) + "/s",
        Value::TimeChange(change) => signed(change, text::mean_time),
        Value::ShareChange(change) => signed(change, text::percent),
        Value::Flag(flag) => if flag { "yes" } else { "" }.into(),
        Value::Text(ref text) => text.to_string(),
        Value::Term(term) => term.replace('_', " ").replace("openmp", "OpenMP"),
    };
    match cell.accuracy {
        Accuracy::Estimate => format!("~{value}"),
        Accuracy::AtLeast => format!("≥ {value}"),
        Accuracy::Exact | Accuracy::NotCounted => value,
    }
}

pub(super) fn show_in(row: &Row, shown: &Shown) -> String {
    let cell = &row.cells[shown.column];
    match (shown.form, &cell.value) {
        (Form::BlankIfZero, value) if value.is_zero() || *value == Value::Empty => String::new(),
        (Form::Position { line }, Value::Text(path)) if row.cells[line].value != Value::Empty => {
            format!("{}:{}", text::file_name(path), show(&row.cells[line]))
        }
        (Form::Position { .. }, _) => String::new(),
        (Form::Indented { depth }, _) => {
            let Value::Id(depth) = row.cells[depth].value else { return show(cell) };
            " ".repeat(depth.min(MAX_INDENT) as usize) + &show(cell)
        }
        _ => show(cell),
    }
}

/// Leaves out the columns in which these rows have nothing to show.
pub fn without_empty_columns(mut layout: Layout, rows: &[Row]) -> Layout {
    layout
        .shown
        .retain(|shown| rows.iter().any(|row| !matches!(show_in(row, shown).as_str(), NOT_MEASURED | "")));
    layout
}

/// The rows that the report prints of at most `top`, and how many more there are.
pub(super) fn first_rows<'a>(table: &mut Table<'a>, top: usize) -> (Vec<Row<'a>>, usize) {
    let mut visible = table.rows.by_ref().filter(|row| !row.is_detail);
    let rows = match table.layout.length {
        Length::Whole => visible.collect(),
        _ if top == usize::MAX => visible.collect(),
        Length::Top => visible.take(top).collect(),
        Length::Few => visible.take(top.min(FEW)).collect(),
        Length::Greatest(column) => {
            let mut all = visible.enumerate().collect_vec();
            let omitted = all.len().saturating_sub(top);
            all.sort_by(|(_, a), (_, b)| b.cells[column].value.order(&a.cells[column].value));
            all.truncate(top);
            all.sort_by_key(|&(place, _)| place);
            return (all.into_iter().map(|(_, row)| row).collect(), omitted);
        }
        Length::Groups(column) => {
            let groups = visible.by_ref().chunk_by(|row| row.cells[column].clone());
            let mut groups = groups.into_iter();
            let rows = groups.by_ref().take(top).flat_map(|(_, rows)| rows.collect_vec()).collect();
            return (rows, groups.count());
        }
    };
    (rows, table.rows.count_rest())
}

#[derive(Default, Clone)]
pub struct Grid {
    pub headings: Vec<String>,
    pub kinds: Vec<Kind>,
    pub lines: Vec<Vec<String>>,
    /// For each line, the index of the row that it shows.
    pub sources: Vec<usize>,
    /// How many more rows there would have been.
    omitted: usize,
}

impl Grid {
    /// As the report prints it.
    pub fn of(mut table: Table, top: usize) -> Grid {
        let (rows, omitted) = first_rows(&mut table, top);
        Grid { omitted, ..Grid::new(&without_empty_columns(table.layout, &rows), &rows) }
    }

    pub fn new<'r, 'a: 'r>(layout: &Layout, rows: impl IntoIterator<Item = &'r Row<'a>>) -> Grid {
        let mut grid = Grid {
            headings: layout.shown.iter().map(|shown| shown.heading.to_string()).collect(),
            kinds: layout.shown.iter().map(|shown| layout.columns[shown.column].kind).collect(),
            ..Grid::default()
        };
        let mut previous: Option<&Row> = None;
        for (index, row) in rows.into_iter().enumerate() {
            if let (Length::Groups(column), Some(previous)) = (layout.length, previous.replace(row))
                && previous.cells[column] != row.cells[column]
            {
                grid.push(index, vec![String::new(); layout.shown.len()]);
            }
            grid.push_wrapped(index, layout.shown.iter().map(|shown| show_in(row, shown)).collect());
        }
        if layout.is_transposed { grid.transposed() } else { grid }
    }

    fn push(&mut self, source: usize, cells: Vec<String>) {
        self.lines.push(cells);
        self.sources.push(source);
    }

    /// A paragraph, which is always the last column, goes on in more lines.
    fn push_wrapped(&mut self, source: usize, mut cells: Vec<String>) {
        let Some(paragraph) = cells.pop_if(|_| self.kinds.last() == Some(&Kind::Paragraph)) else {
            return self.push(source, cells);
        };
        for (index, line) in text::wrap(&paragraph, PARAGRAPH_ROOM).into_iter().enumerate() {
            let start = if index == 0 { cells.clone() } else { vec![String::new(); cells.len()] };
            self.push(source, [start, vec![if index == 0 { line } else { format!("  {line}") }]].concat());
        }
    }

    /// The first column gives the headings.
    fn transposed(self) -> Grid {
        let column = |index: usize| {
            std::iter::once(&self.headings).chain(&self.lines).map(move |line| line[index].clone())
        };
        let Some(count) = self.headings.len().checked_sub(1) else { return self };
        let heading = |name: String| text::shorten(text::file_name(name.trim_end_matches('/')), HEADING_ROOM);
        Grid {
            headings: column(0).map(heading).collect(),
            kinds: std::iter::once(Kind::Name).chain(self.lines.iter().map(|_| Kind::Number)).collect(),
            lines: (1..=count).map(|index| column(index).collect()).collect(),
            sources: vec![0; count],
            omitted: 0,
        }
    }

    /// Shortens names and drops columns until the lines fit in `room`. Returns the width that they then take.
    pub fn fit(&mut self, widths: &mut Vec<usize>, room: usize) -> usize {
        let taken = |widths: &[usize]| widths.iter().map(|width| width + GAP).sum::<usize>();
        let squeeze = |kinds: &[Kind], widths: &mut Vec<usize>, least: usize| {
            while taken(widths) > room
                && let Some(widest) = (0..widths.len())
                    .filter(|&at| kinds[at] != Kind::Number && widths[at] > least)
                    .max_by_key(|&at| widths[at])
            {
                widths[widest] -= 1;
            }
        };
        for heading in SPARE {
            let mut squeezed = widths.clone();
            squeeze(&self.kinds, &mut squeezed, EASY_NAME_ROOM);
            if taken(&squeezed) <= room {
                break;
            }
            if let Some(column) = self.headings.iter().position(|own| own == heading) {
                widths.remove(column);
                self.remove_column(column);
            }
        }
        squeeze(&self.kinds, widths, LEAST_NAME_ROOM);
        // A number that is cut off would read as another.
        while taken(widths) > room {
            widths.pop();
        }
        taken(widths)
    }

    fn remove_column(&mut self, column: usize) {
        self.headings.remove(column);
        self.kinds.remove(column);
        for line in &mut self.lines {
            line.remove(column);
        }
    }

    pub fn part(&self, lines: std::ops::Range<usize>) -> Grid {
        Grid {
            headings: self.headings.clone(),
            kinds: self.kinds.clone(),
            lines: self.lines[lines.clone()].to_vec(),
            sources: self.sources[lines].to_vec(),
            omitted: 0,
        }
    }

    /// The width that each column would like.
    pub fn widths(&self) -> Vec<usize> {
        let width = |column: usize| {
            let cells = std::iter::once(&self.headings).chain(&self.lines).map(|line| &line[column]);
            cells.map(|cell| text::width(&text::plain(cell))).max().unwrap_or(0).min(NAME_ROOM)
        };
        (0..self.headings.len()).map(width).collect()
    }

    /// One line, with two spaces before each cell. A name that is too long keeps its indent and marker.
    pub fn line(&self, cells: &[String], widths: &[usize]) -> String {
        let mut line = String::new();
        for (cell, &width, &kind) in itertools::izip!(cells, widths, &self.kinds) {
            let name = cell.trim_start_matches([' ', '▾', '▸']);
            let indent = text::clip(&cell[..cell.len() - name.len()], width);
            let room = width.saturating_sub(text::width(&indent));
            let name = if matches!(kind, Kind::Line | Kind::Paragraph) {
                text::clip(name, room)
            } else {
                text::shorten(name, room)
            };
            let padding = " ".repeat(room.saturating_sub(text::width(&name)));
            line += &match kind {
                Kind::Number => format!("  {padding}{indent}{name}"),
                _ => format!("  {indent}{name}{padding}"),
            };
        }
        line
    }

    pub fn has_estimates(&self) -> bool {
        let is_estimate = |(cell, kind): (&String, &Kind)| *kind == Kind::Number && cell.starts_with('~');
        self.lines.iter().any(|line| line.iter().zip(&self.kinds).any(is_estimate))
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let widths = self.widths();
        for cells in std::iter::once(&self.headings).chain(&self.lines) {
            writeln!(out, "{}", self.line(cells, &widths).trim_end())?;
        }
        if self.omitted > 0 {
            writeln!(out, "  … and {} more; --top 0 prints all", text::integer(self.omitted as u64))?;
        }
        if self.has_estimates() {
            writeln!(out, "  ~ marks an estimate.")?;
        }
        Ok(())
    }
}
