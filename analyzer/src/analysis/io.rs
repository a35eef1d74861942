//! File I/O, by file.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_format::records::{FileTally, Transfers};

use crate::model::{Rank, sums};

pub const OTHERS: &str = "(more files)";

pub struct File<'a> {
    pub path: Cow<'a, str>,
    pub through_mpi: bool,
    pub ranks: u64,
    /// `Some` if it was mapped into memory: whether it could be written that way.
    pub mapped: Option<bool>,
    pub sums: FileTally,
}

pub fn calls(transfers: &Transfers) -> u64 {
    transfers.calls.iter().sum()
}

pub use crate::model::sums::file_time as time;

impl File<'_> {
    pub fn bytes_read(&self) -> Option<u64> {
        self.mapped.is_none().then_some(self.sums.reads.bytes)
    }

    pub fn bytes_written(&self) -> Option<u64> {
        (self.mapped != Some(true)).then_some(self.sums.writes.bytes)
    }

    /// Bytes a second, on the mean rank, over all the time that the file took.
    pub fn bandwidth(&self) -> Option<f64> {
        crate::analysis::spread::ratio(self.bytes_read()? + self.bytes_written()?, time(&self.sums))
            .map(|rate| rate * 1e9)
    }
}

/// Summed over the given ranks, by falling time.
pub fn files<'a>(ranks: &[&'a Rank]) -> Vec<File<'a>> {
    let mut files: IndexMap<&[u8], (File, usize)> = IndexMap::new();
    for (index, tally) in
        ranks.iter().enumerate().flat_map(|(index, rank)| rank.files.iter().map(move |tally| (index, tally)))
    {
        let (name, through_mpi) =
            tally.name.as_ref().map_or((&b"(lost)"[..], false), |(name, through_mpi)| (name, *through_mpi));
        let path = if name.is_empty() { OTHERS.into() } else { String::from_utf8_lossy(name) };
        let (file, last) = files.entry(name).or_insert((
            File { path, through_mpi, ranks: 0, mapped: None, sums: FileTally::default() },
            usize::MAX,
        ));
        file.ranks += u64::from(std::mem::replace(last, index) != index);
        file.through_mpi |= through_mpi;
        sums::add_file(&mut file.sums, tally);
    }
    for mapping in ranks.iter().flat_map(|rank| &rank.mappings) {
        if let Some((file, _)) = files.get_mut(&mapping.path[..]) {
            file.mapped = file.mapped.max(Some(mapping.to_write));
        }
    }
    files.into_values().map(|(file, _)| file).sorted_by_key(|file| Reverse(time(&file.sums))).collect()
}

/// A rank's time in I/O that is not MPI's, over all its threads.
pub fn outside_mpi(rank: &Rank) -> u64 {
    rank.files.iter().filter(|tally| tally.name.as_ref().is_none_or(|name| !name.1)).map(time).sum()
}
