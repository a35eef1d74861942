//! Many runs side by side.

use super::Table;
use super::cell::{Line, Share, Term, Value, estimate_if, time};
use super::table::Length;
use crate::advice::history::{self, Run, Trend};
use crate::base::text;

/// In UTC, as `2027-01-02 13:45:00`.
fn date(nanoseconds: u64) -> Option<String> {
    let moment = jiff::Timestamp::from_nanosecond(nanoseconds.into()).ok().filter(|_| nanoseconds > 0)?;
    Some(moment.strftime("%F %T").to_string())
}

/// The latest first.
pub fn runs(runs: &[Run]) -> Table<'_> {
    Table::of(runs.iter().rev())
        .column("profile", |run| run.profile.as_str())
        .column("began", |run| date(run.digest.began))
        .column("program", |run| Line(run.digest.program.clone()))
        .column("ranks", |run| run.digest.ranks)
        .column("cores", |run| run.digest.cores)
        .column("elapsed_s", |run| time(run.digest.elapsed))
        .column("core_hours", |run| run.digest.core_hours(run.digest.elapsed))
        .column("failed", |run| !run.digest.has_succeeded)
        .column("mpi_share", |run| run.digest.mpi_share.map(Share))
        .column("finding", |run| run.digest.losses.first().map(|(kind, _)| Term(kind)))
        .column("gain_s", |run| estimate_if(true, time(run.digest.losses.first().map(|&(_, gain)| gain))))
        .show("began", "began, in UTC")
        .show("ranks", "ranks")
        .show("elapsed_s", "elapsed")
        .show("mpi_share", "MPI %")
        .show("failed", "failed")
        .show("finding", "first finding")
        .show("gain_s", "gain")
        .show("profile", "profile")
        .show("program", "program")
        .build()
}

pub fn trends(runs: &[Run]) -> Table<'_> {
    Table::of(history::trends(runs))
        .column("program", |trend| Line(trend.runs[0].digest.program.clone()))
        .column("ranks", |trend| trend.runs[0].digest.ranks)
        .column("runs", |trend| trend.runs.len() as u64)
        .column("median_s", |trend| time(trend.median))
        .column("change", |trend| trend.change.map(Value::ShareChange))
        .column("core_hours", Trend::core_hours)
        .column("slower_from", |trend| Some(trend.slowdown.as_ref()?.run.profile.as_str()))
        .column("before_s", |trend| time(trend.slowdown.as_ref()?.before))
        .column("after_s", |trend| time(trend.slowdown.as_ref()?.after))
        .column("function", |trend| Some(trend.slowdown.as_ref()?.function?.0))
        .column("function_change_s", |trend| time(trend.slowdown.as_ref()?.function?.1))
        .show("runs", "runs")
        .show("ranks", "ranks")
        .show("median_s", "median")
        .show("change", "trend")
        .show("core_hours", "core-hours")
        .show("program", "program")
        .build()
}

/// A sentence for each.
pub fn slowdowns(runs: &[Run]) -> Vec<String> {
    let describe = |trend: Trend| {
        let slowdown = trend.slowdown?;
        let digest = &slowdown.run.digest;
        let function =
            slowdown.function.map(|(name, growth)| format!("; {name} takes {} longer", text::time(growth)));
        Some(format!(
            "{} on {} went from {} to {} with {}{}{}.",
            digest.program,
            text::count(digest.ranks, "rank"),
            text::time(slowdown.before),
            text::time(slowdown.after),
            slowdown.run.profile,
            date(digest.began).map(|date| format!(", at {date}")).unwrap_or_default(),
            function.unwrap_or_default()
        ))
    };
    history::trends(runs).into_iter().filter_map(describe).collect()
}

pub fn losses(runs: &[Run]) -> Table<'_> {
    let all: f64 = runs.iter().map(|run| run.digest.core_hours(run.digest.elapsed)).sum();
    Table::of(history::losses(runs))
        .column("cause", |loss| Term(loss.cause))
        .column("runs", |loss| loss.runs)
        .column("core_hours", |loss| estimate_if(true, loss.core_hours))
        .column("share", move |loss| Share(loss.core_hours / all))
        .show("core_hours", "core-hours")
        .show("share", "of all")
        .show("runs", "runs")
        .show("cause", "cause")
        .length(Length::Whole)
        .build()
}
