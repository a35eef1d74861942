use super::{Table, row, seconds};
use crate::trace::{critical_path, waits};
use crate::{Result, Scope, efficiency};

pub fn efficiency<'a>(scope: &'a Scope) -> Table<'a> {
    let rows = scope.jobs().flat_map(|(job, _)| {
        let scope = scope.of_job(job);
        let factors =
            efficiency::all_factors(&scope).into_iter().map(|factor| row![factor.name, factor.value]);
        let figures = efficiency::efficiency(&scope).into_iter().flat_map(|model| {
            [
                row!["runtime_s", seconds(model.runtime)],
                row!["ideal_runtime_s", seconds(model.ideal)],
                row!["useful_s", seconds(model.useful.sum)],
                row!["useful_instructions", model.instructions],
                row!["useful_cycles", model.cycles],
                row!["ipc", model.ipc()],
                row!["ghz", model.gigahertz()],
            ]
        });
        factors.chain(figures).map(move |row| [row, row![job]].concat())
    });
    Table::new("metric value job", rows)
}

pub fn waits<'a>(scope: &'a Scope) -> Result<Table<'a>> {
    let code = scope.code();
    let rows = waits::waits(scope)?.into_iter().map(|wait| {
        let caller = code.caller(wait.site);
        let [function, cause] =
            [caller, wait.cause].map(|source| source.map(|source| code.name(source.function)));
        let file = caller.and_then(|caller| caller.file).map(|file| code.text(file));
        row![
            wait.kind.name(),
            wait.rank.job,
            wait.rank.number,
            code.innermost(wait.site),
            function,
            seconds(wait.time),
            wait.cause_rank,
            cause,
            wait.count,
            file,
            caller.and_then(|caller| caller.line),
            wait.cause_guessed
        ]
    });
    Ok(Table::new(
        "kind job rank routine function time_s cause_rank cause_function calls file line cause_estimated",
        rows,
    ))
}

pub fn critical_path<'a>(scope: &'a Scope) -> Result<Table<'a>> {
    let rows = critical_path::critical_path(scope)?.into_iter().map(|part| {
        row![
            part.function.map(|function| scope.code().name(function)),
            seconds(part.time),
            part.job,
            part.rank,
            part.guessed
        ]
    });
    Ok(Table::new("function time_s job rank estimate", rows))
}
