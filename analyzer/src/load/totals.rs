//! Checks that a profile's figures fit in 63 bits when all are added up, so that no analysis need
//! check its sums. For time, that is 292 years over all threads.

use std::path::Path;

use rankscope_format::records::{ConstructTally, Record, Usage};

use super::writer::Writer;
use crate::base::Error;
use crate::model::Measure;

#[derive(Clone, Copy)]
enum Figure {
    Samples,
    Blocked,
    Calls,
    CallBytes,
    Messages,
    Usage,
    Regions,
    Times,
    Problems,
    Constructs,
    Heap,
    Files,
}

const FIGURES: usize = Figure::Files as usize + 1;

/// Each holds one kind of figure from the records that add up, or all of those that say how a process stands.
#[derive(Default, Clone, Copy)]
pub struct Totals([u64; FIGURES]);

impl Totals {
    pub fn refusal(path: &Path) -> Error {
        Error::input(
            path,
            "has times or counts that add up to over 2^63; read fewer of its hosts' files at once",
        )
    }

    /// The spare bit leaves room for adding two totals.
    fn add_to(total: &mut u64, values: impl IntoIterator<Item = u64>) -> Option<()> {
        *total = values.into_iter().try_fold(*total, u64::checked_add).filter(|&total| total < 1 << 63)?;
        Some(())
    }

    fn put(&mut self, figure: Figure, values: impl IntoIterator<Item = u64>) -> Option<()> {
        Totals::add_to(&mut self.0[figure as usize], values)
    }

    pub fn add(&mut self, record: &Record, sampled: &Measure) -> Option<()> {
        let unit = sampled.unit();
        match record {
            Record::Blocked(waits) => {
                self.put(Figure::Blocked, waits.iter().flat_map(|wait| [wait.count, wait.time]))
            }
            Record::StillBlocked(waits) => {
                Totals::default().put(Figure::Blocked, waits.iter().flat_map(|wait| [wait.count, wait.time]))
            }
            Record::Samples(samples) | Record::Spins(samples) => self.put(
                Figure::Samples,
                samples.iter().flat_map(|sample| [sample.count, sample.weight.saturating_mul(unit)]),
            ),
            Record::Calls(calls) => {
                self.put(Figure::Calls, calls.iter().flat_map(|calls| [calls.calls, calls.time]))?;
                self.put(Figure::CallBytes, calls.iter().flat_map(|calls| [calls.sent, calls.received]))
            }
            Record::Messages(messages) => {
                self.put(Figure::Messages, messages.iter().flat_map(|sent| [sent.messages, sent.bytes]))
            }
            Record::Constructs(tallies) => self.add_constructs(tallies),
            // Only the last counts, and that is added to the rest.
            Record::Status(status) => Totals::default().add_constructs(&status.constructs),
            Record::Files(tallies) => {
                let transfers = tallies
                    .iter()
                    .flat_map(|tally| [tally.reads, tally.writes])
                    .flat_map(|sums| sums.calls.into_iter().chain([sums.bytes, sums.time]));
                self.put(
                    Figure::Files,
                    transfers.chain(
                        tallies
                            .iter()
                            .flat_map(|tally| [tally.opens, tally.seeks, tally.syncs, tally.other_time]),
                    ),
                )
            }
            _ => Some(()),
        }
    }

    fn add_constructs(&mut self, tallies: &[ConstructTally]) -> Option<()> {
        self.put(
            Figure::Constructs,
            tallies.iter().flat_map(|tally| {
                [tally.calls, tally.wall.saturating_mul(tally.team.max(1).into()), tally.busy, tally.at_locks]
            }),
        )
    }

    fn add_usage(&mut self, usage: &Usage) -> Option<()> {
        let Usage {
            user,
            system,
            max_rss_bytes,
            minor_faults,
            major_faults,
            blocks_in,
            blocks_out,
            voluntary_switches,
            involuntary_switches,
        } = *usage;
        self.put(
            Figure::Usage,
            [
                user,
                system,
                max_rss_bytes,
                minor_faults,
                major_faults,
                blocks_in,
                blocks_out,
                voluntary_switches,
                involuntary_switches,
            ],
        )
    }

    /// Adds the running totals that a writer ended with.
    pub fn add_last(&mut self, writer: &Writer) -> Option<()> {
        writer.outcome.iter().try_for_each(|outcome| {
            Totals::default().add_usage(&outcome.usage).filter(|()| outcome.elapsed < 1 << 62)
        })?;
        for totals in writer.regions.iter().map(|region| &region.totals) {
            self.put(
                Figure::Regions,
                [totals.calls, totals.time.saturating_add(totals.open.unwrap_or(0)).max(totals.own_time)],
            )?;
        }
        self.put(Figure::Times, writer.blocked.iter().map(|blocked| blocked.sample.weight).max())?;
        for path in writer.heap.iter().flat_map(|heap| heap.paths()) {
            let most_held = path.history.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0);
            self.put(Figure::Heap, [path.peak, path.end.max(most_held), path.allocated, path.allocations])?;
        }
        let Some(status) = &writer.standing.status else { return Some(()) };
        let times =
            status.mpi.iter().flat_map(|mpi| [mpi.init, mpi.measured, mpi.inside, mpi.paused, mpi.mixed]);
        self.put(Figure::Times, times.chain([status.elapsed, status.main_elapsed]).max())?;
        self.put(Figure::Problems, status.problems.iter().map(|problem| problem.1))?;
        self.add_usage(&status.usage)
    }

    pub fn join(&mut self, other: Totals) -> Option<()> {
        self.0.iter_mut().zip(other.0).try_for_each(|(total, more)| Totals::add_to(total, [more]))
    }
}
