//! The SPMD score: how well the ranks' sequences of phases line up with a typical rank's.

use itertools::Itertools;

use super::Draft;

/// After a mismatch, the sequences are looked at this far ahead for where they agree again.
const LOOK_AHEAD: usize = 12;

fn matches(mut a: &[u32], mut b: &[u32]) -> usize {
    let mut matched = 0;
    while !a.is_empty() && !b.is_empty() {
        let mut skips = (0..=LOOK_AHEAD).flat_map(|both| (0..=both).map(move |first| (first, both - first)));
        let found =
            skips.find(|&(first, second)| a.get(first).is_some_and(|phase| b.get(second) == Some(phase)));
        let (first, second) = found.unwrap_or((0, 0));
        matched += usize::from(found.is_some());
        a = &a[first + 1..];
        b = &b[second + 1..];
    }
    matched
}

pub fn score(rows: &[Draft]) -> Option<f64> {
    let sequences = rows.iter().map(|row| {
        row.pieces.iter().map(|piece| piece.phase).filter(|&phase| phase != u32::MAX).collect_vec()
    });
    let mut sequences = sequences.sorted_by_key(Vec::len).collect_vec();
    let typical = (sequences.len() > 1).then(|| sequences.remove(sequences.len() / 2))?;
    let (matched, length) = sequences.iter().fold((0, 0), |sum, other| {
        (sum.0 + 2 * matches(&typical, other), sum.1 + typical.len() + other.len())
    });
    crate::analysis::spread::ratio(matched as u64, length as u64)
}
