//! A table: named and typed columns for scripts, and a choice of those for people.

use std::borrow::Cow;

use super::cell::{Cell, Kind, Typed};
use crate::analysis::Scope;
use crate::analysis::spread::ratio;
use crate::model::{Rank, Seat, Source};

pub type Name = Cow<'static, str>;

#[derive(Clone)]
pub struct Column {
    /// Seconds end in `_s`.
    pub name: Name,
    pub kind: Kind,
}

/// A column as people see it. It has no values of its own.
#[derive(Clone)]
pub struct Shown {
    pub heading: Name,
    /// An index into the columns, as are those in `form`.
    pub column: usize,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    BlankIfZero,
    /// The column is a path, and is shown as `solver.c:88`.
    Position {
        line: usize,
    },
    Indented {
        depth: usize,
    },
}

/// Which rows the report prints, where there are more than `--top`.
#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Top,
    /// A few say enough, unless all are asked for.
    Few,
    /// Those with the greatest values in this column, in their order.
    Greatest(usize),
    /// The first groups, each of which is a run of rows with one value in this column.
    Groups(usize),
    Whole,
}

#[derive(Clone)]
pub struct Layout {
    pub columns: Vec<Column>,
    pub shown: Vec<Shown>,
    pub length: Length,
    /// People read its rows as columns.
    pub is_transposed: bool,
}

impl Layout {
    #[track_caller]
    pub fn index_of(&self, name: &str) -> usize {
        self.columns
            .iter()
            .position(|column| column.name == name)
            .unwrap_or_else(|| panic!("no column {name}"))
    }
}

/// What a row is about. A finding points to a row by this, and the browser opens it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Subject {
    pub seat: Option<Seat>,
    pub place: Option<Source>,
}

impl Subject {
    /// How many of the rank, the function and the line are the same.
    pub fn likeness(&self, other: &Subject) -> usize {
        let same_rank = self.seat.is_some() && self.seat == other.seat;
        let places = self.place.zip(other.place);
        let same_function = places.is_some_and(|(own, other)| own.function == other.function);
        let same_line = places.is_some_and(|(own, other)| own == other);
        [same_rank, same_function, same_line].into_iter().filter(|&same| same).count()
    }
}

#[derive(Debug, Clone)]
pub struct Row<'a> {
    pub cells: Vec<Cell<'a>>,
    pub subject: Subject,
    /// Only scripts get it.
    pub is_detail: bool,
    /// Its share of the run, by which the brief report chooses rows. It is 1 in a table that is not weighed.
    pub share: f64,
}

pub trait Rows<'a>: Iterator<Item = Row<'a>> {
    /// Counts the rows that people would see of those that are left, without making them.
    fn count_rest(&mut self) -> usize;
}

/// Rows are made as they are read, so a large job's table is never all in memory.
pub struct Table<'a> {
    pub layout: Layout,
    pub rows: Box<dyn Rows<'a> + 'a>,
}

struct Ready<I>(I);

impl<'a, I: Iterator<Item = Row<'a>>> Iterator for Ready<I> {
    type Item = Row<'a>;

    fn next(&mut self) -> Option<Row<'a>> {
        self.0.next()
    }
}

impl<'a, I: Iterator<Item = Row<'a>>> Rows<'a> for Ready<I> {
    fn count_rest(&mut self) -> usize {
        self.filter(|row| !row.is_detail).count()
    }
}

impl<'a> Table<'a> {
    /// A row for each item. Its columns come next.
    pub fn of<T: 'a>(items: impl IntoIterator<Item = T> + 'a) -> Builder<'a, T> {
        Builder {
            layout: Layout {
                columns: Vec::new(),
                shown: Vec::new(),
                length: Length::Top,
                is_transposed: false,
            },
            rows: Lazy {
                items: Box::new(items.into_iter()),
                cells: Vec::new(),
                subject: Box::new(|_| Subject::default()),
                is_detail: Box::new(|_| false),
                share: Box::new(|_| Some(1.0)),
            },
        }
    }

    /// Rows for each chosen rank, which start with its job and rank.
    pub fn per_rank<T: 'a, I: IntoIterator<Item = T> + 'a>(
        scope: &Scope<'a>,
        items: impl Fn(&'a Rank) -> I + 'a,
    ) -> Builder<'a, (&'a Rank, T)> {
        let of_rank = move |rank: &'a Rank| items(rank).into_iter().map(move |item| (rank, item));
        Table::of(scope.each_rank().flat_map(of_rank))
            .seat(|row| Some(row.0))
            .show_seat(scope)
            .about(|row| Subject { seat: Some(row.0.seat()), place: None })
    }

    pub fn from_rows(layout: Layout, rows: impl IntoIterator<Item = Row<'a>> + 'a) -> Table<'a> {
        Table { layout, rows: Box::new(Ready(rows.into_iter())) }
    }
}

type Getter<'a, T, V> = Box<dyn Fn(&T) -> V + 'a>;

struct Lazy<'a, T> {
    items: Box<dyn Iterator<Item = T> + 'a>,
    cells: Vec<Getter<'a, T, Cell<'a>>>,
    subject: Getter<'a, T, Subject>,
    is_detail: Getter<'a, T, bool>,
    share: Getter<'a, T, Option<f64>>,
}

impl<'a, T> Iterator for Lazy<'a, T> {
    type Item = Row<'a>;

    fn next(&mut self) -> Option<Row<'a>> {
        let item = self.items.next()?;
        let cells = self.cells.iter().map(|cell| cell(&item)).collect();
        Some(Row {
            cells,
            subject: (self.subject)(&item),
            is_detail: (self.is_detail)(&item),
            share: (self.share)(&item).unwrap_or(0.0),
        })
    }
}

impl<'a, T> Rows<'a> for Lazy<'a, T> {
    fn count_rest(&mut self) -> usize {
        self.items.by_ref().filter(|item| !(self.is_detail)(item)).count()
    }
}

/// Columns are declared in the order in which scripts get them, and then shown in the order in which people do.
pub struct Builder<'a, T> {
    layout: Layout,
    rows: Lazy<'a, T>,
}

impl<'a, T: 'a> Builder<'a, T> {
    pub fn column<V: Typed<'a>>(mut self, name: impl Into<Name>, value: impl Fn(&T) -> V + 'a) -> Self {
        self.layout.columns.push(Column { name: name.into(), kind: V::KIND });
        self.rows.cells.push(Box::new(move |item| value(item).into_cell()));
        self
    }

    /// The columns `job` and `rank`.
    pub fn seat(self, rank: impl Fn(&T) -> Option<&'a Rank> + Copy + 'a) -> Self {
        self.column("job", move |item| rank(item).map(|rank| rank.job))
            .column("rank", move |item| rank(item).map(|rank| rank.number))
    }

    fn show_as(mut self, name: &str, heading: impl Into<Name>, form: Form) -> Self {
        self.layout.shown.push(Shown { heading: heading.into(), column: self.layout.index_of(name), form });
        self
    }

    pub fn show(self, name: &str, heading: impl Into<Name>) -> Self {
        self.show_as(name, heading, Form::Plain)
    }

    /// Shows the column that was just declared, whose name may be any text.
    pub fn show_last(mut self, heading: impl Into<Name>) -> Self {
        let column = self.layout.columns.len() - 1;
        self.layout.shown.push(Shown { heading: heading.into(), column, form: Form::Plain });
        self
    }

    pub fn show_if(self, is_useful: bool, name: &str, heading: impl Into<Name>) -> Self {
        if is_useful { self.show(name, heading) } else { self }
    }

    pub fn show_unless_zero(self, name: &str, heading: impl Into<Name>) -> Self {
        self.show_as(name, heading, Form::BlankIfZero)
    }

    /// Shows the columns `file` and `line` as one.
    pub fn show_position(self, heading: &'static str) -> Self {
        let line = self.layout.index_of("line");
        self.show_as("file", heading, Form::Position { line })
    }

    /// Indents by the column `depth`.
    pub fn show_indented(self, name: &str, heading: &'static str) -> Self {
        let depth = self.layout.index_of("depth");
        self.show_as(name, heading, Form::Indented { depth })
    }

    pub fn show_job(self, scope: &Scope) -> Self {
        self.show_if(scope.has_several_jobs(), "job", "job")
    }

    pub fn show_seat(self, scope: &Scope) -> Self {
        self.show_job(scope).show("rank", "rank")
    }

    pub fn about(mut self, subject: impl Fn(&T) -> Subject + 'a) -> Self {
        self.rows.subject = Box::new(subject);
        self
    }

    pub fn at_place(self, place: impl Fn(&T) -> Option<Source> + 'a) -> Self {
        self.about(move |item| Subject { seat: None, place: place(item) })
    }

    /// Keeps these rows from people.
    pub fn details(mut self, is_detail: impl Fn(&T) -> bool + 'a) -> Self {
        self.rows.is_detail = Box::new(is_detail);
        self
    }

    pub fn weighed(mut self, share: impl Fn(&T) -> Option<f64> + 'a) -> Self {
        self.rows.share = Box::new(share);
        self
    }

    /// Weighs each row by a time, against that of all the chosen ranks.
    pub fn weighed_by_time(self, scope: &Scope, time: impl Fn(&T) -> u64 + 'a) -> Self {
        let whole = scope.ranks.iter().filter_map(|rank| Some(rank.run.as_ref()?.elapsed)).sum();
        self.weighed(move |item| ratio(time(item), whole).or(Some(1.0)))
    }

    pub fn length(mut self, length: Length) -> Self {
        self.layout.length = length;
        self
    }

    pub fn keeping_greatest(self, name: &str) -> Self {
        let column = self.layout.index_of(name);
        self.length(Length::Greatest(column))
    }

    pub fn in_groups_by(self, name: &str) -> Self {
        let column = self.layout.index_of(name);
        self.length(Length::Groups(column))
    }

    pub fn transposed(mut self) -> Self {
        self.layout.is_transposed = true;
        self
    }

    pub fn build(self) -> Table<'a> {
        Table { layout: self.layout, rows: Box::new(self.rows) }
    }
}
