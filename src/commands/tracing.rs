//! The options of `run` that ask for a trace, and IBM's variables for the same.

use std::env;

use anyhow::{Context, Result};
use rankscope_analyzer::NumberSet;
use rankscope_analyzer::base::text;
use rankscope_format::settings::Trace;

#[derive(clap::Args)]
#[command(next_help_heading = "Tracing")]
pub struct Tracing {
    /// Also record every MPI call, message, region and sample with its time
    #[arg(long)]
    trace: bool,
    /// Trace only these ranks, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    trace_ranks: Option<NumberSet>,
    /// Stop tracing at this size, which a job's traced ranks share [default: 1GB]
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes)]
    trace_limit: Option<f64>,
    /// Trace only between the program's calls of trace_start() and trace_stop()
    #[arg(long)]
    trace_marked: bool,
}

fn switch(name: &str) -> Option<bool> {
    env::var(name).ok().map(|value| ["yes", "y", "true", "1"].contains(&value.trim().to_lowercase().as_str()))
}

fn number(name: &str) -> Result<Option<u32>> {
    env::var(name)
        .ok()
        .map(|value| value.trim().parse().with_context(|| format!("{name} is \"{value}\", not a number")))
        .transpose()
}

/// How many callers of an MPI call `TRACEBACK_LEVEL` asks for.
pub fn traceback_depth() -> Result<u32> {
    Ok(number("TRACEBACK_LEVEL")?.map_or(1, |level| level.min(63) + 1))
}

impl Tracing {
    pub fn settings(&self) -> Result<Option<Trace>> {
        let all_events = switch("TRACE_ALL_EVENTS");
        if !(self.trace
            || self.trace_marked
            || self.trace_ranks.is_some()
            || self.trace_limit.is_some()
            || all_events == Some(true))
        {
            return Ok(None);
        }
        let last =
            number("TRACE_MAX_RANK")?.filter(|_| switch("TRACE_ALL_TASKS") != Some(true)).unwrap_or(u32::MAX);
        Ok(Some(Trace {
            ranks: self.trace_ranks.as_ref().map_or(vec![0..=last], |ranks| ranks.ranges().to_vec()),
            limit: self.trace_limit.unwrap_or(1e9) as u64,
            marked: self.trace_marked || all_events == Some(false),
        }))
    }
}
