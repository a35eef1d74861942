//! Each result as people and scripts get it. A file holds one topic, and declares its views once.
//! The report's sections, the tables of `export` and the browser's pages all come from [`VIEWS`].
//!
//! - [`table`], [`cell`]: what a view is made of. `spreads`: columns that several share.
//! - [`compare`], [`history`], [`replay`], [`mapping`], [`timeline`]: tables that need more than a scope, and so are in no list.

mod blocked;
pub mod cell;
mod communicators;
pub mod compare;
pub mod counters;
mod efficiency;
mod files;
pub mod findings;
pub mod folding;
pub mod functions;
pub mod history;
pub mod listings;
mod loops;
pub mod mapping;
mod memory;
pub mod mpi;
mod openmp;
mod overview;
pub mod phases;
mod processes;
pub mod ranks;
pub mod regions;
pub mod replay;
pub mod series;
mod spreads;
pub mod table;
mod tasks;
mod threads;
pub mod time;
pub mod timeline;
pub mod traffic;
pub mod trees;
pub mod waits;

use crate::analysis::Scope;
use crate::analysis::ledger::Ledger;
use crate::base::Result;
pub use table::Table;

/// In the order of the report.
pub static VIEWS: &[&View] = &[
    &overview::WHEREABOUTS,
    &time::TIME,
    &findings::FINDINGS,
    &overview::OVERVIEW,
    &series::SERIES,
    &efficiency::EFFICIENCY,
    &processes::ENSEMBLE,
    &ranks::RANKS,
    &ranks::HOSTS,
    &ranks::GROUPS,
    &phases::PHASES,
    &folding::FOLDING,
    &loops::LOOPS,
    &loops::ITERATIONS,
    &functions::FUNCTIONS,
    &trees::TREE,
    &trees::BOTTOM_UP,
    &trees::GRAPH,
    &functions::LIBRARIES,
    &functions::LINES,
    &listings::SOURCE,
    &listings::ASSEMBLY,
    &counters::COUNTERS,
    &counters::EXTREMES,
    &regions::REGIONS,
    &counters::METRICS,
    &counters::USAGE,
    &counters::STAT,
    &mpi::ROUTINES,
    &mpi::SIZES,
    &mpi::SITES,
    &communicators::COMMUNICATORS,
    &traffic::MATRIX,
    &traffic::LINKS,
    &waits::WAITS,
    &waits::CRITICAL_PATH,
    &blocked::BLOCKED,
    &openmp::OPENMP,
    &tasks::TASKS,
    &files::FILES,
    &memory::MEMORY,
    &memory::HEAP,
    &threads::THREADS,
    &processes::PROCESSES,
    &processes::JOBS,
    &findings::HEALTH,
];

pub fn named(id: &str) -> Option<&'static View> {
    VIEWS.iter().copied().find(|view| view.id == id)
}

/// The error says what the table needs that the profile lacks.
pub type MakeTable = for<'a> fn(&Scope<'a>) -> Result<Table<'a>>;
/// Gives nothing where there is no data. The number is the most of anything to list.
pub type MakeSection = for<'a> fn(&Scope<'a>, usize) -> Vec<Block<'a>>;

pub struct View {
    /// Its name for `report` and `export`.
    pub id: &'static str,
    pub title: &'static str,
    pub when_empty: &'static str,
    /// The table as the report and the browser show it. Only listings have none.
    pub table: Option<MakeTable>,
    /// The same figures, with rows for each rank.
    pub per_rank: Option<MakeTable>,
    /// What `export` writes by default, if that is not `table`.
    pub exported: Option<MakeTable>,
    /// A sentence to read before the table, or nothing.
    pub note: fn(&Scope) -> String,
    /// Its section of the report, where that is more than the note and the table.
    pub section: Option<MakeSection>,
    /// The report prints it when no section is named, but `--top` is given.
    pub is_main: bool,
    pub brief: Brief,
    pub screen: Screen,
    /// It shows nothing of when things happened, so a trace need not be read for it.
    pub is_of_totals: bool,
}

/// What the default report has of a view.
#[derive(Clone, Copy)]
pub enum Brief {
    Nothing,
    /// The largest rows of its table.
    Table,
    Section(MakeSection),
}

impl Brief {
    /// It shows no more of a table.
    pub const MOST_ROWS: usize = 16;
}

/// Where the browser shows a view.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Screen {
    /// On a screen that is drawn for it.
    Own(Tab),
    /// As one of that screen's tables, under this short title.
    Page(Tab, &'static str),
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Overview,
    Ranks,
    Calls,
    Mpi,
    Matrix,
    Counters,
    Phases,
    Timeline,
    More,
}

/// A part of a section of the report.
pub enum Block<'a> {
    /// It is wrapped, with the label before its first line.
    Prose {
        label: String,
        text: String,
    },
    /// It is printed as it is, as the row of a picture must be.
    Line(String),
    /// The mean rank's time, as a bar with its legend.
    Bar(Ledger),
    Table(Table<'a>),
    /// A table that follows a blank line, unless it has no rows.
    LaterTable(Table<'a>),
}

impl Block<'_> {
    pub fn prose(text: impl Into<String>) -> Self {
        Block::labelled("", text)
    }

    pub fn labelled(label: impl Into<String>, text: impl Into<String>) -> Self {
        Block::Prose { label: label.into(), text: text.into() }
    }
}

impl View {
    /// What a view has unless it says otherwise.
    const DEFAULT: View = View {
        id: "",
        title: "",
        when_empty: "",
        table: None,
        per_rank: None,
        exported: None,
        note: |_| String::new(),
        section: None,
        is_main: false,
        brief: Brief::Nothing,
        screen: Screen::None,
        is_of_totals: false,
    };

    pub fn exported(&self) -> Option<MakeTable> {
        self.exported.or(self.table)
    }

    pub fn tab(&self) -> Option<Tab> {
        match self.screen {
            Screen::Own(tab) | Screen::Page(tab, _) => Some(tab),
            Screen::None => None,
        }
    }
}
