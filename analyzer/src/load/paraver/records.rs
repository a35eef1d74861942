//! The lines of a `.prv` file, thread by thread.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::base::{Error, Result, progress};
use crate::load::paraver::codes::*;
use crate::model::MAX_RANKS;
use crate::model::timeline::LATEST;

/// Room for the header of the largest job.
const MAX_LINE: u64 = 1 << 26;
pub const MAX_CALLERS: usize = 3;
const MAX_COUNTERS: usize = 64;

/// What the events at one moment say, where they concern an MPI call or counters.
#[derive(Default, Clone, Copy)]
pub struct Moment {
    pub at: u64,
    /// An index into `sites`.
    pub site: u32,
    pub collective: Option<u32>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    /// The type and value of the call that is entered.
    pub call: (u64, u64),
    /// Function and line, innermost first.
    pub callers: [(u64, u64); MAX_CALLERS],
}

#[derive(Default, Clone, Copy)]
pub struct Part {
    pub communicator: Option<u64>,
    pub sent: u64,
    pub received: u64,
    pub is_root: bool,
}

#[derive(Default)]
pub struct Thread {
    /// Begin, end and state.
    pub states: Vec<(u64, u64, u64)>,
    pub entries: Vec<Moment>,
    pub parts: Vec<Part>,
    /// The first record of counters at each moment: its time, and where its counts start.
    pub readings: Vec<(u64, usize)>,
    /// Column and value.
    pub counts: Vec<(u8, u64)>,
    /// By column, over all records.
    pub totals: Vec<u64>,
    /// The event being gathered, which may go on in the next record.
    open: (u64, Site, Option<Part>),
}

pub struct Message {
    /// Task and thread, from 0.
    pub from: (u32, u32),
    pub to: (u32, u32),
    /// Logical and physical send, then logical and physical receive.
    pub times: [u64; 4],
    pub bytes: u64,
    pub tag: i32,
}

#[derive(Default)]
pub struct Records {
    pub end: u64,
    /// Each task's node.
    pub tasks: Vec<usize>,
    pub communicators: FxHashMap<u64, u32>,
    pub threads: BTreeMap<(u32, u32), Thread>,
    pub messages: Vec<Message>,
    pub sites: IndexSet<Site>,
    pub counters: IndexSet<u64>,
    unit: u64,
    bytes: u64,
}

impl Thread {
    fn close(&mut self, sites: &mut IndexSet<Site>) {
        let (at, site, part) = std::mem::take(&mut self.open);
        if site.call.1 != 0 {
            let collective = part.map(|_| self.parts.len() as u32);
            self.parts.extend(part);
            self.entries.push(Moment { at, site: sites.insert_full(site).0 as u32, collective });
        }
    }
}

impl Records {
    /// `#Paraver (date):END_ns:NODES(…):APPLICATIONS:TASKS(THREADS:NODE,…)`
    fn header(&mut self, line: &str) -> Result<(), String> {
        let wrong = || "this is no Paraver header".to_owned();
        let mut fields = line
            .strip_prefix("#Paraver")
            .and_then(|rest| rest.split_once("):"))
            .ok_or_else(wrong)?
            .1
            .splitn(4, ':');
        let (end, _, applications, tasks) =
            itertools::Itertools::next_tuple(&mut fields).ok_or_else(wrong)?;
        if applications.trim() != "1" {
            return Err("only a trace of one application can be read".into());
        }
        let (end, unit) = end.split_once('_').unwrap_or((end, "us"));
        self.unit = [("ns", 1), ("us", 1000), ("ms", 1_000_000)]
            .into_iter()
            .find(|known| known.0 == unit)
            .ok_or_else(wrong)?
            .1;
        self.end = end
            .parse::<u64>()
            .map_err(|_| wrong())?
            .checked_mul(self.unit)
            .filter(|&end| end <= LATEST)
            .ok_or("traces of over 13 days cannot be read")?;
        let tasks =
            tasks.split_once('(').and_then(|(_, rest)| rest.split_once(')')).ok_or_else(wrong)?.0.split(',');
        self.tasks = tasks
            .map(|task| Some(task.split_once(':')?.1.parse::<usize>().ok()?.saturating_sub(1)))
            .collect::<Option<_>>()
            .ok_or_else(wrong)?;
        (self.tasks.len() <= MAX_RANKS as usize
            && (self.tasks.len() as u64).checked_mul(self.end).is_some_and(|all| all < 1 << 62))
        .then_some(())
        .ok_or("the job is larger than can be read".into())
    }

    fn record(&mut self, numbers: &[u64]) -> Option<()> {
        let unit = self.unit;
        let end = self.end;
        let tasks = self.tasks.len() as u64;
        let time = |time: u64| time.saturating_mul(unit).min(end);
        let object = |task: u64, thread: u64| {
            Some((
                (task.checked_sub(1).filter(|&task| task < tasks)?) as u32,
                u32::try_from(thread).ok()?.checked_sub(1)?,
            ))
        };
        let mut count_bytes = |bytes: u64| {
            self.bytes.checked_add(bytes).filter(|&all| all < 1 << 62).map(|all| self.bytes = all)
        };
        match *numbers {
            [1, _, _, task, thread, begin, end, state] if begin <= end => self
                .threads
                .entry(object(task, thread)?)
                .or_default()
                .states
                .push((time(begin), time(end), state)),
            [3, _, _, task, thread, sent, left, _, _, to_task, to_thread, posted, arrived, bytes, tag] => {
                count_bytes(bytes)?;
                self.messages.push(Message {
                    from: object(task, thread)?,
                    to: object(to_task, to_thread)?,
                    times: [sent, left, posted, arrived].map(time),
                    bytes,
                    tag: tag as i32,
                })
            }
            [2, _, _, task, thread, at, ref pairs @ ..] if pairs.len() % 2 == 0 => {
                let thread = self.threads.entry(object(task, thread)?).or_default();
                let at = time(at);
                if thread.open.0 != at {
                    thread.close(&mut self.sites);
                }
                let is_first = thread.readings.last().is_none_or(|last| last.0 < at);
                let start = thread.counts.len();
                for &[kind, value] in pairs.as_chunks().0 {
                    let level = |base: u64| {
                        Some(kind.wrapping_sub(base + 1) as usize).filter(|&level| level < MAX_CALLERS)
                    };
                    if MPI_CALLS.contains(&kind) && thread.open.1.call.1 != 0 {
                        thread.close(&mut self.sites);
                    }
                    let (open_at, site, part) = &mut thread.open;
                    *open_at = at;
                    match kind {
                        _ if MPI_CALLS.contains(&kind) => site.call = (kind, value),
                        BYTES_SENT => {
                            part.get_or_insert_default().sent = count_bytes(value).map(|()| value)?
                        }
                        BYTES_RECEIVED => {
                            part.get_or_insert_default().received = count_bytes(value).map(|()| value)?
                        }
                        IS_ROOT => part.get_or_insert_default().is_root = value != 0,
                        COMMUNICATOR => part.get_or_insert_default().communicator = Some(value),
                        _ if COUNTERS.contains(&kind)
                            && (self.counters.len() < MAX_COUNTERS || self.counters.contains(&kind)) =>
                        {
                            let column = self.counters.insert_full(kind).0;
                            thread.totals.resize(self.counters.len(), 0);
                            thread.totals[column] = thread.totals[column].saturating_add(value);
                            thread.counts.extend(is_first.then_some((column as u8, value)));
                        }
                        _ => {
                            if let Some(level) = level(CALLER) {
                                site.callers[level].0 = value;
                            }
                            if let Some(level) = level(CALLER_LINE) {
                                site.callers[level].1 = value;
                            }
                        }
                    }
                }
                thread.readings.extend((thread.counts.len() > start).then_some((at, start)));
            }
            _ => return None,
        }
        Some(())
    }

    pub fn read(path: &Path) -> Result<Records> {
        let file = File::open(path).map_err(Error::reading(path))?;
        let packed = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"));
        progress::begin("reading", if packed { 0 } else { file.metadata().map_or(0, |file| file.len()) });
        let mut lines = BufReader::new(if packed {
            Box::new(flate2::read::MultiGzDecoder::new(file)) as Box<dyn Read>
        } else {
            Box::new(file)
        });
        let mut records = Records::default();
        let mut line = String::new();
        let mut numbers = Vec::new();
        for number in 1.. {
            line.clear();
            match lines
                .by_ref()
                .take(MAX_LINE)
                .read_line(&mut line)
                .map_err(|error| Error::line(path, number, error))?
            {
                0 => break,
                length => progress::advance(length as u64),
            }
            let text = line.trim_start_matches('\u{FEFF}').trim();
            let mut parse = |text: &str| {
                numbers.clear();
                text.split(':').try_for_each(|field| {
                    field
                        .parse()
                        .or(field.parse::<i64>().map(i64::cast_unsigned))
                        .ok()
                        .map(|number: u64| numbers.push(number))
                })
            };
            let read = match text.as_bytes().first() {
                None => Some(()),
                _ if records.unit == 0 => {
                    records.header(text).map(Some).map_err(|problem| Error::line(path, number, problem))?
                }
                Some(b'#' | b'i') => Some(()),
                Some(b'c') => parse(text.get(2..).unwrap_or_default())
                    .and_then(|()| numbers.first_chunk())
                    .map(|&[_, id, size]| _ = records.communicators.insert(id, size as u32)),
                _ => parse(text).and_then(|()| records.record(&numbers)),
            };
            read.ok_or_else(|| {
                Error::line(path, number, "this is no state, event or message of the tasks in the header")
            })?;
        }
        for thread in records.threads.values_mut() {
            thread.close(&mut records.sites);
        }
        Ok(records)
    }
}
