//! The ledger: what every second of each rank went to.

use strum::VariantArray;

use super::cell::{Term, estimate_if, share, time};
use super::table::Length;
use super::{Block, Brief, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::ledger::{self, Ledger, Part};
use crate::analysis::spread::Spread;

pub static TIME: View = View {
    id: "time",
    title: "Time",
    when_empty: "Nothing was timed.",
    table: Some(|scope| Ok(over_ranks(scope))),
    per_rank: Some(|scope| Ok(per_rank(scope))),
    exported: Some(|scope| Ok(per_rank(scope))),
    note: unmeasured,
    section: Some(|scope, _| {
        let mut blocks = bar(scope);
        if !blocks.is_empty() {
            blocks.extend([Block::prose(unmeasured(scope)), Block::LaterTable(over_ranks(scope))]);
        }
        blocks
    }),
    is_main: true,
    brief: Brief::Section(|scope, _| bar(scope)),
    screen: Screen::Page(Tab::More, "Time"),
    is_of_totals: false,
};

fn bar<'a>(scope: &Scope) -> Vec<Block<'a>> {
    Vec::from_iter(ledger::mean(scope, &scope.ranks).filter(|mean| mean.total() > 0).map(Block::Bar))
}

fn unmeasured(scope: &Scope) -> String {
    if scope.ranks.iter().any(|rank| rank.account().is_some()) {
        return String::new();
    }
    "Time asleep, with no core or in the kernel was not measured here, so it counts as computation.".into()
}

fn over_ranks<'a>(scope: &Scope<'a>) -> Table<'a> {
    let mean = ledger::mean(scope, &scope.ranks).unwrap_or_default();
    let spread = |&part: &Part| {
        Some((part, Spread::over(&scope.ranks, |rank| ledger::ledger(scope, rank)?.measured(part))?))
    };
    let rows: Vec<_> =
        Part::VARIANTS.iter().filter_map(spread).filter(|(_, spread)| spread.max > 0).collect();
    Table::of(rows)
        .column("part", |&(part, _)| Term(part.name()))
        .column("share", move |&(part, _)| share(mean.time(part), mean.total()))
        .column("time_s", move |&(part, _)| estimate_if(mean.is_estimate(part), time(mean.time(part))))
        .spread_of_times("time", |&(_, spread)| spread)
        .show("part", "part")
        .show("share", "share")
        .show("time_s", "time")
        .show_if(scope.ranks.len() > 1, "min_time_s", "min")
        .show_if(scope.ranks.len() > 1, "max_time_s", "max")
        .show_if(scope.ranks.len() > 1, "slowest_rank", "most on rank")
        .length(Length::Whole)
        .build()
}

fn per_rank<'a>(scope: &Scope<'a>) -> Table<'a> {
    let all = scope.clone();
    let parts = move |rank| {
        let of_ledger = |ledger: Ledger| Part::VARIANTS.iter().map(move |&part| (part, ledger));
        ledger::ledger(&all, rank).into_iter().flat_map(of_ledger)
    };
    Table::per_rank(scope, parts)
        .column("part", |(_, (part, _))| Term(part.name()))
        .column("time_s", |&(_, (part, ledger))| {
            estimate_if(ledger.is_estimate(part), time(ledger.measured(part)))
        })
        .column("estimate", |&(_, (part, ledger))| ledger.is_estimate(part))
        .column("share", |&(_, (part, ledger))| share(ledger.measured(part)?, ledger.total()))
        .show("part", "part")
        .show("share", "share")
        .show("time_s", "time")
        .details(|&(_, (part, ledger))| ledger.time(part) == 0)
        .build()
}
