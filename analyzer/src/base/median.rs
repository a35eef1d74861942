//! The middle of some whole numbers.

/// The greater of the two in the middle of an even count, and 0 of none.
pub fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    if values.is_empty() { 0 } else { *values.select_nth_unstable(middle).1 }
}
