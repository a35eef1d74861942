//! What happened when, in one job. Times count from its start, on one clock for all hosts.
//!
//! - `steps`: what each call depends on. `sweep`: goes through the calls in an order that respects that.
//! - `by_call`: groups anything by its call.

pub(crate) mod by_call;
pub(crate) mod steps;
pub(crate) mod sweep;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rankscope_format::events::{SHORTEST_BURST, TaskEvent};

use super::{Code, Place, StackId};

/// Times have 50 bits, which is 13 days.
pub const LATEST: u64 = (1 << 50) - 1;

/// An MPI call, or a stretch that is neither that nor computation. It takes 16 bytes.
#[derive(Clone, Copy)]
pub struct Call([u64; 2]);

impl Call {
    pub fn new(begin: u64, end: u64, site: StackId) -> Call {
        let site = site.index() as u64;
        Call([begin.min(LATEST) | site << 50, end.max(begin).min(LATEST) | site >> 14 << 50])
    }

    #[inline]
    pub fn begin(self) -> u64 {
        self.0[0] & LATEST
    }

    #[inline]
    pub fn end(self) -> u64 {
        self.0[1] & LATEST
    }

    pub fn duration(self) -> u64 {
        self.end() - self.begin()
    }

    #[inline]
    pub fn site(self) -> StackId {
        StackId::at((self.0[0] >> 50 | self.0[1] >> 50 << 14) as usize)
    }
}

/// What a call's routine means for waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It ends no burst.
    Local,
    /// It sends, receives, probes, or completes requests. For a send whose mode decides whether it waits for the
    /// receive, whether it does.
    Transfer(Option<bool>),
    /// Collectives. In the first two every rank needs every other: always, or if there are bytes.
    Barrier,
    Everyone,
    /// A rank needs some of the others, as in a scan.
    Partial,
    FromRoot,
    ToRoot,
    /// It takes as long on any network.
    Other,
    /// Tracing was off.
    Gap,
}

impl Kind {
    pub fn of(code: &Code, site: StackId) -> Kind {
        match code.places(site).next() {
            Some(Place::Routine(name)) => Kind::of_routine(code.text(name)),
            Some(Place::Mark(_)) => Kind::Gap,
            _ => Kind::Other,
        }
    }

    pub fn of_routine(name: &str) -> Kind {
        let name = name.to_lowercase();
        let name = name.trim_start_matches("mpi_");
        let is = |starts: &[&str]| {
            starts.iter().any(|start| {
                name.starts_with(start) || name.strip_prefix('i').is_some_and(|rest| rest.starts_with(start))
            })
        };
        match name {
            "comm_rank" | "comm_size" => Kind::Local,
            _ if name.ends_with("_init") => Kind::Other,
            _ if is(&["ssend"]) => Kind::Transfer(Some(true)),
            _ if is(&["bsend"]) => Kind::Transfer(Some(false)),
            _ if is(&["send", "rsend", "recv", "mrecv", "probe", "mprobe", "wait", "test", "start"]) => {
                Kind::Transfer(None)
            }
            _ if is(&["barrier"]) => Kind::Barrier,
            _ if is(&["scan", "exscan", "alltoallv", "alltoallw", "allgatherv"]) => Kind::Partial,
            "init" | "init_thread" | "finalize" | "cart_create" | "cart_sub" | "graph_create"
            | "intercomm_merge" => Kind::Partial,
            _ if is(&["comm_dup", "comm_split", "comm_create", "comm_free", "dist_graph_create"]) => {
                Kind::Partial
            }
            _ if is(&["all", "reduce_scatter"]) => Kind::Everyone,
            _ if is(&["bcast", "scatter"]) => Kind::FromRoot,
            _ if is(&["reduce", "gather"]) => Kind::ToRoot,
            _ => Kind::Other,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Burst {
    pub begin: u64,
    pub end: u64,
    /// The calls before and after it.
    pub sites: (StackId, StackId),
    /// How many bursts it stands for, where some were left out.
    pub weight: f32,
    /// Some were left out just before it.
    pub after_gap: bool,
}

/// A burst of a rare kind that was left out, and is known only by its start.
#[derive(Clone, Copy)]
pub struct Landmark {
    pub begin: u64,
    pub sites: (StackId, StackId),
}

#[derive(Clone, Copy)]
pub struct TimedSample {
    pub at: u64,
    pub stack: StackId,
    pub weight: u64,
}

/// What a thread counted over the time before a moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub at: u64,
    pub over: u64,
    pub instructions: u64,
    pub cycles: u64,
}

pub struct Span {
    pub begin: u64,
    pub end: u64,
    pub region: Arc<str>,
}

/// One thread. Each list is in the order of time.
#[derive(Default)]
pub struct Lane {
    pub rank: u32,
    pub thread: u32,
    /// It is the thread that initialised MPI, or the main thread of a program with none.
    pub is_main: bool,
    /// The measured part.
    pub start: u64,
    pub end: u64,
    /// The id of its first call. Ids run on through a job's lanes.
    pub first: u32,
    pub calls: Vec<Call>,
    /// What stands for a call at `start` and at `end`, where computation in a trace is known to reach them.
    pub edges: [Option<StackId>; 2],
    /// Those recorded as such, with no trace.
    pub bursts: Vec<Burst>,
    pub landmarks: Vec<Landmark>,
    /// When bursts with counts ended, and a row of counts for each.
    pub counted: Vec<u64>,
    pub counts: Vec<u64>,
    pub samples: Vec<TimedSample>,
    /// Each ends at its moment.
    pub blocked: Vec<TimedSample>,
    pub regions: Vec<Span>,
    /// Those within bursts.
    pub readings: Vec<Reading>,
    /// Each with its moment.
    pub task_events: Vec<(u64, TaskEvent<StackId>)>,
    /// Its rank has more of those than are held, and so none is.
    pub has_too_many_tasks: bool,
    /// When measuring began again after each pause.
    pub resumed: Vec<u64>,
    /// How many polls failed, and the time in them.
    pub failed_polls: (u64, u64),
    /// In a window, its first calls were in the window before, at these places.
    pub carried: Vec<u32>,
    /// In a window, so many of its last calls are the next window's.
    pub future: usize,
    /// In an outline, all of its calls.
    pub left_out: LeftOut,
}

#[derive(Clone, Copy, Default)]
pub struct LeftOut {
    pub calls: u64,
    pub time: u64,
    /// The part of that in which tracing was off.
    pub gaps: u64,
}

/// A trace that is too long to hold, as one stretch after another. Each call is *fresh* in one window. A window also has
/// the earlier and later calls that its fresh ones depend on, and the messages and collectives between them all.
pub trait Windows: Send + Sync {
    fn each(&self, visit: &mut dyn FnMut(&Timeline));
}

/// Up to so many bytes are taken to leave at once, and more only when both sides are there.
pub const EAGER: u64 = 32 << 10;

/// Stands for a call that is not in the trace.
pub const NO_CALL: u32 = u32::MAX;

/// The calls that began and completed each end of a message.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Message {
    pub send: u32,
    pub sent: u32,
    pub post: u32,
    pub received: u32,
    pub bytes: u64,
    pub tag: i32,
}

/// One rank's part in a collective.
#[derive(Clone, Copy)]
pub struct Part {
    pub call: u32,
    pub done: u32,
    pub is_root: bool,
    pub bytes: u64,
    pub collective: u32,
}

pub struct Collective {
    pub kind: Kind,
    pub communicator: u32,
    pub parts: Range<u32>,
}

impl Collective {
    pub fn has_root(&self) -> bool {
        matches!(self.kind, Kind::FromRoot | Kind::ToRoot)
    }

    /// Whether a part waits for any other.
    pub fn holds(&self, part: &Part) -> bool {
        match self.kind {
            Kind::ToRoot => part.is_root,
            Kind::FromRoot => !part.is_root,
            _ => true,
        }
    }
}

#[derive(Default)]
pub struct Timeline {
    /// By rank and thread.
    pub lanes: Vec<Lane>,
    /// Some rank has every call recorded.
    pub traced: bool,
    /// Those with both ends in the trace.
    pub messages: Vec<Message>,
    /// Probes, each with the message that it found.
    pub peeks: Vec<(u32, u32)>,
    /// Those with every member in the trace.
    pub collectives: Vec<Collective>,
    pub parts: Vec<Part>,
    /// Sends, receives and parts of collectives whose other ends are not in the trace.
    pub unmatched: u64,
    /// It is from another tool, which has left out so many of those that it cannot be played again.
    pub lacks_messages: bool,
    /// The names of the columns in a lane's counts.
    pub events: Vec<String>,
    /// By a call site's stack.
    pub kinds: Arc<[Kind]>,
    /// With these, the timeline is only an outline: like that of a run with no trace, it has a sample of the bursts.
    pub windows: Option<Box<dyn Windows>>,
    /// The first lane with a call in each block of ids. It is made when the first call is looked up.
    pub(crate) lane_index: OnceLock<Vec<u32>>,
}

const BLOCK_BITS: u32 = 7;

fn between(samples: &[TimedSample], begin: u64, end: u64) -> &[TimedSample] {
    let rest = &samples[samples.partition_point(|sample| sample.at < begin)..];
    // Most bursts have no sample.
    if rest.first().is_none_or(|first| first.at >= end) {
        return &[];
    }
    &rest[..rest.partition_point(|sample| sample.at < end)]
}

impl Lane {
    pub fn samples_in(&self, begin: u64, end: u64) -> &[TimedSample] {
        between(&self.samples, begin, end)
    }

    pub fn blocked_in(&self, begin: u64, end: u64) -> &[TimedSample] {
        between(&self.blocked, begin, end)
    }

    /// The samples on the CPU and off it.
    pub fn time_in(&self, begin: u64, end: u64) -> impl Iterator<Item = &TimedSample> {
        self.samples_in(begin, end).iter().chain(self.blocked_in(begin, end))
    }

    /// The counts of the burst that ends then.
    pub fn counts_at(&self, end: u64) -> Option<&[u64]> {
        let row = self.counted.binary_search(&end).ok()?;
        let width = self.counts.len() / self.counted.len();
        Some(&self.counts[row * width..][..width])
    }

    /// Time outside calls.
    pub fn useful(&self) -> u64 {
        let in_calls: u64 = self.calls.iter().map(|call| call.duration()).sum();
        (self.end - self.start).saturating_sub(in_calls + self.left_out.time)
    }

    /// With no calls, it is the lane's start.
    pub fn end_of_calls(&self) -> u64 {
        self.calls.last().map_or(self.start, |call| call.end())
    }

    /// The computation before a call. The place after the last call stands for the lane's end.
    pub fn gap_before(&self, place: usize) -> u64 {
        let from = place.checked_sub(1).map_or(self.start, |last| self.calls[last].end());
        self.calls.get(place).map_or(self.end, |call| call.begin()).saturating_sub(from)
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty() || self.left_out.calls > 0
    }

    /// The places of the calls that are this window's own. In a whole trace those are all.
    pub fn fresh(&self) -> Range<usize> {
        self.carried.len()..self.calls.len() - self.future
    }

    /// It is the same in all windows.
    pub fn key(&self) -> (u32, u32) {
        (self.rank, self.thread)
    }
}

impl Timeline {
    /// The call that a collective could not start without, and that began last.
    pub fn last_in(&self, collective: &Collective) -> Option<u32> {
        let parts = self.parts_of(collective).iter();
        let needed = parts.filter(|part| collective.kind != Kind::FromRoot || part.is_root);
        needed.map(|part| part.call).max_by_key(|&call| self.call(call).begin())
    }

    /// Its calls show who waited for whom. Otherwise that is estimated from the tallies.
    pub fn shows_waits(&self) -> bool {
        self.traced && !self.lacks_messages
    }

    /// The index of the lane that holds a call.
    #[inline]
    pub fn lane_of(&self, call: u32) -> usize {
        let mut lane =
            self.lane_index.get_or_init(|| self.index_lanes())[(call >> BLOCK_BITS) as usize] as usize;
        while self.lanes.get(lane + 1).is_some_and(|next| next.first <= call) {
            lane += 1;
        }
        lane
    }

    fn index_lanes(&self) -> Vec<u32> {
        let starts = (0..self.call_count() as u32).step_by(1 << BLOCK_BITS);
        starts.map(|call| self.lanes.partition_point(|lane| lane.first <= call) as u32 - 1).collect()
    }

    #[inline]
    pub fn is_future(&self, call: u32) -> bool {
        let lane = &self.lanes[self.lane_of(call)];
        (call - lane.first) as usize >= lane.fresh().end
    }

    /// A trace that is held whole is its own one window.
    pub fn each_window(&self, mut visit: impl FnMut(&Timeline)) {
        match &self.windows {
            Some(windows) => windows.each(&mut visit),
            None => visit(self),
        }
    }

    #[inline]
    pub fn call(&self, call: u32) -> Call {
        let lane = &self.lanes[self.lane_of(call)];
        lane.calls[(call - lane.first) as usize]
    }

    #[inline]
    pub fn kind(&self, call: Call) -> Kind {
        self.kinds[call.site().index()]
    }

    pub fn call_count(&self) -> usize {
        self.lanes.last().map_or(0, |lane| lane.first as usize + lane.calls.len())
    }

    pub fn parts_of(&self, collective: &Collective) -> &[Part] {
        &self.parts[collective.parts.start as usize..collective.parts.end as usize]
    }

    /// Whether MPI cannot have let this part end before every other began.
    pub fn binds(&self, part: &Part) -> bool {
        matches!((self.kind(self.call(part.call)), part.bytes), (Kind::Barrier, _) | (Kind::Everyone, 1..))
    }

    /// From the earliest start to the latest end.
    pub fn span(&self) -> (u64, u64) {
        let main = || self.lanes.iter().filter(|lane| lane.is_main);
        (main().map(|lane| lane.start).min().unwrap_or(0), main().map(|lane| lane.end).max().unwrap_or(0))
    }

    /// The computation between a lane's calls, where that is not very short.
    pub fn bursts<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = Burst> + 'a {
        let calls = lane.calls.iter().copied().filter(|&call| self.kind(call) != Kind::Local);
        let edge = |site: Option<StackId>, at| site.map(|site| Call::new(at, at, site));
        let bounds =
            edge(lane.edges[0], lane.start).into_iter().chain(calls).chain(edge(lane.edges[1], lane.end));
        let between = itertools::Itertools::tuple_windows(bounds)
            .filter(|(before, after): &(Call, Call)| after.begin() >= before.end() + SHORTEST_BURST);
        let traced = between.map(|(before, after)| Burst {
            begin: before.end(),
            end: after.begin(),
            sites: (before.site(), after.site()),
            weight: 1.0,
            after_gap: false,
        });
        traced.chain(lane.bursts.iter().copied())
    }
}
