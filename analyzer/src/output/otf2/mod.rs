//! An OTF2 trace of the measured part of one job. Each MPI call has its callers as an attribute.
//!
//! - `events`: a thread's file. `traffic`: what its calls did. `definitions`: the files that all share.
//! - `records`: the framing of them all.

mod definitions;
mod events;
mod records;
mod traffic;

use indexmap::IndexSet;
use itertools::Itertools;

use crate::analysis::{Scope, trace};
use crate::base::error::refuse;
use crate::base::{Result, pool};
use crate::load::otf2::codes::SMALLEST_CHUNK;
use crate::model::timeline::{Kind, Lane, Timeline};
use crate::model::{FunctionId, Job, Source, StackId};
use records::Records;
use traffic::Traffic;

const MOST_COUNTERS: usize = 255;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Region<'a> {
    Routine(&'a str),
    Caller(FunctionId),
    /// By its path.
    Marked(&'a str),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Context {
    source: Source,
    region: u32,
    caller: Option<u32>,
}

/// What is written for each call at one site.
#[derive(Clone, Copy)]
struct Site {
    region: u32,
    callers: Option<u32>,
    operation: u8,
}

/// A thread. A rank that was not traced has one with no lane.
struct Location<'a> {
    rank: u32,
    lane: Option<&'a Lane>,
    events: u64,
}

#[derive(Default)]
struct EventFile {
    events: u64,
    bytes: Vec<u8>,
}

pub struct Otf2<'a> {
    scope: &'a Scope<'a>,
    job: &'a Job,
    timeline: &'a Timeline,
    /// The main threads come first, by rank.
    locations: Vec<Location<'a>>,
    regions: IndexSet<Region<'a>>,
    contexts: IndexSet<Context>,
    /// By stack. Where tracing was off there is none.
    sites: Vec<Option<Site>>,
    /// By collective, the rank of its root.
    roots: Vec<Option<u32>>,
    /// The columns of the lanes' counts in which anything was counted.
    counters: Vec<usize>,
    traffic: Traffic,
}

fn locations<'a>(job: &Job, timeline: &'a Timeline) -> Vec<Location<'a>> {
    let mut all =
        job.ranks.iter().map(|rank| Location { rank: rank.number, lane: None, events: 0 }).collect_vec();
    for lane in &timeline.lanes {
        if lane.is_main {
            all[lane.rank as usize].lane = Some(lane);
        } else if !lane.calls.is_empty() || !lane.regions.is_empty() {
            all.push(Location { rank: lane.rank, lane: Some(lane), events: 0 });
        }
    }
    all
}

fn counters(timeline: &Timeline) -> Vec<usize> {
    let width = timeline.events.len();
    let has_counts = |column: &usize| {
        let whole = timeline.lanes.iter().filter(|lane| lane.counts.len() == width * lane.counted.len());
        whole.flat_map(|lane| lane.counts.iter().skip(*column).step_by(width)).any(|&count| count > 0)
    };
    (0..width).filter(has_counts).take(MOST_COUNTERS).collect()
}

impl<'a> Otf2<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Result<Otf2<'a>> {
        let timeline = trace::only_trace(scope, "this format")?;
        let job = scope.only_job()?.1;
        if scope.ranks.len() < job.ranks.len() {
            refuse!("an OTF2 trace holds a whole job, so --ranks does not apply");
        }
        let root = |collective| {
            let root = timeline.parts_of(collective).iter().find(|part| part.is_root)?;
            Some(traffic::rank_of(timeline, root.call))
        };
        let spans = timeline.lanes.iter().flat_map(|lane| &lane.regions);
        let mut trace = Otf2 {
            scope,
            job,
            timeline,
            locations: locations(job, timeline),
            regions: spans.map(|span| Region::Marked(&span.region)).collect(),
            contexts: IndexSet::new(),
            sites: vec![None; timeline.kinds.len()],
            roots: timeline.collectives.iter().map(root).collect(),
            counters: counters(timeline),
            traffic: Traffic::new(timeline),
        };
        for call in timeline.lanes.iter().flat_map(|lane| &lane.calls) {
            if trace.sites[call.site().index()].is_none() && timeline.kind(*call) != Kind::Gap {
                trace.sites[call.site().index()] = Some(trace.add_site(call.site()));
            }
        }
        Ok(trace)
    }

    fn add_site(&mut self, site: StackId) -> Site {
        let code = self.scope.code();
        let mut callers = None;
        for source in code.frames(site).skip(1).collect_vec().into_iter().rev() {
            let region = self.regions.insert_full(Region::Caller(source.function)).0 as u32;
            callers = Some(self.contexts.insert_full(Context { source, region, caller: callers }).0 as u32);
        }
        let routine = code.innermost(site);
        let region = self.regions.insert_full(Region::Routine(routine)).0 as u32;
        Site { region, callers, operation: events::collective_operation(routine) }
    }

    fn marked_region(&self, path: &'a str) -> u32 {
        self.regions.get_index_of(&Region::Marked(path)).expect("all spans have regions") as u32
    }

    pub fn locations(&self) -> usize {
        self.locations.len()
    }

    /// Gives each location's number and the bytes of its events. The definitions come after this.
    pub fn each_location<E>(
        &mut self,
        mut write: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let fill = |number: usize, file: &mut EventFile| {
            let mut records = Records::reusing(std::mem::take(&mut file.bytes), events::CHUNK_SIZE);
            if let Some(lane) = self.locations[number].lane {
                records = events::of_lane(self, lane, records);
            }
            *file = EventFile { events: records.events, bytes: records.finish() };
        };
        let mut counts = Vec::new();
        pool::fill_and_write(self.locations.len(), rayon::current_num_threads(), fill, |number, file| {
            counts.push(file.events);
            write(number, &file.bytes)
        })?;
        for (location, events) in self.locations.iter_mut().zip(counts) {
            location.events = events;
        }
        Ok(())
    }

    /// Those of any location, which has none.
    pub fn local_definitions() -> Vec<u8> {
        Records::new(SMALLEST_CHUNK).finish()
    }

    pub fn definitions_and_anchor(&self) -> [Vec<u8>; 2] {
        let records = definitions::definitions(self);
        let count = records.definitions;
        let bytes = records.finish();
        let trace_id = self.scope.profile.began ^ u64::from(crc32fast::hash(&bytes));
        [bytes, definitions::anchor(self.locations.len() as u64, count, trace_id)]
    }
}
