//! Follows one writer's checkpoints, and makes its series.

use rankscope_format::records::{Condensed, Counts, Energy, Interval, Record, Resident, Status};

use crate::model::series::{self, Figure, MOST_POINTS, Metered, Point, Series, Stretch};
use crate::model::sums;

/// The ranks of a large job share so many points, but each has a few.
const POINTS_OF_A_JOB: usize = 1 << 19;
const FEWEST_POINTS: usize = 2;
/// No figure of a real process comes near this, and sums of them fit in 64 bits.
const MOST_BYTES: u64 = 1 << 41;

#[derive(Default)]
pub struct Follower {
    pub series: Series,
    pub energy: Vec<Metered>,
    /// Whatever stretch is read.
    pub bytes_written: u64,
    job_size: u32,
    in_files: u64,
    sent: u64,
    sent_in_calls: u64,
    peak: u64,
    /// Those of the checkpoint that is being read.
    resident: Option<Resident>,
    metered: Option<Energy>,
}

/// Each scaled up for the time that it was not on a counter.
fn scaled(counts: &Counts) -> impl Iterator<Item = u64> {
    counts.iter().enumerate().flat_map(|(index, group)| {
        let is_whole = index == 0 || group.running == 0 || group.running >= group.enabled;
        let factor = group.enabled as f64 / group.running as f64;
        group.values.iter().map(move |&value| if is_whole { value } else { (value as f64 * factor) as u64 })
    })
}

/// All that is resident, and the part of that which may be shared.
fn in_bytes(resident: Resident) -> (u64, u64) {
    let [own, shared] = [resident.own_kibibytes, resident.shared_kibibytes]
        .map(|kibibytes| kibibytes.min(MOST_BYTES >> 10) << 10);
    (own + shared, shared)
}

fn points_of_a_rank(job_size: u32) -> usize {
    (POINTS_OF_A_JOB / job_size.max(1) as usize).clamp(FEWEST_POINTS, MOST_POINTS)
}

impl Follower {
    /// `began` is the start of the run, since the Unix epoch. The sums have been checked to fit.
    pub fn observe(&mut self, record: &Record, began: u64) {
        match record {
            Record::Process(process) => {
                self.series.start = process.started.saturating_sub(began).min(1 << 62)
            }
            Record::World(world) => self.job_size = world.size.unwrap_or(0),
            Record::Calls(calls) => self.sent_in_calls += calls.iter().map(|calls| calls.sent).sum::<u64>(),
            Record::Messages(messages) => self.sent += messages.iter().map(|sent| sent.bytes).sum::<u64>(),
            Record::Files(tallies) => {
                self.in_files += tallies.iter().map(sums::file_time).sum::<u64>();
                self.bytes_written += tallies.iter().map(|tally| tally.writes.bytes).sum::<u64>();
            }
            &Record::Resident(resident) => self.resident = Some(resident),
            &Record::Energy(energy) => self.metered = Some(energy),
            Record::Status(status) => self.add_point(status),
            _ => {}
        }
    }

    /// That of the latest checkpoint.
    pub fn now(&self) -> u64 {
        self.series.life().to
    }

    fn add_point(&mut self, status: &Status) {
        let at = (self.series.start + status.elapsed.min(1 << 62)).max(self.now());
        let (now, shared) = self.resident.take().map(in_bytes).unzip();
        let shared = shared.unwrap_or(0);
        // A peak that has risen was reached since the last checkpoint.
        let peak = status.usage.max_rss_bytes.min(MOST_BYTES);
        let risen = if peak > std::mem::replace(&mut self.peak, peak) { peak } else { 0 };

        let mut totals = vec![0; Figure::Event(0).index()];
        totals[Figure::Cpu.index()] = status.usage.user.saturating_add(status.usage.system);
        totals[Figure::Mpi.index()] = status.mpi.as_ref().map_or(0, |mpi| mpi.inside);
        totals[Figure::Io.index()] = self.in_files;
        totals[Figure::Sent.index()] = self.sent;
        totals[Figure::OtherSent.index()] = self.sent_in_calls.saturating_sub(self.sent);
        totals.extend(scaled(&status.counts));
        let resident = now.map_or(0, |now| now.max(risen));
        self.series.points.push(Point { at, resident, shared, totals: totals.into() });
        if self.series.points.len() > 2 * points_of_a_rank(self.job_size) {
            self.finish();
        }
        if let Some(energy) = self.metered.take() {
            self.add_energy(at, energy);
        }
    }

    /// Its moments count from the start of the process.
    pub fn condensed(&self, held: Vec<(u32, Vec<(u64, u64)>)>) -> Condensed {
        let start = self.series.start;
        let mut before = vec![0; self.series.points.last().map_or(0, |last| last.totals.len())];
        let stored = |point: &Point| {
            let changes = point
                .totals
                .iter()
                .zip(&mut before)
                .map(|(&now, before)| now.wrapping_sub(std::mem::replace(before, now)));
            let resident = Resident {
                own_kibibytes: (point.resident - point.shared) >> 10,
                shared_kibibytes: point.shared >> 10,
            };
            Interval { end: point.at - start, resident, amounts: changes.collect() }
        };
        let metered = |part: &Metered| {
            (part.time.to - start, Energy { time: part.time.length(), microjoules: part.microjoules })
        };
        Condensed {
            series: self.series.points.iter().map(stored).collect(),
            energy: self.energy.iter().map(metered).collect(),
            held,
        }
    }

    pub fn restore(&mut self, condensed: Condensed) {
        let start = self.series.start;
        let mut totals = vec![0u64; Figure::Event(0).index()];
        self.series.points.clear();
        for interval in condensed.series {
            totals.resize(totals.len().max(interval.amounts.len()), 0);
            for (total, amount) in totals.iter_mut().zip(interval.amounts) {
                *total = total.wrapping_add(amount);
            }
            let (resident, shared) = in_bytes(interval.resident);
            let at = (start + interval.end.min(1 << 62)).max(self.now());
            self.series.points.push(Point { at, resident, shared, totals: totals[..].into() });
        }
        self.energy.clear();
        for (end, energy) in condensed.energy {
            self.add_energy(start + end.min(1 << 62), energy);
        }
    }

    fn add_energy(&mut self, at: u64, Energy { time, microjoules }: Energy) {
        // The meter is read a little before the status, so parts would seem to overlap.
        let from = at.saturating_sub(time).max(self.energy.last().map_or(0, |last| last.time.to));
        self.energy.push(Metered { time: Stretch { from, to: at }, microjoules: microjoules.min(1 << 50) });
    }

    pub fn finish(&mut self) {
        let most = points_of_a_rank(self.job_size);
        self.series.thin(most);
        self.series.points.shrink_to_fit();
        if self.energy.len() > 2 * most {
            // A gap between two parts, in which the meter was not read, then counts as metered.
            let join = |earlier: &Metered, later: &mut Metered| {
                let gap = later.time.from.saturating_sub(earlier.time.to) as f64;
                let sum = earlier.microjoules.saturating_add(later.microjoules) as f64;
                let metered = (earlier.time.length() + later.time.length()).max(1) as f64;
                later.microjoules = (sum * (1.0 + gap / metered)) as u64;
                later.time.from = earlier.time.from;
            };
            series::thin(&mut self.energy, most, |metered| metered.time.to, join);
        }
    }
}

/// The series of a program goes on from that of the one before `exec`. The kernel's figures run on by themselves.
pub fn continue_from(later: &mut Series, mut earlier: Series) {
    if let Some(last) = earlier.points.last() {
        for point in &mut later.points {
            point.at = point.at.max(last.at);
            for figure in [Figure::Mpi, Figure::Io, Figure::Sent, Figure::OtherSent] {
                let total = &mut point.totals[figure.index()];
                *total = total.saturating_add(last.totals[figure.index()]);
            }
        }
        later.start = earlier.start;
    }
    earlier.points.append(&mut later.points);
    later.points = earlier.points;
    later.thin(MOST_POINTS);
}

/// Several processes may have read a host's meter over the same time, which counts once.
pub fn without_overlaps(mut parts: Vec<Metered>) -> Vec<Metered> {
    parts.sort_by_key(|part| part.time.to);
    let mut covered_until = 0;
    let uncovered = |part: Metered| {
        let from = std::mem::replace(&mut covered_until, part.time.to);
        part.within(Stretch { from, to: u64::MAX })
    };
    parts.into_iter().filter_map(uncovered).collect()
}
