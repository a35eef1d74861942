//! Fits c₀ + c₁ × pⁱ × log₂ʲ p to one series of times, as Extra-P does.
//!
//! Each shape is fitted by least squares, and judged by how well it gives each point when fitted to the others alone.
//! Noise is taken to be a share of each time, so short runs weigh as much as long ones.

use std::fmt;

use itertools::Itertools;

use crate::base::text;

/// In twelfths. Those below 0 are for strong scaling, and take no logarithm.
const EXPONENTS: [i32; 27] =
    [-24, -18, -12, -9, -8, -6, -4, -3, 0, 3, 4, 6, 8, 9, 12, 15, 16, 18, 20, 21, 24, 27, 28, 30, 32, 33, 36];
/// Among so many shapes one always fits noise a little, so a term must miss this many times less than a constant does.
const CLEARLY_BETTER: f64 = 2.0;
/// The interval takes in so many standard errors of every shape that misses by at most so many times as much as the
/// best. With five or six sizes, it then holds the truth of nine series in ten.
const STANDARD_ERRORS: f64 = 3.0;
const PLAUSIBLE: f64 = 3.0;
/// Errors below this are those of rounding.
const EXACT: f64 = 1e-6;
/// A time is no surer than this share of the longest, since it may rest on a few samples.
const FINEST: f64 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shape {
    twelfths: i32,
    pub logarithms: u8,
}

impl Shape {
    const CONSTANT: Shape = Shape { twelfths: 0, logarithms: 0 };

    fn all_terms() -> impl Iterator<Item = Shape> {
        let all =
            (0..=2).cartesian_product(EXPONENTS).map(|(logarithms, twelfths)| Shape { twelfths, logarithms });
        all.filter(|&shape| shape != Shape::CONSTANT && (shape.twelfths >= 0 || shape.logarithms == 0))
    }

    pub fn exponent(self) -> f64 {
        f64::from(self.twelfths) / 12.0
    }

    fn at(self, ranks: f64) -> f64 {
        ranks.powf(self.exponent()) * ranks.log2().powi(self.logarithms.into())
    }
}

#[derive(Clone, Copy)]
pub struct Point {
    pub ranks: f64,
    pub seconds: f64,
}

/// In seconds.
#[derive(Clone, Copy)]
pub struct Model {
    pub shape: Shape,
    pub constant: f64,
    pub coefficient: f64,
}

/// A model, with what its standard error follows from.
struct Regression {
    model: Model,
    all_weight: f64,
    mean_term: f64,
    /// Weighted sums of squares: of the terms about their mean, and of what the model misses by.
    spread: f64,
    misses: f64,
    points: usize,
}

impl Regression {
    fn new(shape: Shape, points: &[Point]) -> Regression {
        let longest = points.iter().map(|point| point.seconds).fold(1e-9, f64::max);
        let weight = |point: &Point| {
            // With these, the time says nothing of its own noise. A routine may not be called at all on one rank.
            let is_plain = shape == Shape::CONSTANT || point.seconds == 0.0;
            (if is_plain { longest } else { point.seconds.max(FINEST * longest) }).powi(-2)
        };
        let sum = |figure: &dyn Fn(&Point) -> f64| {
            points.iter().map(|point| weight(point) * figure(point)).sum::<f64>()
        };
        let all_weight = sum(&|_| 1.0);
        let mean_term = sum(&|point| shape.at(point.ranks)) / all_weight;
        let mean_time = sum(&|point| point.seconds) / all_weight;
        let spread = sum(&|point| (shape.at(point.ranks) - mean_term).powi(2));
        let covariance = sum(&|point| (shape.at(point.ranks) - mean_term) * (point.seconds - mean_time));
        let coefficient = if shape == Shape::CONSTANT { 0.0 } else { covariance / spread };
        let model = Model { shape, constant: mean_time - coefficient * mean_term, coefficient };
        let misses = sum(&|point| (point.seconds - model.at(point.ranks)).powi(2));
        Regression { model, all_weight, mean_term, spread, misses, points: points.len() }
    }

    fn standard_error(&self, ranks: f64) -> f64 {
        let shape = self.model.shape;
        let leverage = if shape == Shape::CONSTANT {
            0.0
        } else {
            (shape.at(ranks) - self.mean_term).powi(2) / self.spread
        };
        (self.misses / (self.points - 2) as f64 * (1.0 / self.all_weight + leverage)).sqrt()
    }
}

impl Model {
    fn at(&self, ranks: f64) -> f64 {
        self.constant + self.coefficient * self.shape.at(ranks)
    }
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", if self.constant < 0.0 { "-" } else { "" }, text::real(self.constant.abs()))?;
        if self.shape == Shape::CONSTANT {
            return Ok(());
        }
        write!(
            out,
            " {} {}",
            if self.coefficient < 0.0 { '-' } else { '+' },
            text::real(self.coefficient.abs())
        )?;
        match self.shape.twelfths {
            0 => {}
            12 => write!(out, " p")?,
            _ => write!(out, " p^{}", (self.shape.exponent() * 100.0).round() / 100.0)?,
        }
        write!(out, "{}", ["", " log p", " log² p"][usize::from(self.shape.logarithms)])
    }
}

/// In seconds.
#[derive(Clone, Default)]
pub struct Estimate {
    pub predicted: f64,
    pub low: f64,
    pub high: f64,
    /// For each point, what a fit to the others gives there.
    pub unseen: Vec<f64>,
}

/// The mean share by which those miss the points.
pub fn error(unseen: &[f64], points: &[Point]) -> f64 {
    let miss = |(&given, point): (&f64, &Point)| {
        let mean = (given.abs() + point.seconds) / 2.0;
        if mean == 0.0 { 0.0 } else { (given - point.seconds).abs() / mean }
    };
    unseen.iter().zip(points).map(miss).sum::<f64>() / points.len() as f64
}

struct Candidate {
    model: Model,
    estimate: Estimate,
    error: f64,
}

impl Candidate {
    fn new(shape: Shape, points: &[Point], ranks: f64) -> Candidate {
        let without = |index: usize| {
            let others = [&points[..index], &points[index + 1..]].concat();
            Regression::new(shape, &others).model.at(points[index].ranks)
        };
        let unseen = (0..points.len()).map(without).collect_vec();
        let regression = Regression::new(shape, points);
        let predicted = regression.model.at(ranks);
        let margin = STANDARD_ERRORS * regression.standard_error(ranks);
        Candidate {
            model: regression.model,
            error: error(&unseen, points).max(EXACT),
            estimate: Estimate {
                predicted,
                low: (predicted - margin).max(0.0),
                high: (predicted + margin).max(0.0),
                unseen,
            },
        }
    }
}

/// `points` are of five sizes at least. A shape that would fall below no time at all is out.
pub fn predict(points: &[Point], ranks: f64) -> (Model, Estimate) {
    let constant = Candidate::new(Shape::CONSTANT, points, ranks);
    let terms = Shape::all_terms().map(|shape| Candidate::new(shape, points, ranks));
    let terms = terms.filter(|term| term.estimate.predicted >= 0.0).collect_vec();
    let best = terms.iter().min_by(|one, other| one.error.total_cmp(&other.error));
    let Some(best) = best.filter(|best| CLEARLY_BETTER * best.error < constant.error) else {
        return (constant.model, constant.estimate);
    };
    let mut estimate = best.estimate.clone();
    for rival in terms.iter().filter(|rival| rival.error <= PLAUSIBLE * best.error) {
        estimate.low = estimate.low.min(rival.estimate.low);
        estimate.high = estimate.high.max(rival.estimate.high);
    }
    (best.model, estimate)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_1024(mut time: impl FnMut(f64) -> f64) -> (Model, Estimate) {
        predict(
            &[4.0, 8.0, 16.0, 32.0, 64.0, 128.0].map(|ranks| Point { ranks, seconds: time(ranks) }),
            1024.0,
        )
    }

    #[test]
    fn every_planted_shape_is_found() {
        for shape in Shape::all_terms() {
            let (model, estimate) = on_1024(|ranks| 2.0 + 3.0 * shape.at(ranks));
            assert_eq!(model.shape, shape);
            assert!((estimate.predicted / (2.0 + 3.0 * shape.at(1024.0)) - 1.0).abs() < 1e-6);
        }
        assert_eq!(on_1024(|_| 5.0).0.to_string(), "5.00");
        assert_eq!(on_1024(|_| 0.0).1.high, 0.0);
        assert!(on_1024(|ranks| if ranks == 16.0 { 0.0 } else { 6.0 }).1.predicted >= 4.9);
        assert_eq!(on_1024(|ranks| 2.0 + 3.0 * ranks * ranks.log2()).0.to_string(), "2.00 + 3.00 p log p");
    }

    #[test]
    fn the_interval_holds_the_truth_of_nine_noisy_series_in_ten() {
        let mut random = fastrand::Rng::with_seed(1);
        let truths: [fn(f64) -> f64; 4] =
            [|ranks| 1.0 + 100.0 / ranks, |ranks| 1.0 + ranks.log2(), |ranks| 1.0 + 0.1 * ranks, |_| 3.0];
        let is_held = |truth: &&fn(f64) -> f64| {
            let estimate = on_1024(|ranks| truth(ranks) * (0.98 + 0.04 * random.f64())).1;
            (estimate.low..=estimate.high).contains(&truth(1024.0))
        };
        let held = truths.iter().cycle().take(200).filter(is_held).count();
        assert!(held >= 180, "{held} of 200");
    }
}
