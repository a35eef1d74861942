//! Results as named columns and rows, which is what CSV and JSON are written from.
//! Seconds end in `_s`, fractions run from 0 to 1, and counts are exact.

mod calls;
pub mod compare;
mod counters;
mod mpi;
mod ranks;
mod resources;
mod structure;
mod trace;

use std::borrow::Cow;

use crate::profile::Rank;
use crate::{Result, Scope};

#[derive(Debug, Clone, PartialEq)]
pub enum Cell<'a> {
    /// Not measured, or not applicable.
    Empty,
    Integer(u64),
    Real(f64),
    /// Nanoseconds, written as seconds.
    Seconds(u64),
    Text(Cow<'a, str>),
}

macro_rules! cell_from {
    ($($type:ty => |$value:ident| $cell:expr,)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from($value: $type) -> Cell<'a> {
                $cell
            }
        }
    )*};
}

cell_from! {
    u64 => |value| Cell::Integer(value),
    u32 => |value| Cell::Integer(value.into()),
    bool => |value| Cell::Integer(value.into()),
    f64 => |value| Cell::Real(value),
    &'a str => |value| Cell::Text(value.into()),
    String => |value| Cell::Text(value.into()),
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Cell<'a> {
        value.map_or(Cell::Empty, T::into)
    }
}

pub(crate) fn seconds<'a>(nanoseconds: impl Into<Option<u64>>) -> Cell<'a> {
    nanoseconds.into().map_or(Cell::Empty, Cell::Seconds)
}

/// A row from values of any type that a cell can hold.
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::tables::Cell::from($value)),*] };
}
pub(crate) use row;

/// Rows are made as they are read, so a large job's table is never all in memory.
pub struct Table<'a> {
    pub columns: Vec<&'static str>,
    pub rows: Box<dyn Iterator<Item = Vec<Cell<'a>>> + 'a>,
}

impl<'a> Table<'a> {
    /// `columns` are separated by spaces.
    pub fn new(columns: &'static str, rows: impl IntoIterator<Item = Vec<Cell<'a>>> + 'a) -> Table<'a> {
        Table { columns: columns.split_whitespace().collect(), rows: Box::new(rows.into_iter()) }
    }

    /// Adds more columns, which the rows already have.
    fn and(mut self, columns: &'static str) -> Table<'a> {
        self.columns.extend(columns.split_whitespace());
        self
    }

    /// A table with rows for each chosen rank, which start with its job and rank.
    fn per_rank<R>(scope: &'a Scope, columns: &'static str, rows: impl Fn(&'a Rank) -> R + 'a) -> Table<'a>
    where
        R: IntoIterator<Item = Vec<Cell<'a>>> + 'a,
    {
        let rows = scope.ranks.iter().flat_map(move |rank| {
            rows(rank).into_iter().map(|row| [row![rank.job, rank.number], row].concat())
        });
        let mut table = Table::new(columns, rows);
        table.columns.splice(0..0, ["job", "rank"]);
        table
    }
}

/// The error says what the table needs that the profile lacks.
pub type Builder = for<'a> fn(&'a Scope<'a>) -> Result<Table<'a>>;

macro_rules! always {
    ($table:path) => {
        |scope| Ok($table(scope))
    };
}

pub const TABLES: &[(&str, Builder)] = &[
    ("ranks", always!(ranks::ranks)),
    ("counters", always!(counters::counters)),
    ("metrics", always!(counters::metrics)),
    ("regions", always!(counters::regions)),
    ("stat", always!(counters::stat)),
    ("functions", always!(calls::functions)),
    ("lines", always!(calls::lines)),
    ("libraries", always!(calls::libraries)),
    ("graph", always!(calls::graph)),
    ("mpi", always!(mpi::routines)),
    ("mpi-sizes", always!(mpi::sizes)),
    ("mpi-sites", always!(mpi::sites)),
    ("matrix", always!(mpi::matrix)),
    ("links", always!(mpi::links)),
    ("efficiency", always!(trace::efficiency)),
    ("waits", trace::waits),
    ("critical-path", trace::critical_path),
    ("phases", always!(structure::phases)),
    ("iterations", always!(structure::iterations)),
    ("groups", always!(structure::groups)),
    ("findings", always!(structure::findings)),
    ("openmp", always!(resources::openmp)),
    ("io", always!(resources::io)),
    ("processes", always!(resources::processes)),
    ("jobs", always!(resources::jobs)),
    ("health", always!(ranks::health)),
];

pub fn named(name: &str) -> Option<Builder> {
    TABLES.iter().find(|(known, _)| *known == name).map(|&(_, builder)| builder)
}

pub fn prediction(prediction: &crate::trace::replay::Prediction) -> Table<'static> {
    let machine = prediction.machine;
    let bandwidth = Some(machine.bandwidth).filter(|bandwidth| bandwidth.is_finite());
    let figures =
        row![seconds(prediction.measured), seconds(prediction.predicted), machine.latency / 1e9, bandwidth];
    Table::new("measured_s predicted_s latency_s bytes_per_s", [figures])
}
