//! What runs within a phase or a region, from its start to its end.

use std::rc::Rc;

use itertools::Itertools;

use super::cell::{Decimal, Share};
use super::{Block, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::phases::folding::{self, Folded, Slice, Subject};
use crate::base::text;
use crate::model::{Code, FunctionId};

const COLUMNS: usize = 40;
const NAME_ROOM: usize = 37;
const MOST_FUNCTIONS: usize = 5;
/// A function with less of the whole burst is not drawn.
const LEAST_SHARE: f64 = 0.03;

pub static FOLDING: View = View {
    id: "folding",
    title: "Within the phases",
    when_empty: "No phase or region has the 40 samples in 3 bursts or calls that this needs. Run longer, or with --trace or a higher --rate.",
    table: Some(|scope| Ok(table(scope))),
    section: Some(section),
    is_main: true,
    screen: Screen::Own(Tab::Phases),
    ..View::DEFAULT
};

struct Row {
    folded: Rc<Folded>,
    slice: usize,
    function: FunctionId,
    share: f64,
}

fn rows(folded: Folded) -> Vec<Row> {
    let folded = Rc::new(folded);
    let mut rows = Vec::new();
    for (slice, own) in folded.slices.iter().enumerate() {
        rows.extend(own.functions.iter().map(|&(function, share)| Row {
            folded: folded.clone(),
            slice,
            function,
            share,
        }));
    }
    rows
}

fn table<'a>(scope: &Scope<'a>) -> Table<'a> {
    let code = scope.code();
    Table::of(folding::all(scope).into_iter().flat_map(rows))
        .column("phase", |row| {
            if let Subject::Phase(index) = row.folded.subject { Some(index as u32 + 1) } else { None }
        })
        .column("position", |row| Decimal((row.slice as f64 + 0.5) / row.folded.slices.len() as f64))
        .column("function", |row| code.name(row.function))
        .column("share", |row| Share(row.share))
        .column("ipc", |row| row.folded.slices[row.slice].ipc)
        .column("region", |row| {
            if let Subject::Region(path) = &row.folded.subject { Some(path.to_string()) } else { None }
        })
        .column("job", |row| row.folded.job)
        .show_job(scope)
        .show("phase", "phase")
        .show("position", "position")
        .show("share", "share")
        .show("ipc", "IPC")
        .show("function", "function")
        .show("region", "region")
        .build()
}

/// The functions of one phase are mostly of one class, so that is left out first.
fn label(name: &str) -> String {
    match name.rsplit_once("::").filter(|_| text::width(name) > NAME_ROOM && !name.contains(['<', '('])) {
        Some((_, method)) => text::shorten(&format!("…{method}"), NAME_ROOM),
        None => text::shorten(name, NAME_ROOM),
    }
}

/// A caption, a line for each large function, and one for the IPC.
pub fn picture(code: &Code, folded: &Folded) -> Vec<String> {
    let (subject, turn) = match &folded.subject {
        Subject::Phase(index) => (format!("Phase {}", index + 1), "burst"),
        Subject::Region(path) => (text::shorten(path, NAME_ROOM), "call"),
    };
    let (mean, samples, turns) =
        (text::time(folded.mean), text::count(folded.samples, "sample"), text::count(folded.turns, turn));
    let mut lines = vec![format!("{subject}, from its start to {mean}, by {samples} in {turns}:")];
    let line = |height: &dyn Fn(&Slice) -> Option<f64>, name: &str| {
        let slices = (0..COLUMNS).map(|column| &folded.slices[column * folded.slices.len() / COLUMNS]);
        format!("{} {name}", slices.map(|slice| height(slice).map_or(' ', text::bar)).collect::<String>())
    };
    let shares =
        folded.slices.iter().flat_map(|slice| slice.functions.iter().copied()).into_grouping_map().sum();
    let large = shares.into_iter().filter(|&(_, sum)| sum >= LEAST_SHARE * folded.slices.len() as f64);
    let large = large
        .sorted_by(|one, other| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0)))
        .take(MOST_FUNCTIONS);
    let share =
        |slice: &Slice, function| slice.functions.iter().find(|own| own.0 == function).map(|own| own.1);
    let first_slice = |function| folded.slices.iter().position(|slice| share(slice, function).is_some());
    for (function, _) in large.sorted_by_key(|&(function, _)| first_slice(function)) {
        lines.push(line(&|slice| share(slice, function), &label(code.name(function))));
    }
    if let Some(highest) = folded.slices.iter().filter_map(|slice| slice.ipc).reduce(f64::max) {
        lines.push(line(&|slice| Some(slice.ipc? / highest), &format!("IPC, up to {highest:.2}")));
    }
    lines
}

fn section<'a>(scope: &Scope<'a>, most: usize) -> Vec<Block<'a>> {
    let mut lines = Vec::new();
    for folded in folding::all(scope).iter().take(most) {
        lines.extend((!lines.is_empty()).then(String::new));
        lines.extend(scope.has_several_jobs().then(|| format!("Job {}", folded.job)));
        lines.extend(picture(scope.code(), folded));
    }
    lines.into_iter().map(Block::Line).collect()
}
