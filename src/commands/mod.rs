//! The subcommands, and the options that several of them share.

pub mod analysis;
mod compare;
mod condense;
mod doctor;
mod export;
mod flags;
mod history;
mod manuals;
mod map;
mod output;
mod replay;
mod report;
mod run;
mod stat;
mod tracing;
mod view;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Stat(stat::Stat),
    Report(report::Report),
    View(view::View),
    Export(export::Export),
    Map(map::Map),
    Replay(replay::Replay),
    Compare(compare::Compare),
    History(history::History),
    Condense(condense::Condense),
    Doctor(doctor::Doctor),
    Flags(flags::Flags),
    Manuals(manuals::Manuals),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Run(run) => return run.execute(),
            Command::Stat(stat) => return stat.execute(),
            Command::Report(report) => report.execute()?,
            Command::View(view) => view.execute()?,
            Command::Export(export) => export.execute()?,
            Command::Map(map) => map.execute()?,
            Command::Replay(replay) => replay.execute()?,
            Command::Compare(compare) => return compare.execute(),
            Command::History(history) => history.execute()?,
            Command::Condense(condense) => condense.execute()?,
            Command::Manuals(manuals) => manuals.execute()?,
            Command::Doctor(doctor) => doctor.execute()?,
            Command::Flags(flags) => flags.execute()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
