//! A rank's running totals at its checkpoints. Moments count from the start of the run.

use itertools::Itertools;

/// The most points that a rank keeps.
pub const MOST_POINTS: usize = 256;

/// A part of the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub from: u64,
    pub to: u64,
}

impl Stretch {
    pub const ALL: Stretch = Stretch { from: 0, to: u64::MAX };

    pub fn length(self) -> u64 {
        self.to.saturating_sub(self.from)
    }

    pub fn middle(self) -> u64 {
        self.from + self.length() / 2
    }

    pub fn contains(self, moment: u64) -> bool {
        (self.from..self.to).contains(&moment)
    }

    /// It may have no length.
    pub fn within(self, other: Stretch) -> Stretch {
        Stretch { from: self.from.max(other.from), to: self.to.min(other.to) }
    }

    /// The least that holds both.
    pub fn around(self, other: Stretch) -> Stretch {
        Stretch { from: self.from.min(other.from), to: self.to.max(other.to) }
    }

    /// The moment so many `parts` of the way through.
    pub fn at(self, part: usize, parts: usize) -> u64 {
        self.from + (u128::from(self.length()) * part as u128 / parts as u128) as u64
    }
}

/// What a point has a running total of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Cpu,
    Mpi,
    Io,
    /// Point to point.
    Sent,
    /// By all other MPI calls.
    OtherSent,
    /// The rank's events follow, group after group.
    Event(usize),
}

impl Figure {
    pub fn index(self) -> usize {
        match self {
            Figure::Cpu => 0,
            Figure::Mpi => 1,
            Figure::Io => 2,
            Figure::Sent => 3,
            Figure::OtherSent => 4,
            Figure::Event(event) => 5 + event,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Point {
    pub at: u64,
    /// The most that is known to have been resident since the point before, or 0 if nothing is known.
    pub resident: u64,
    /// The part of that which other processes may have too.
    pub shared: u64,
    /// By [`Figure`].
    pub totals: Box<[u64]>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Series {
    pub start: u64,
    /// In the order of time.
    pub points: Vec<Point>,
}

/// What happened between two points.
#[derive(Clone, Copy)]
pub struct Interval<'a> {
    pub time: Stretch,
    before: Option<&'a Point>,
    pub end: &'a Point,
}

impl Point {
    fn total(&self, index: usize) -> u64 {
        self.totals.get(index).copied().unwrap_or(0)
    }
}

impl Interval<'_> {
    pub fn amount(&self, figure: Figure) -> u64 {
        let before = self.before.map_or(0, |before| before.total(figure.index()));
        self.end.total(figure.index()).saturating_sub(before)
    }
}

impl Series {
    pub fn life(&self) -> Stretch {
        Stretch { from: self.start, to: self.points.last().map_or(self.start, |last| last.at) }
    }

    fn interval(&self, index: usize) -> Option<Interval<'_>> {
        let end = self.points.get(index)?;
        let before = index.checked_sub(1).map(|before| &self.points[before]);
        let from = before.map_or(self.start, |before| before.at).min(end.at);
        Some(Interval { time: Stretch { from, to: end.at }, before, end })
    }

    pub fn intervals(&self) -> impl Iterator<Item = Interval<'_>> {
        (0..self.points.len()).filter_map(|index| self.interval(index))
    }

    /// `None` outside its life.
    pub fn interval_at(&self, moment: u64) -> Option<Interval<'_>> {
        self.interval(self.points.partition_point(|point| point.at < moment)).filter(|_| moment > self.start)
    }

    /// A total is taken to grow evenly between two points.
    fn total_by_index(&self, index: usize, moment: u64) -> u64 {
        let Some(Interval { time, before, end }) = self.interval_at(moment) else {
            return self.points.last().filter(|last| last.at <= moment).map_or(0, |last| last.total(index));
        };
        let before = before.map_or(0, |before| before.total(index));
        let to_come = (time.to - moment) as f64 / time.length().max(1) as f64;
        end.total(index).saturating_sub((end.total(index).saturating_sub(before) as f64 * to_come) as u64)
    }

    pub fn total_at(&self, figure: Figure, moment: u64) -> u64 {
        self.total_by_index(figure.index(), moment)
    }

    /// Adds that of a child process.
    pub(crate) fn add(&mut self, other: &Series) {
        let Some(width) = self.points.iter().chain(&other.points).map(|point| point.totals.len()).max()
        else {
            return;
        };
        let both = [&*self, other];
        let moments = both.iter().map(|series| series.points.iter().map(|point| point.at)).kmerge();
        let point = |at| {
            let ends = || both.iter().filter_map(|series| Some(series.interval_at(at)?.end));
            let total =
                |index| self.total_by_index(index, at).saturating_add(other.total_by_index(index, at));
            let shared = ends().map(|end| end.shared).max().unwrap_or(0);
            let own = ends().fold(0u64, |sum, end| sum.saturating_add(end.resident - end.shared));
            Point {
                at,
                resident: own.saturating_add(shared),
                shared,
                totals: (0..width).map(total).collect(),
            }
        };
        // The child's memory counts only from its start.
        let moments = moments.merge(other.points.first().map(|_| other.start)).dedup();
        self.points = moments.map(point).collect();
        self.thin(MOST_POINTS);
    }

    pub(crate) fn thin(&mut self, most: usize) {
        let keep_peak = |earlier: &Point, later: &mut Point| {
            if earlier.resident > later.resident {
                later.resident = earlier.resident;
                later.shared = earlier.shared;
            }
        };
        thin(&mut self.points, most, |point| point.at, keep_peak);
    }
}

/// Keeps the last item in each cell of the finest grid that leaves at most so many. All ranks have the same grids.
pub(crate) fn thin<T>(items: &mut Vec<T>, most: usize, at: fn(&T) -> u64, absorb: impl Fn(&T, &mut T)) {
    const FINEST: u64 = 62_500_000;
    /// A checkpoint comes this long after the round moment that it is due at, or sooner.
    const LATENESS: u64 = 20_000_000;
    let cell = |item: &T, width: u64| at(item).saturating_sub(LATENESS).div_ceil(width).max(1);
    let mut widths = std::iter::successors(Some(FINEST), |width| width.checked_mul(2));
    let fits = |&width: &u64| items.iter().map(|item| cell(item, width)).dedup().count() <= most;
    let width = widths.find(fits).unwrap_or(u64::MAX);
    items.dedup_by(|later, kept| {
        let is_same = cell(later, width) == cell(kept, width);
        if is_same {
            absorb(kept, later);
            std::mem::swap(kept, later);
        }
        is_same
    });
}

/// A host's energy over a part of the run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Metered {
    pub time: Stretch,
    pub microjoules: u64,
}

impl Metered {
    /// Its power is taken to be even. `None` if none of it lies there.
    pub fn within(self, stretch: Stretch) -> Option<Metered> {
        let time = self.time.within(stretch);
        let share = time.length() as f64 / self.time.length() as f64;
        (time.length() > 0).then_some(Metered { time, microjoules: (self.microjoules as f64 * share) as u64 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// One that uses a whole core, and has a point each second.
    fn busy(seconds: std::ops::Range<u64>, resident: u64) -> Series {
        let point = |second| {
            let totals = [(second + 1 - seconds.start) * SECOND].into();
            Point { at: (second + 1) * SECOND, resident, shared: 0, totals }
        };
        Series { start: seconds.start * SECOND, points: seconds.clone().map(point).collect() }
    }

    #[test]
    fn two_days_thin_to_a_bounded_series_with_the_same_total_and_peak() {
        let mut series = busy(0..172_800, 5);
        series.points[1234].resident = 9;
        series.thin(MOST_POINTS);
        assert_eq!(series.points.len(), 172_800usize.div_ceil(1024));
        assert_eq!(series.intervals().map(|one| one.amount(Figure::Cpu)).sum::<u64>(), 172_800 * SECOND);
        assert_eq!(series.points.iter().map(|point| point.resident).take(3).collect_vec(), [5, 9, 5]);
    }

    #[test]
    fn a_child_adds_its_time_and_memory_while_it_lives() {
        let mut parent = busy(0..4, 10);
        parent.add(&busy(1..3, 100));
        let rows = parent.intervals().map(|one| (one.amount(Figure::Cpu) / SECOND, one.end.resident));
        assert_eq!(rows.collect_vec(), [(1, 10), (2, 110), (2, 110), (1, 10)]);
    }
}
