//! Divides a thread's running counts between computation and the rest. A reading comes just before its event.

use super::codes::mapping;
use super::definitions::Definitions;
use super::locals::Locals;
use super::records::Fields;
use crate::model::timeline::Lane;

/// No real counter comes near this, and sums over all threads fit in 64 bits.
const GREATEST: u64 = 1 << 56;

/// Each list has a figure for each of the trace's counters.
#[derive(Default)]
pub struct Counters {
    /// `None` for one that this thread has not read.
    pub latest: Vec<Option<u64>>,
    pub compute: Vec<u64>,
    /// As the last call ended, and in the computation since the last that ended a burst.
    resumed: Vec<u64>,
    in_burst: Vec<u64>,
    /// There has been a reading since the last call began or ended.
    is_fresh: bool,
}

impl Counters {
    pub fn new(width: usize) -> Counters {
        let zeros = vec![0; width];
        Counters {
            latest: vec![None; width],
            compute: zeros.clone(),
            resumed: zeros.clone(),
            in_burst: zeros,
            is_fresh: false,
        }
    }

    pub fn read(&mut self, mut fields: Fields, definitions: &Definitions, locals: &Locals) -> Option<()> {
        // What is not a class is a metric of something other than this thread.
        let Some(members) = definitions.metric_classes.get(&locals.shared(mapping::METRICS, fields.id()?))
        else {
            return Some(());
        };
        for member in members.iter().take(fields.byte()?.into()) {
            let (_form, value) = (fields.byte()?, fields.number()?);
            if let Some(column) = definitions.counters.get_index_of(member) {
                self.latest[column] = Some(Some(value).filter(|&value| value < GREATEST)?);
                self.is_fresh = true;
            }
        }
        Some(())
    }

    #[inline]
    pub fn resume_computing(&mut self) {
        if std::mem::take(&mut self.is_fresh) {
            self.resumed.splice(.., self.latest.iter().map(|latest| latest.unwrap_or(0)));
        }
    }

    #[inline]
    pub fn stop_computing(&mut self) {
        if !self.is_fresh {
            return;
        }
        for (latest, resumed, in_burst) in itertools::izip!(&self.latest, &self.resumed, &mut self.in_burst) {
            *in_burst = in_burst.saturating_add(latest.unwrap_or(0).saturating_sub(*resumed));
        }
        self.resume_computing();
    }

    #[inline]
    pub fn end_burst(&mut self, at: u64, lane: &mut Lane) {
        if self.in_burst.iter().all(|&count| count == 0) {
            return;
        }
        if lane.counted.last() < Some(&at) {
            lane.counted.push(at);
            lane.counts.extend(&self.in_burst);
        }
        for (sum, count) in self.compute.iter_mut().zip(&mut self.in_burst) {
            *sum = sum.saturating_add(std::mem::take(count)).min(GREATEST);
        }
    }
}
