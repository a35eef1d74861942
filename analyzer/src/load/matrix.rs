//! A matrix of bytes sent, from CSV or from libmpitrace's `send_bytes.matrix`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use itertools::Itertools;
use rankscope_format::records::Messages;

use crate::base::{Error, Result, sheet, text};
use crate::model::{Job, JobId, MAX_RANKS, MpiLibrary, Origin, Packed, Profile, Rank, State};

/// Every rank takes memory, also one that no row names. Beyond so many of those, they must be few beside the others.
const MOST_UNNAMED: usize = 65_536;
const UNNAMED_FOR_EACH_NAMED: usize = 8;

/// Messages and bytes, by source and destination.
type Pairs = BTreeMap<(u32, u32), (u64, u64)>;

fn job(number: usize, rows: impl Iterator<Item = Vec<Messages>>) -> Job {
    let rank = |(rank, row)| Rank {
        job: JobId(number as u32),
        number: rank,
        state: State::Finished,
        messages: Some(Packed::from_iter(row)),
        ..Rank::default()
    };
    Job { mpi: Some(MpiLibrary::UNNAMED), ranks: (0..).zip(rows).map(rank).collect(), ..Job::default() }
}

fn check_that_ranks_are_named(path: &Path, jobs: &BTreeMap<u64, Pairs>, ranks: usize) -> Result<()> {
    let named_in = |pairs: &Pairs| {
        pairs.keys().flat_map(|&(source, destination)| [source, destination]).unique().count()
    };
    if ranks > MOST_UNNAMED {
        let named: usize = jobs.values().map(named_in).sum();
        if ranks - named > MOST_UNNAMED.max(UNNAMED_FOR_EACH_NAMED * named) {
            let [named, ranks] = [named, ranks].map(|count| text::integer(count as u64));
            let problem = format!(
                "names only {named} of its {ranks} ranks; number the ranks from 0, without large gaps"
            );
            return Err(Error::input(path, problem));
        }
    }
    Ok(())
}

pub fn load_csv(path: &Path, profile: &mut Profile) -> Result<()> {
    let mut jobs: BTreeMap<u64, Pairs> = BTreeMap::new();
    let mut counts_messages = true;
    let mut all_bytes = 0u64;
    let mut all_messages = 0u64;
    sheet::read(
        path,
        ["source", "destination", "bytes"],
        ["messages", "job"],
        |[source, destination, bytes], [messages, job]| {
            let rank = |cell| {
                u32::try_from(sheet::whole_number(cell)?)
                    .ok()
                    .filter(|&rank| rank < MAX_RANKS)
                    .ok_or(format!("at most {MAX_RANKS} ranks can be read"))
            };
            let bytes = sheet::whole_number(bytes)?;
            let messages = messages.map(sheet::whole_number).transpose()?;
            counts_messages &= messages.is_some();
            let totals = all_bytes.checked_add(bytes).zip(all_messages.checked_add(messages.unwrap_or(0)));
            (all_bytes, all_messages) = totals.ok_or("the total is too large to count")?;
            let sums = jobs
                .entry(job.map_or(Ok(0), sheet::whole_number)?)
                .or_default()
                .entry((rank(source)?, rank(destination)?))
                .or_default();
            *sums = (sums.0 + messages.unwrap_or(0), sums.1 + bytes);
            Ok(())
        },
    )?;
    profile.origin = Origin::Matrix { counts_messages };
    let size = |pairs: &Pairs| {
        pairs.keys().map(|&(source, destination)| source.max(destination) + 1).max().unwrap_or(0)
    };
    match jobs.values().map(|pairs| u64::from(size(pairs))).sum::<u64>() {
        0 => return Err(Error::input(path, "has no rows below its header")),
        ranks if ranks > MAX_RANKS.into() => {
            return Err(Error::input(path, format!("has more than the {MAX_RANKS} ranks that can be read")));
        }
        ranks => check_that_ranks_are_named(path, &jobs, ranks as usize)?,
    }
    for (number, pairs) in jobs.values().enumerate() {
        let row = |source| {
            pairs
                .range((source, 0)..=(source, u32::MAX))
                .map(|(&(_, destination), &(messages, bytes))| Messages { destination, messages, bytes })
                .collect()
        };
        profile.jobs.push(job(number, (0..size(pairs)).map(row)));
    }
    Ok(())
}

/// n × n native doubles, read a row at a time.
pub fn load_dense(path: &Path, profile: &mut Profile) -> Result<()> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let length = file.metadata().map_err(Error::reading(path))?.len();
    let size = (length / 8).isqrt();
    if size == 0 || 8 * size * size != length {
        return Err(Error::input(
            path,
            format!("has {length} bytes, which is not n × n doubles; it may be cut short"),
        ));
    }
    let mut file = BufReader::new(file);
    let mut row = vec![[0; 8]; size as usize];
    let mut rows = Vec::new();
    let mut total = 0u64;
    for source in 0..size {
        file.read_exact(row.as_flattened_mut()).map_err(Error::reading(path))?;
        let sent = (0..).zip(&row).filter(|&(_, &cell)| cell != [0; 8]).map(|(destination, &cell)| {
            let bytes = sheet::whole(f64::from_ne_bytes(cell)).filter(|&bytes| total.checked_add(bytes).is_some());
            let problem = || format!("has no count of bytes in row {source}, column {destination}; it may be from a machine of another byte order");
            total += bytes.unwrap_or(0);
            Ok(Messages { destination, messages: 0, bytes: bytes.ok_or_else(|| Error::input(path, problem()))? })
        });
        rows.push(sent.collect::<Result<_>>()?);
    }
    profile.origin = Origin::Matrix { counts_messages: false };
    profile.jobs.push(job(0, rows.into_iter()));
    Ok(())
}
