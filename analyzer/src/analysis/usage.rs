//! Wall time, and every field of `getrusage` that Linux maintains.

use crate::model::Run;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Time,
    Bytes,
    Count,
}

pub struct Field {
    /// As a column is named.
    pub name: &'static str,
    pub label: &'static str,
    pub unit: Unit,
    pub value: fn(&Run) -> Option<u64>,
}

impl Field {
    /// Over ranks, wall time is the longest and all else adds up.
    pub fn total(&self, spread: &crate::analysis::spread::Spread) -> u64 {
        if self.name == "elapsed_s" { spread.max } else { spread.sum }
    }
}

const fn field(name: &'static str, label: &'static str, unit: Unit, value: fn(&Run) -> Option<u64>) -> Field {
    Field { name, label, unit, value }
}

pub static FIELDS: [Field; 10] = [
    field("elapsed_s", "wall time", Unit::Time, |run| Some(run.elapsed)),
    field("user_s", "user time", Unit::Time, |run| Some(run.usage?.user)),
    field("system_s", "system time", Unit::Time, |run| Some(run.usage?.system)),
    field("max_rss_bytes", "peak memory", Unit::Bytes, |run| Some(run.usage?.max_rss_bytes)),
    field("minor_faults", "minor page faults", Unit::Count, |run| Some(run.usage?.minor_faults)),
    field("major_faults", "major page faults", Unit::Count, |run| Some(run.usage?.major_faults)),
    field("blocks_in", "blocks read", Unit::Count, |run| Some(run.usage?.blocks_in)),
    field("blocks_out", "blocks written", Unit::Count, |run| Some(run.usage?.blocks_out)),
    field("voluntary_switches", "voluntary switches", Unit::Count, |run| Some(run.usage?.voluntary_switches)),
    field("involuntary_switches", "involuntary switches", Unit::Count, |run| {
        Some(run.usage?.involuntary_switches)
    }),
];
