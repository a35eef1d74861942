//! What one location's own definitions say: how its ids and its clock relate to those that all share.

use rustc_hash::FxHashMap;

use super::codes::{local, mapping};
use super::definitions::Clock;
use super::records::Fields;
use crate::model::timeline::LATEST;

#[derive(Default)]
pub struct Locals {
    /// By the kind of thing and its own id. An id that is not here stands for itself.
    ids: FxHashMap<(u8, u32), u32>,
    /// Ticks, each with what was to be added to it.
    offsets: Vec<(u64, i64)>,
}

impl Locals {
    pub fn take(&mut self, kind: u8, mut fields: Fields) -> Option<()> {
        match kind {
            local::MAPPING => {
                let (things, count, form) = (fields.byte()?, fields.number()?, fields.byte()?);
                let is_needed =
                    [mapping::REGIONS, mapping::METRICS, mapping::COMMUNICATORS, mapping::CALLING_CONTEXTS]
                        .contains(&things);
                for index in (0..count).take_while(|_| is_needed) {
                    let own = if form == mapping::DENSE { index as u32 } else { fields.id()? };
                    self.ids.insert((things, own), fields.id()?);
                }
            }
            local::CLOCK_OFFSET => {
                let tick = fields.full()?;
                if self.offsets.last().is_some_and(|&(before, _)| before >= tick) {
                    return None;
                }
                self.offsets.push((tick, fields.number()? as i64));
            }
            _ => {}
        }
        Some(())
    }

    #[inline]
    pub fn shared(&self, things: u8, id: u32) -> u32 {
        if self.ids.is_empty() { id } else { self.ids.get(&(things, id)).copied().unwrap_or(id) }
    }

    /// On the line through the two nearest. As in OTF2's own reader, one alone counts for nothing.
    fn offset_at(&self, tick: u64) -> i64 {
        let Some(last_pair) = self.offsets.len().checked_sub(2) else { return 0 };
        let pair = self.offsets[1..].partition_point(|&(at, _)| at < tick).min(last_pair);
        let [(from, first), (to, second)] = [self.offsets[pair], self.offsets[pair + 1]];
        let slope = second.wrapping_sub(first) as f64 / (to - from) as f64;
        first.saturating_add((slope * tick.wrapping_sub(from) as i64 as f64).round_ties_even() as i64)
    }

    /// Since the start of the trace. `None` if it is later than a timeline can hold.
    #[inline]
    pub fn nanoseconds(&self, tick: u64, clock: Clock) -> Option<u64> {
        let ticks = tick.wrapping_add_signed(self.offset_at(tick)).saturating_sub(clock.first_tick);
        let time = (ticks as f64 * (1e9 / clock.ticks_per_second as f64) + 0.5) as u64;
        (time < LATEST / 2).then_some(time)
    }
}
