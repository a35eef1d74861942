//! The subcommands, and the options that several of them share.

pub mod analysis;
mod export;
mod output;
mod report;
mod run;
mod view;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Report(report::Report),
    View(view::View),
    Export(export::Export),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Run(run) => return run.execute(),
            Command::Report(report) => report.execute()?,
            Command::View(view) => view.execute()?,
            Command::Export(export) => export.execute()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
