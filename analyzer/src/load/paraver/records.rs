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
const MAX_CALLERS: usize = 3;
const MAX_COUNTERS: usize = 64;
/// The column of a counter that is left out.
pub const DROPPED: u8 = u8::MAX;
/// No core counts as many of anything in a nanosecond. A reading may take in this many nanoseconds beyond its own.
const IMPOSSIBLE_RATE: u64 = 1000;
const READING_SLACK: u64 = 1_000_000;

/// Function and line, innermost first.
pub type Callers = [(u64, u64); MAX_CALLERS];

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
    pub callers: Callers,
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
    /// The first record of counters at each moment.
    pub readings: Vec<Reading>,
    /// Column and value.
    pub counts: Vec<(u8, u64)>,
    /// By column, over all records.
    pub totals: Vec<u64>,
    /// Each has its time, and an index into `sampled`.
    pub samples: Vec<(u64, u32)>,
    /// When one was entered, or with 0 left.
    pub user_functions: Vec<(u64, u64)>,
    /// The event being gathered, which may go on in the next record.
    open: (u64, Site, Option<Part>),
}

pub struct Reading {
    pub at: u64,
    /// An index into `counts`.
    pub first_count: usize,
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
pub struct Application {
    /// Each task's node.
    pub tasks: Vec<usize>,
    /// Each with its size.
    pub communicators: FxHashMap<u64, u32>,
    pub threads: BTreeMap<(u32, u32), Thread>,
    pub messages: Vec<Message>,
    pub messages_to_others: u64,
}

#[derive(Default)]
pub struct Records {
    pub end: u64,
    pub applications: Vec<Application>,
    pub sites: IndexSet<Site>,
    pub sampled: IndexSet<Callers>,
    pub counters: IndexSet<u64>,
    /// Those with a reading that cannot be true. Their other readings are then no better.
    pub impossible: IndexSet<u64>,
    unit: u64,
    bytes: u64,
}

/// Notes an event if it is one of a stack's, whose innermost function and line have these types.
fn note_caller(callers: &mut Callers, types: (u64, u64), kind: u64, value: u64) {
    if let Some(caller) = callers.get_mut(kind.wrapping_sub(types.0) as usize) {
        caller.0 = value;
    }
    if let Some(caller) = callers.get_mut(kind.wrapping_sub(types.1) as usize) {
        caller.1 = value;
    }
}

/// Keeps the sum of all bytes within what the analyses can add up.
fn count_bytes(all: &mut u64, bytes: u64) -> Option<u64> {
    *all = all.checked_add(bytes).filter(|&all| all < 1 << 62)?;
    Some(bytes)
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
    /// `#Paraver (date):END_ns:NODES(…):APPLICATIONS:TASKS(THREADS:NODE,…)`, with the last for each application.
    fn header(&mut self, line: &str) -> Result<(), String> {
        let wrong = || "this is no Paraver header".to_owned();
        let mut fields = line
            .strip_prefix("#Paraver")
            .and_then(|rest| rest.split_once("):"))
            .ok_or_else(wrong)?
            .1
            .splitn(4, ':');
        let (end, _nodes, _count, applications) =
            itertools::Itertools::next_tuple(&mut fields).ok_or_else(wrong)?;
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
        let node_of = |task: &str| Some(task.split_once(':')?.1.parse::<usize>().ok()?.saturating_sub(1));
        for list in applications.split('(').skip(1) {
            let tasks = list.split_once(')').and_then(|(tasks, _)| tasks.split(',').map(node_of).collect());
            self.applications.push(Application { tasks: tasks.ok_or_else(wrong)?, ..Application::default() });
        }
        match self.applications.iter().map(|application| application.tasks.len() as u64).sum::<u64>() {
            0 => Err(wrong()),
            tasks if tasks > MAX_RANKS.into() || tasks.saturating_mul(self.end) >= 1 << 62 => {
                Err("the job is larger than can be read".into())
            }
            _ => Ok(()),
        }
    }

    /// The application, and in that the task and thread, all from 0.
    fn object(&self, application: u64, task: u64, thread: u64) -> Option<(usize, (u32, u32))> {
        let application = application.checked_sub(1)? as usize;
        let task = task.checked_sub(1)?;
        self.applications.get(application)?.tasks.get(task as usize)?;
        Some((application, (task as u32, u32::try_from(thread).ok()?.checked_sub(1)?)))
    }

    fn record(&mut self, numbers: &[u64]) -> Option<()> {
        let &[kind, _cpu, application, task, thread, ref rest @ ..] = numbers else { return None };
        let (application, object) = self.object(application, task, thread)?;
        let unit = self.unit;
        let end = self.end;
        let time = |time: u64| time.saturating_mul(unit).min(end);
        match (kind, rest) {
            (1, &[begin, end, state]) if begin <= end => {
                let thread = self.applications[application].threads.entry(object).or_default();
                thread.states.push((time(begin), time(end), state));
            }
            (2, [at, pairs @ ..]) if pairs.len() % 2 == 0 => {
                self.events(application, object, time(*at), pairs.as_chunks().0)?
            }
            (3, &[sent, left, _cpu, to_application, to_task, to_thread, posted, arrived, bytes, tag]) => {
                let (to_application, to) = self.object(to_application, to_task, to_thread)?;
                let bytes = count_bytes(&mut self.bytes, bytes)?;
                let sender = &mut self.applications[application];
                if to_application == application {
                    let times = [sent, left, posted, arrived].map(time);
                    sender.messages.push(Message { from: object, to, times, bytes, tag: tag as i32 });
                } else {
                    sender.messages_to_others += 1;
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// Each of `events` is a type and a value.
    fn events(&mut self, application: usize, object: (u32, u32), at: u64, events: &[[u64; 2]]) -> Option<()> {
        let thread = self.applications[application].threads.entry(object).or_default();
        if thread.open.0 != at {
            thread.close(&mut self.sites);
        }
        let is_first_reading = thread.readings.last().is_none_or(|last| last.at < at);
        let earlier = &thread.readings[..thread.readings.partition_point(|reading| reading.at < at)];
        let read_before = earlier.last().map_or(0, |reading| reading.at);
        let most = (at - read_before + READING_SLACK).saturating_mul(IMPOSSIBLE_RATE);
        let first_count = thread.counts.len();
        let mut has_counters = false;
        let mut sampled = Callers::default();
        for &[kind, value] in events {
            if MPI_CALLS.contains(&kind) && thread.open.1.call.1 != 0 {
                thread.close(&mut self.sites);
            }
            let (open_at, site, part) = &mut thread.open;
            *open_at = at;
            match kind {
                _ if MPI_CALLS.contains(&kind) => site.call = (kind, value),
                BYTES_SENT => part.get_or_insert_default().sent = count_bytes(&mut self.bytes, value)?,
                BYTES_RECEIVED => {
                    part.get_or_insert_default().received = count_bytes(&mut self.bytes, value)?
                }
                IS_ROOT => part.get_or_insert_default().is_root = value != 0,
                COMMUNICATOR => part.get_or_insert_default().communicator = Some(value),
                USER_FUNCTION => thread.user_functions.push((at, value)),
                _ if COUNTERS.contains(&kind)
                    && (self.counters.len() < MAX_COUNTERS || self.counters.contains(&kind)) =>
                {
                    has_counters = true;
                    let column = self.counters.insert_full(kind).0;
                    if value > most {
                        self.impossible.insert(kind);
                        continue;
                    }
                    thread.totals.resize(self.counters.len(), 0);
                    thread.totals[column] = thread.totals[column].saturating_add(value);
                    if is_first_reading {
                        thread.counts.push((column as u8, value));
                    }
                }
                _ => {
                    note_caller(&mut site.callers, (CALLER + 1, CALLER_LINE + 1), kind, value);
                    note_caller(&mut sampled, (SAMPLED_FUNCTION, SAMPLED_LINE), kind, value);
                }
            }
        }
        if has_counters && is_first_reading {
            thread.readings.push(Reading { at, first_count });
        }
        if sampled[0].0 != 0 {
            thread.samples.push((at, self.sampled.insert_full(sampled).0 as u32));
        }
        Some(())
    }

    fn drop_impossible_counters(&mut self) {
        if self.impossible.is_empty() {
            return;
        }
        let all = self.counters.clone();
        self.counters.retain(|kind| !self.impossible.contains(kind));
        let columns: Vec<_> = all.iter().map(|kind| self.counters.get_index_of(kind)).collect();
        for thread in self.applications.iter_mut().flat_map(|application| application.threads.values_mut()) {
            let kept = thread.totals.iter().zip(&columns).filter(|(_, column)| column.is_some());
            thread.totals = kept.map(|(&total, _)| total).collect();
            for (column, _) in &mut thread.counts {
                *column = columns[usize::from(*column)].map_or(DROPPED, |column| column as u8);
            }
        }
    }

    fn communicator(&mut self, numbers: &[u64]) -> Option<()> {
        let &[application, id, size] = numbers.first_chunk()?;
        self.applications
            .get_mut(application.checked_sub(1)? as usize)?
            .communicators
            .insert(id, size as u32);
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
                Some(b'c') => {
                    parse(text.get(2..).unwrap_or_default()).and_then(|()| records.communicator(&numbers))
                }
                _ => parse(text).and_then(|()| records.record(&numbers)),
            };
            read.ok_or_else(|| {
                Error::line(path, number, "this is no state, event or message of the tasks in the header")
            })?;
        }
        for thread in records.applications.iter_mut().flat_map(|application| application.threads.values_mut())
        {
            thread.close(&mut records.sites);
        }
        records.drop_impossible_counters();
        Ok(records)
    }
}
