//! The `rankscope` command.
//!
//! - `commands`: a file for each subcommand.
//! - `launch`: starts a program with the collector in it.
//! - `events`: turns `-e` and `-s` into events to count and formulas to work out.

mod commands;
mod events;
mod launch;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use rankscope_analyzer::Error;
use rankscope_analyzer::base::{pool, text};

use commands::Command;

/// Shows where a parallel program's time goes.
///
/// Put "rankscope run --" before your mpirun line. Nothing needs rebuilding.
#[derive(Parser)]
#[command(name = "rankscope", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// Tells the user something. A closed standard error is no reason to fail.
fn say(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("rankscope: {}\n", text::plain(&message.to_string())).as_bytes());
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let written =
        if let Some(Error::Write(error)) = error.downcast_ref() { Some(error) } else { error.downcast_ref() };
    written.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    // Beside a program, threads would count against its limits, so these start theirs once it has ended.
    let runs_program = matches!(command, Command::Run(_) | Command::Stat(_));
    if !runs_program {
        pool::start();
    }
    match command.execute() {
        Ok(status) => status,
        // The reader, such as `head`, has all it wants.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("{error:#}"));
            error.downcast_ref::<launch::CannotStart>().map_or(ExitCode::FAILURE, launch::CannotStart::status)
        }
    }
}
