//! The table of ranks.

use std::cmp::Ordering;
use std::fmt::{self, Write};

use super::Grid;
use crate::overview::mpi_share;
use crate::profile::Rank;
use crate::{Scope, text, traffic};

/// A column, with the value that it is sorted by.
pub struct Column {
    pub heading: &'static str,
    value: for<'a> fn(&Scope, &'a Rank) -> Option<Value<'a>>,
}

impl Column {
    /// Amounts are most usefully sorted greatest first.
    pub fn is_amount(&self) -> bool {
        self.heading != "rank" && !self.heading.starts_with('<')
    }
}

#[derive(PartialEq, PartialOrd)]
enum Value<'a> {
    Seat(u32, u32),
    Text(&'a str),
    Time(u64),
    Bytes(u64),
    Share(f64),
    Hops(f64),
}

pub const COLUMNS: [Column; 13] = [
    Column { heading: "rank", value: |_, rank| Some(Value::Seat(rank.job, rank.number)) },
    Column { heading: "<host", value: |_, rank| rank.host.as_deref().map(Value::Text) },
    Column { heading: "elapsed", value: |_, rank| Some(Value::Time(rank.run.as_ref()?.elapsed)) },
    Column { heading: "user", value: |_, rank| Some(Value::Time(rank.run.as_ref()?.usage?.user)) },
    Column { heading: "system", value: |_, rank| Some(Value::Time(rank.run.as_ref()?.usage?.system)) },
    Column { heading: "MPI", value: |_, rank| Some(Value::Time(rank.mpi()?.inside)) },
    Column { heading: "MPI %", value: |_, rank| mpi_share(rank).map(Value::Share) },
    Column {
        heading: "memory",
        value: |_, rank| Some(Value::Bytes(rank.run.as_ref()?.usage?.max_rss_bytes)),
    },
    Column { heading: "sent", value: |_, rank| rank.bytes_sent().map(Value::Bytes) },
    Column {
        heading: "hops",
        value: |scope, rank| traffic::average_hops(traffic::pairs(scope, rank)).map(Value::Hops),
    },
    Column { heading: "off CPU", value: |_, rank| Some(Value::Time(rank.run.as_ref()?.off_cpu?)) },
    Column { heading: "<state", value: |_, rank| Some(Value::Text(rank.state.name())) },
    Column { heading: "age", value: |_, rank| rank.age().map(Value::Time) },
];

/// The columns in which some rank has a value.
pub fn columns(scope: &Scope) -> Vec<&'static Column> {
    COLUMNS
        .iter()
        .filter(|column| scope.ranks.iter().any(|rank| (column.value)(scope, rank).is_some()))
        .collect()
}

/// Ranks without a value come last either way.
pub fn sorted<'a>(scope: &Scope<'a>, column: &Column, falling: bool) -> Vec<&'a Rank> {
    let mut keyed: Vec<_> = scope.ranks.iter().map(|&rank| ((column.value)(scope, rank), rank)).collect();
    keyed.sort_by(|(a, _), (b, _)| {
        let order = a.partial_cmp(b).unwrap_or(Ordering::Equal);
        a.is_none().cmp(&b.is_none()).then(if falling { order.reverse() } else { order })
    });
    keyed.into_iter().map(|(_, rank)| rank).collect()
}

pub fn grid(scope: &Scope, columns: &[&Column], ranks: &[&Rank], most: usize) -> Grid {
    let headings: Vec<&str> = columns.iter().map(|column| column.heading).collect();
    Grid::new(&headings).with(ranks, most, |rank| {
        let show = |value| match value {
            Value::Seat(..) => scope.label(rank),
            Value::Text(text) => text.to_owned(),
            Value::Time(time) => text::time(time),
            Value::Bytes(bytes) => text::bytes(bytes),
            Value::Share(share) => text::percent(share),
            Value::Hops(hops) => format!("{hops:.2}"),
        };
        columns.iter().map(|column| text::or_dash((column.value)(scope, rank), show)).collect()
    })
}

/// The mean rank's time in computation, in MPI, and in file I/O outside MPI.
pub fn split(ranks: &[&Rank]) -> [u64; 3] {
    let of = |rank: &&Rank| {
        let (run, io) = (rank.run.as_ref()?, crate::io::outside_mpi(rank));
        let (useful, inside) = run.mpi.as_ref().map_or((run.elapsed, 0), |mpi| (mpi.useful(), mpi.inside));
        Some([useful.saturating_sub(io), inside, io.min(useful)])
    };
    let count = ranks.iter().filter_map(of).count().max(1) as u64;
    [0, 1, 2].map(|part| ranks.iter().filter_map(of).map(|times| times[part]).sum::<u64>() / count)
}

/// A row for each host's ranks.
pub fn hosts(hosts: &[Vec<&Rank>]) -> Grid {
    let grid =
        Grid::new(&["<host", "<which", "compute", "in MPI", "memory"]).with(hosts, usize::MAX, |ranks| {
            let memory = ranks
                .iter()
                .filter_map(|rank| rank.usage())
                .map(|usage| usage.max_rss_bytes)
                .reduce(|a, b| a + b);
            let [compute, mpi, _] = split(ranks).map(|time| {
                text::or_dash(ranks.iter().find_map(|rank| rank.run.as_ref()), |_| text::time(time))
            });
            vec![
                ranks[0].host.as_deref().unwrap_or("(unknown)").into(),
                crate::NumberSet::of(ranks.iter().map(|rank| rank.number)).as_ranks(),
                compute,
                mpi,
                text::or_dash(memory, text::bytes),
            ]
        });
    grid.without_empty_columns()
}

pub(super) fn section(scope: &Scope, rows: usize, out: &mut String) -> fmt::Result {
    if scope.ranks.is_empty() {
        return Ok(());
    }
    write!(out, "{}", grid(scope, &columns(scope), &scope.ranks, rows))
}
