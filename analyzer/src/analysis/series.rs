//! The run over time, for all the chosen ranks at once.

use super::{Scope, energy};
use crate::base::text;
use crate::model::Rank;
use crate::model::series::{Figure, Interval, Stretch};

/// What can be drawn against time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Track {
    Cpu,
    Mpi,
    Io,
    Sent,
    Memory,
    Ipc,
    Power,
}

const TRACKS: [Track; 7] =
    [Track::Cpu, Track::Mpi, Track::Io, Track::Sent, Track::Memory, Track::Ipc, Track::Power];
const NANOSECONDS: f64 = 1e9;
/// A share of the time that never reaches this is not drawn.
const LEAST_SHARE: f64 = 0.01;

impl Track {
    pub fn name(self) -> &'static str {
        match self {
            Track::Cpu => "CPU",
            Track::Mpi => "MPI",
            Track::Io => "I/O",
            Track::Sent => "sent",
            Track::Memory => "memory",
            Track::Ipc => "IPC",
            Track::Power => "power",
        }
    }

    fn is_share(self) -> bool {
        matches!(self, Track::Cpu | Track::Mpi | Track::Io)
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Track::Cpu | Track::Mpi | Track::Io => format!("{:.0}%", 100.0 * value),
            Track::Sent => format!("{}/s", text::bytes(value as u64)),
            Track::Memory => text::bytes(value as u64),
            Track::Ipc => format!("{value:.2}"),
            Track::Power => format!("{} W", text::real(value)),
        }
    }
}

/// A track's values in one column, over the ranks that were alive. Those of power are over hosts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Range {
    pub least: f64,
    pub mean: f64,
    pub most: f64,
    count: u32,
}

pub struct Curve {
    pub track: Track,
    pub columns: Vec<Option<Range>>,
}

impl Curve {
    fn add(&mut self, column: usize, value: f64) {
        let none = Range { least: value, mean: 0.0, most: value, count: 0 };
        let range = self.columns[column].get_or_insert(none);
        range.count += 1;
        range.mean += (value - range.mean) / f64::from(range.count);
        range.least = range.least.min(value);
        range.most = range.most.max(value);
    }

    /// The value at the top of a picture of this figure of each column. A share's is at least the whole time.
    pub fn top(&self, figure: fn(&Range) -> f64) -> f64 {
        let greatest = self.columns.iter().flatten().map(figure).fold(0.0, f64::max);
        // Clocks and the kernel's figures differ a little.
        if self.track.is_share() { (greatest - 0.1).ceil().max(1.0) } else { greatest }
    }

    fn is_worth_drawing(&self) -> bool {
        let least = if self.track.is_share() { LEAST_SHARE } else { 0.0 };
        self.columns.iter().flatten().any(|range| range.most > least)
    }
}

/// From the start of the run to the end of the last chosen rank. `None` where there is no series.
pub fn whole(scope: &Scope) -> Option<Stretch> {
    let to = scope.ranks.iter().map(|rank| rank.series.life().to).max().filter(|&to| to > 0)?;
    Some(Stretch { from: 0, to })
}

/// Those of the chosen stretch.
pub fn intervals<'a>(scope: &Scope, rank: &'a Rank) -> impl Iterator<Item = Interval<'a>> + use<'a> {
    let stretch = scope.profile.stretch.unwrap_or(Stretch::ALL);
    rank.series.intervals().filter(move |interval| stretch.contains(interval.time.middle()))
}

/// Its place among a rank's figures, if the rank has counted the event.
pub fn figure_of(rank: &Rank, event: &str) -> Option<Figure> {
    let run = rank.run.as_ref()?;
    let groups = run.events.iter().zip(&run.counts).enumerate();
    let mut events = groups.flat_map(|(index, (events, counts))| {
        events.iter().map(move |one| (one, index == 0 || counts.running > 0))
    });
    events.position(|(one, has_run)| one.name == event && one.refused.is_none() && has_run).map(Figure::Event)
}

fn add_rank(
    curves: &mut [Curve],
    rank: &Rank,
    column: usize,
    time: Stretch,
    counted: Option<(Figure, Figure)>,
) {
    let series = &rank.series;
    let time = time.within(series.life());
    if time.length() == 0 {
        return;
    }
    let amount =
        |figure| series.total_at(figure, time.to).saturating_sub(series.total_at(figure, time.from)) as f64;
    let rate = |figure| amount(figure) / time.length() as f64;
    for curve in curves {
        let value = match curve.track {
            Track::Cpu => Some(rate(Figure::Cpu)),
            Track::Mpi => rank.mpi().map(|_| rate(Figure::Mpi)),
            Track::Io => Some(rate(Figure::Io)),
            Track::Sent => rank.mpi().map(|_| (rate(Figure::Sent) + rate(Figure::OtherSent)) * NANOSECONDS),
            Track::Memory => {
                let inside = series.points.partition_point(|point| point.at <= time.from)
                    ..=series.points.partition_point(|point| point.at < time.to);
                let points = series.points.get(inside).unwrap_or_default();
                points.iter().map(|point| point.resident as f64).reduce(f64::max).filter(|&bytes| bytes > 0.0)
            }
            Track::Ipc => counted.map(|(instructions, cycles)| amount(instructions) / amount(cycles)),
            Track::Power => None,
        };
        if let Some(value) = value.filter(|value| value.is_finite()) {
            curve.add(column, value);
        }
    }
}

/// Those tracks that have something to show, over `stretch` in so many columns.
pub fn curves(scope: &Scope, stretch: Stretch, columns: usize) -> Vec<Curve> {
    let mut curves = TRACKS.map(|track| Curve { track, columns: vec![None; columns] });
    let time_of = |column| Stretch { from: stretch.at(column, columns), to: stretch.at(column + 1, columns) };
    for rank in scope.each_rank() {
        let counted = figure_of(rank, "instructions").zip(figure_of(rank, "cycles"));
        for column in 0..columns {
            add_rank(&mut curves, rank, column, time_of(column), counted);
        }
    }
    let [.., power] = &mut curves;
    for host in energy::hosts(scope) {
        for column in 0..columns {
            if let Some(used) = host.used_in(time_of(column)) {
                power.add(column, used.watts());
            }
        }
    }
    curves.into_iter().filter(Curve::is_worth_drawing).collect()
}
