//! Sets of ranks, threads or CPUs.

use std::ops::RangeInclusive;
use std::str::FromStr;

use itertools::Itertools;

/// Numbers written as `0-3,8`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NumberSet(Vec<RangeInclusive<u32>>);

impl NumberSet {
    pub fn of(numbers: impl IntoIterator<Item = u32>) -> NumberSet {
        NumberSet::of_ranges(numbers.into_iter().map(|number| number..=number))
    }

    fn of_ranges(ranges: impl Iterator<Item = RangeInclusive<u32>>) -> NumberSet {
        let joined = ranges.sorted_by_key(|range| *range.start()).coalesce(|a, b| {
            match *b.start() <= a.end().saturating_add(1) {
                true => Ok(*a.start()..=*a.end().max(b.end())),
                false => Err((a, b)),
            }
        });
        NumberSet(joined.collect())
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.iter().map(|range| u64::from(range.end() - range.start()) + 1).sum()
    }

    pub fn ranges(&self) -> &[RangeInclusive<u32>] {
        &self.0
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0
            .get(self.0.partition_point(|range| *range.end() < number))
            .is_some_and(|range| range.contains(&number))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    /// `rank 3` or `ranks 0-3,8`, cut short after a few ranges.
    pub fn as_ranks(&self) -> String {
        const MOST: usize = 6;
        let shown = NumberSet(self.0.iter().take(MOST).cloned().collect());
        let plural = if self.iter().nth(1).is_some() { "s" } else { "" };
        format!("rank{plural} {shown}{}", if self.0.len() > MOST { ",…" } else { "" })
    }
}

impl std::fmt::Display for NumberSet {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let range = |range: &RangeInclusive<u32>| match range.start() == range.end() {
            true => range.start().to_string(),
            false => format!("{}-{}", range.start(), range.end()),
        };
        write!(out, "{}", self.0.iter().map(range).format(","))
    }
}

impl FromStr for NumberSet {
    type Err = String;

    fn from_str(text: &str) -> Result<NumberSet, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!RangeInclusive::<u32>::is_empty(&range)).then_some(range)
        };
        let ranges: Option<Vec<_>> = text.trim().trim_end_matches(',').split(',').map(range).collect();
        ranges
            .map(|ranges| NumberSet::of_ranges(ranges.into_iter()))
            .ok_or_else(|| "expected numbers and rising ranges, such as 0-3,8".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_are_read_as_people_type_them() {
        let set: NumberSet = " 8, 0 - 3 ,2-4,".parse().unwrap();
        assert_eq!(set.to_string(), "0-4,8");
        assert_eq!((0..10).filter(|&number| set.contains(number)).collect_vec(), [0, 1, 2, 3, 4, 8]);
        for bad in ["", "3-1", "a", "1,,2", "-1"] {
            assert!(bad.parse::<NumberSet>().is_err(), "{bad:?}");
        }
    }
}
