use super::{Table, row, seconds};
use crate::phases::{self, iterations};
use crate::{NumberSet, Scope, findings, groups};

pub fn phases<'a>(scope: &'a Scope) -> Table<'a> {
    let code = scope.code();
    let rows = phases::of_jobs(scope).into_iter().flat_map(move |found| {
        (1u32..).zip(found.phases).map(move |(number, phase)| {
            let site = |site| code.caller(site).map(|caller| code.describe(caller));
            row![
                number,
                phase.function(code).map(|function| code.name(function)),
                phase.bursts,
                seconds(phase.total),
                phase.share,
                seconds(phase.total.checked_div(phase.bursts)),
                phase.ipc,
                phase.load_balance,
                phase.cache_mpki,
                phase.sites.and_then(|sites| site(sites.0)),
                phase.sites.and_then(|sites| site(sites.1)),
                found.spmd,
                found.job,
                found.estimate,
            ]
        })
    });
    Table::new(
        "phase function bursts total_s share mean_s ipc load_balance cache_mpki after before spmd_score job estimate",
        rows,
    )
}

pub fn iterations<'a>(scope: &'a Scope) -> Table<'a> {
    let loops = phases::of_jobs(scope)
        .into_iter()
        .filter_map(|found| Some((found.job, iterations::main_loop(scope, &found)?)));
    let rows = loops.flat_map(|(job, found)| {
        found.iterations.into_iter().map(move |turn| {
            row![turn.number, seconds(turn.start), seconds(turn.duration), job, found.rank, found.estimate]
        })
    });
    Table::new("iteration start_s duration_s job rank number_estimated", rows)
}

pub fn groups<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = (1u32..).zip(groups::groups(scope)).map(|(number, group)| {
        let (ranks, function) = (
            NumberSet::of(group.ranks.iter().map(|rank| rank.number)),
            group.hottest.map(|hottest| scope.code().name(hottest.1.function)),
        );
        row![
            number,
            group.ranks[0].job,
            ranks.to_string(),
            group.ranks.len() as u64,
            group.mpi_share,
            function,
            group.is_outlier
        ]
    });
    Table::new("group job ranks count mpi_share function outlier", rows)
}

pub fn findings<'a>(scope: &'a Scope) -> Table<'a> {
    let code = scope.code();
    let rows = findings::findings(scope).into_iter().map(|finding| {
        let (place, (job, rank)) = (finding.place, finding.rank.map(|rank| (rank.job, rank.number)).unzip());
        let file = place.and_then(|place| place.file).map(|file| code.text(file));
        row![
            finding.kind,
            seconds(finding.gain),
            job,
            rank,
            place.map(|place| crate::openmp::as_written(code.name(place.function))),
            file,
            place.and_then(|place| place.line),
            finding.message()
        ]
    });
    Table::new("kind gain_s job rank function file line message", rows)
}
