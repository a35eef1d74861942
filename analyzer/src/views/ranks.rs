//! The ranks: one by one, by host, and in groups that behave alike.

use super::cell::{Decimal, Share, Term, bytes, time};
use super::spreads::weight;
use super::table::{Length, Subject};
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::groups::{self, Group};
use crate::analysis::waiting::calls;
use crate::analysis::{Scope, mpi, traffic};
use crate::base::NumberSet;
use crate::model::Rank;

/// Fewer ranks than this are read more easily one by one.
const FEWEST_TO_GROUP: usize = 3;
/// The brief report has groups for more ranks than this.
const MOST_ONE_BY_ONE: usize = 4;
const BYTES_SENT: &str =
    "P2P is the bytes sent point to point, which the hops are of; coll. is those sent in collectives.";

pub static RANKS: View = View {
    id: "ranks",
    title: "Ranks",
    when_empty: "No process was measured.",
    table: Some(|scope| Ok(ranks(scope))),
    per_rank: Some(|scope| Ok(ranks(scope))),
    note: |scope| {
        if scope.jobs().any(|(_, job)| job.mpi.is_some()) { BYTES_SENT.into() } else { String::new() }
    },
    brief: Brief::Section(|scope, _| match scope.ranks.len() {
        2..=MOST_ONE_BY_ONE => vec![Block::Table(ranks(scope))],
        _ => Vec::new(),
    }),
    is_main: true,
    screen: Screen::Own(Tab::Ranks),
    ..View::DEFAULT
};

pub static HOSTS: View = View {
    id: "hosts",
    title: "Hosts",
    when_empty: "No process was measured.",
    table: Some(|scope| Ok(hosts(groups::hosts(scope)))),
    screen: Screen::Own(Tab::Ranks),
    ..View::DEFAULT
};

pub static GROUPS: View = View {
    id: "groups",
    title: "Groups of ranks",
    when_empty: "There are too few ranks to group.",
    table: Some(|scope| Ok(groups(scope, groups::groups(scope)))),
    section: Some(|scope, _| {
        if scope.ranks.len() < FEWEST_TO_GROUP {
            return Vec::new();
        }
        vec![Block::Table(groups(scope, groups::groups(scope)))]
    }),
    brief: Brief::Section(|scope, _| match scope.ranks.len() {
        ..=MOST_ONE_BY_ONE => Vec::new(),
        _ => vec![Block::Table(groups(scope, groups::groups(scope)))],
    }),
    is_main: true,
    screen: Screen::Own(Tab::Ranks),
    ..View::DEFAULT
};

fn numbers(ranks: &[&Rank]) -> String {
    NumberSet::of(ranks.iter().map(|rank| rank.number)).to_string()
}

pub fn ranks<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    let networks = scope.clone();
    let jobs = scope.clone();
    Table::of(scope.each_rank())
        .seat(|&rank| Some(rank))
        .column("host", |rank| rank.host.as_deref())
        .column("pid", |rank| rank.run.as_ref().map(|run| run.pid).filter(|&pid| pid != 0))
        .column("elapsed_s", |rank| time(rank.run.as_ref()?.elapsed))
        .column("init_s", |rank| time(rank.mpi()?.init))
        .column("measured_s", |rank| time(rank.mpi()?.measured))
        .column("finalize_s", |rank| time(rank.mpi()?.finalize))
        .column("user_s", |rank| time(rank.usage()?.user))
        .column("system_s", |rank| time(rank.usage()?.system))
        .column("mpi_s", |rank| time(rank.mpi()?.inside))
        .column("max_rss_bytes", |rank| bytes(rank.usage()?.max_rss_bytes))
        .column("bytes_sent", |rank| bytes(rank.bytes_sent()))
        .column("avg_hops", move |rank| traffic::average_hops(traffic::pairs(&networks, rank)).map(Decimal))
        .column("state", |rank| Term(rank.state.name()))
        .column("last_mpi_call", |rank| mpi::last_routine(code, rank))
        .column("off_cpu_s", |rank| time(rank.run.as_ref()?.off_cpu))
        .column("paused_s", |rank| time(rank.mpi()?.paused))
        .column("cpus", |rank| rank.run.as_ref().map(|run| &*run.cpus))
        .column("mpi_share", |rank| rank.mpi_share().map(Share))
        .column("age_s", |rank| time(rank.age()))
        .column("collective_bytes", move |rank| {
            bytes(calls::baselines(&jobs, rank.job).collective_bytes(rank))
        })
        .show_seat(scope)
        .show("host", "host")
        .show("elapsed_s", "elapsed")
        .show("user_s", "user")
        .show("system_s", "system")
        .show("mpi_s", "MPI")
        .show("mpi_share", "MPI %")
        .show("max_rss_bytes", "memory")
        .show("bytes_sent", "P2P")
        .show("collective_bytes", "coll.")
        .show("avg_hops", "hops")
        .show("off_cpu_s", "off CPU")
        .show("state", "state")
        .show("age_s", "age")
        .about(|rank| Subject { seat: Some(rank.seat()), place: None })
        .build()
}

pub fn hosts<'a>(hosts: Vec<Vec<&'a Rank>>) -> Table<'a> {
    let memory = |ranks: &[&Rank]| {
        ranks.iter().filter_map(|rank| Some(rank.usage()?.max_rss_bytes)).reduce(|a, b| a + b)
    };
    Table::of(hosts)
        .column("host", |ranks| ranks[0].host.as_deref())
        .column("ranks", |ranks| numbers(ranks))
        .column("mean_compute_s", |ranks| time(groups::compute_and_mpi(ranks)?.0))
        .column("mean_mpi_s", |ranks| time(groups::compute_and_mpi(ranks)?.1))
        .column("max_rss_bytes", move |ranks| bytes(memory(ranks)))
        .show("host", "host")
        .show("ranks", "ranks")
        .show("mean_compute_s", "compute")
        .show("mean_mpi_s", "in MPI")
        .show("max_rss_bytes", "memory")
        .build()
}

pub fn groups<'a>(scope: &Scope<'a>, groups: Vec<Group<'a>>) -> Table<'a> {
    let code = scope.code();
    let sampled = &scope.profile.sampled;
    Table::of((1u32..).zip(groups))
        .column("group", |(number, _)| *number)
        .column("job", |(_, group)| group.ranks[0].job)
        .column("ranks", |(_, group)| numbers(&group.ranks))
        .column("count", |(_, group)| group.ranks.len() as u64)
        .column("mpi_share", |(_, group)| group.mpi_share.map(Share))
        .column("function", |(_, group)| group.hottest.map(|(_, source)| code.name(source.function)))
        .column("outlier", |(_, group)| group.is_outlier)
        .column(if sampled.is_time() { "function_s" } else { "function_events" }, |(_, group)| {
            group.hottest.map(|(mean, _)| weight(sampled, mean))
        })
        .show_job(scope)
        .show("ranks", "ranks")
        .show("count", "count")
        .show("mpi_share", "MPI %")
        .show(if sampled.is_time() { "function_s" } else { "function_events" }, "each in")
        .show("function", "hottest function")
        .show("outlier", "outlier")
        .length(Length::Whole)
        .build()
}
