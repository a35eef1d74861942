//! What only a trace can tell.
//!
//! - [`clocks`]: puts all hosts on one clock.
//! - `steps`: what each call depends on. `sweep`: goes through the calls in an order that respects that.
//! - [`waits`], [`critical_path`], [`replay`]: the analyses. [`activity`]: a lane at any resolution.

pub mod activity;
pub(crate) mod clocks;
pub mod critical_path;
pub mod replay;
mod steps;
mod sweep;
pub mod waits;

use crate::error::refuse;
use crate::profile::timeline::Timeline;
use crate::{Result, Scope};

/// Worked out once, one after another, since each takes much memory.
pub(crate) struct Analysed {
    /// The run time on an ideal network.
    pub ideal: u64,
    /// By call.
    pub waits: Vec<waits::Wait>,
}

impl Timeline {
    pub(crate) fn analysed(&self) -> &Analysed {
        self.analysed.get_or_init(|| {
            let steps = steps::Steps::of(self);
            Analysed {
                ideal: replay::predict(self, &steps, &replay::Machine::IDEAL),
                waits: waits::find(self, &steps),
            }
        })
    }
}

/// The chosen jobs that were traced. `what` starts a sentence, for the refusal.
pub fn traced<'a>(scope: &Scope<'a>, what: &str) -> Result<Vec<(u32, &'a Timeline)>> {
    let traced: Vec<_> = scope
        .jobs()
        .filter(|(_, job)| job.timeline.traced)
        .map(|(number, job)| (number, &job.timeline))
        .collect();
    if traced.is_empty() {
        refuse!("{what} needs a trace; make one with \"rankscope run --trace -- COMMAND\"");
    }
    Ok(traced)
}

/// As `traced`, for results that describe one job.
pub fn only_trace<'a>(scope: &Scope<'a>, what: &str) -> Result<&'a Timeline> {
    traced(scope, what)?;
    Ok(&scope.only_job()?.1.timeline)
}
