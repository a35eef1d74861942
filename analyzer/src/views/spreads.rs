//! The columns that tell how a figure varies over the ranks, and the weights of samples in any measure.

use super::cell::{Value, time};
use super::table::Builder;
use crate::analysis::Scope;
use crate::analysis::spread::Spread;
use crate::model::{Bytes, Measure, Nanoseconds};

/// The weight of samples, in its own type.
pub fn weight<'a>(measure: &Measure, weight: u64) -> Value<'a> {
    match measure {
        Measure::CpuTime | Measure::BlockedTime => Value::Time(Nanoseconds(weight)),
        Measure::Event(_) => Value::Count(weight),
        Measure::BytesSent | Measure::Heap(_) => Value::Bytes(Bytes(weight)),
    }
}

/// The column that holds a figure in the scope's measure: `self_s` or `self_events`.
pub fn in_measure(scope: &Scope, figure: &str) -> String {
    format!("{figure}_{}", if scope.measure.is_time() { "s" } else { "events" })
}

type Statistic = fn(&Spread) -> u64;

const STATISTICS: [(&str, Statistic); 3] = [
    ("min", |spread| spread.min),
    ("mean", |spread| spread.mean().round() as u64),
    ("max", |spread| spread.max),
];

impl<'a, T: 'a> Builder<'a, T> {
    /// `FIGURE_s`, which is empty unless the measure is a time.
    pub fn time_weight(self, scope: &Scope, figure: &str, value: impl Fn(&T) -> u64 + 'a) -> Self {
        let is_time = scope.measure.is_time();
        self.column(format!("{figure}_s"), move |item| time(is_time.then(|| value(item))))
    }

    /// `FIGURE_events`, which is empty if the measure is a time.
    pub fn other_weight(self, scope: &Scope, figure: &str, value: impl Fn(&T) -> u64 + 'a) -> Self {
        let measure = scope.measure.clone();
        self.column(format!("{figure}_events"), move |item| {
            (!measure.is_time()).then(|| weight(&measure, value(item)))
        })
    }

    /// Both of those.
    pub fn weight(self, scope: &Scope, figure: &str, value: impl Fn(&T) -> u64 + Copy + 'a) -> Self {
        self.time_weight(scope, figure, value).other_weight(scope, figure, value)
    }

    fn slowest(self, spread: impl Fn(&T) -> Spread<'a> + Copy + 'a) -> Self {
        self.column("slowest_job", move |item| spread(item).highest.map(|rank| rank.job))
            .column("slowest_rank", move |item| spread(item).highest.map(|rank| rank.number))
    }

    /// `min_FIGURE_s`, its mean and its maximum, and the rank that has that.
    pub fn spread_of_times(mut self, figure: &str, spread: impl Fn(&T) -> Spread<'a> + Copy + 'a) -> Self {
        for (name, of) in STATISTICS {
            self = self.column(format!("{name}_{figure}_s"), move |item| time(of(&spread(item))));
        }
        self.slowest(spread)
    }

    /// The same columns, which are empty unless the measure is a time.
    pub fn spread_of_time_weights(
        mut self,
        scope: &Scope,
        figure: &str,
        spread: impl Fn(&T) -> Spread<'a> + Copy + 'a,
    ) -> Self {
        for (name, of) in STATISTICS {
            self = self.time_weight(scope, &format!("{name}_{figure}"), move |item| of(&spread(item)));
        }
        self.slowest(spread)
    }

    pub fn spread_of_other_weights(
        mut self,
        scope: &Scope,
        figure: &str,
        spread: impl Fn(&T) -> Spread<'a> + Copy + 'a,
    ) -> Self {
        for (name, of) in STATISTICS {
            self = self.other_weight(scope, &format!("{name}_{figure}"), move |item| of(&spread(item)));
        }
        self
    }

    /// `column` is the name after `min_`. One rank has no spread to show.
    pub fn show_spread(mut self, scope: &Scope, column: &str) -> Self {
        if scope.ranks.len() <= 1 {
            return self;
        }
        for (name, _) in STATISTICS {
            self = self.show(&format!("{name}_{column}"), name);
        }
        self.show_if(scope.has_several_jobs(), "slowest_job", "in job").show("slowest_rank", "slowest")
    }
}
