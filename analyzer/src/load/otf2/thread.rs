//! Follows one thread's events, and makes its lane. Until `job` renumbers them, the lane's stacks are numbers of paths.

use super::Trace;
use super::codes::{self, event, mapping, value};
use super::counters::Counters;
use super::locals::Locals;
use super::names::{DEEPEST, Role};
use super::operations::{Operation, Timed};
use super::paths::Paths;
use super::records::Fields;
use crate::model::StackId;
use crate::model::timeline::{Call, Kind, Lane, NO_CALL, TimedSample};

/// A region that the thread is in.
#[derive(Clone, Copy)]
struct Open {
    id: u32,
    path: usize,
    begin: u64,
    /// It counts as a part of the one that it is inside.
    is_absorbed: bool,
}

/// The times of `MPI_Init` or `MPI_Finalize`.
#[derive(Clone, Copy)]
pub struct Interval {
    pub begin: u64,
    pub end: u64,
}

#[derive(Default)]
pub struct Thread {
    pub lane: Lane,
    pub paths: Paths,
    pub operations: Vec<Timed>,
    pub counters: Counters,
    /// Those of marked regions, each with its path.
    pub marked: Vec<(Interval, usize)>,
    /// Each with its moment and its path. A thread that has some has no other times for its functions.
    pub samples: Vec<(u64, usize)>,
    pub init: Option<Interval>,
    pub finalize: Option<Interval>,
    /// The moments of its first event and its latest.
    pub first: Option<u64>,
    pub now: u64,
    open: Vec<Open>,
    /// When the MPI call that it is in began.
    in_call: Option<u64>,
    paused: Option<u64>,
    /// The time until then has been given to a path.
    accounted: u64,
    /// The path of the callers that the next event names in an attribute.
    callers: Option<usize>,
}

impl Thread {
    pub fn new(trace: &Trace) -> Thread {
        Thread { counters: Counters::new(trace.definitions.counters.len()), ..Thread::default() }
    }

    /// `None` if it makes no sense.
    #[inline]
    pub fn take(&mut self, kind: u8, mut fields: Fields, trace: &Trace, locals: &Locals) -> Option<()> {
        match kind {
            event::TIMESTAMP => {
                self.now = self.now.max(locals.nanoseconds(fields.full()?, trace.definitions.clock)?);
                if self.first.is_none() {
                    self.first = Some(self.now);
                    self.accounted = self.now;
                }
            }
            event::ENTER => {
                let id = locals.shared(mapping::REGIONS, fields.id()?);
                let region = *trace.names.regions.get(&id)?;
                let caller = self.callers.take().or(self.open.last().map(|open| open.path));
                let path = if self.absorbs(region.role) {
                    None
                } else {
                    Some(self.paths.inside(caller, id, region))
                };
                self.enter(id, path, trace);
            }
            event::LEAVE => self.leave(locals.shared(mapping::REGIONS, fields.id()?), trace),
            event::CONTEXT_ENTER | event::CONTEXT_LEAVE | event::CONTEXT_SAMPLE => {
                self.take_context(kind, locals.shared(mapping::CALLING_CONTEXTS, fields.id()?), trace)?
            }
            event::ATTRIBUTES if !trace.names.contexts.is_empty() => {
                self.find_callers(fields, trace, locals)?
            }
            event::METRIC => self.counters.read(fields, &trace.definitions, locals)?,
            event::MEASUREMENT => self.switch(fields.byte()? == codes::MEASUREMENT_ON, trace),
            event::BUFFER_FLUSH if self.in_call.is_none() => {
                let end = locals.nanoseconds(fields.full()?, trace.definitions.clock)?.max(self.now);
                self.account(trace);
                self.interrupt(self.now, end, trace.names.flush);
            }
            _ if Operation::is_in(kind) => {
                let operation = Operation::read(kind, fields, locals)?;
                let call = if self.in_call.is_some() && self.is_measured() {
                    self.lane.calls.len() as u32
                } else {
                    NO_CALL
                };
                self.operations.push(Timed { at: self.in_call.unwrap_or(self.now), call, operation });
            }
            _ => {}
        }
        Some(())
    }

    #[inline]
    fn absorbs(&self, role: Role) -> bool {
        self.in_call.is_some() || self.open.len() >= DEEPEST && !role.is_mpi()
    }

    /// The calls that its operations refer to are all in its lane, and stay there.
    pub fn is_settled(&self, trace: &Trace) -> bool {
        self.in_call.is_none() && (self.init.is_some() || !trace.has_init)
    }

    /// Calls before `MPI_Init` are dropped once that has ended.
    #[inline]
    fn is_measured(&self) -> bool {
        self.finalize.is_none()
            && self
                .open
                .last()
                .is_none_or(|open| !matches!(self.paths.all[open.path].role, Role::Init | Role::Finalize))
    }

    fn take_context(&mut self, kind: u8, id: u32, trace: &Trace) -> Option<()> {
        let context = trace.names.contexts.get(&id)?;
        let region = trace.definitions.contexts[&id].region;
        let path = self.paths.known(context.stack, context.role);
        match kind {
            event::CONTEXT_ENTER => {
                self.enter(region, Some(path).filter(|_| !self.absorbs(context.role)), trace)
            }
            event::CONTEXT_LEAVE => self.leave(region, trace),
            _ if self.in_call.is_none() => self.samples.push((self.now, path)),
            _ => {}
        }
        Some(())
    }

    fn find_callers(&mut self, mut fields: Fields, trace: &Trace, locals: &Locals) -> Option<()> {
        for _ in 0..fields.id()? {
            let (_name, form) = (fields.id()?, fields.byte()?);
            let width = match form {
                value::UINT8 | value::INT8 => 1,
                value::UINT16 | value::INT16 => 2,
                value::FLOAT => 4,
                value::DOUBLE => 8,
                value::CALLING_CONTEXT => {
                    let context =
                        trace.names.contexts.get(&locals.shared(mapping::CALLING_CONTEXTS, fields.id()?));
                    let callers = context.filter(|context| !context.role.is_mpi());
                    self.callers = callers.map(|context| self.paths.known(context.stack, context.role));
                    continue;
                }
                _ => fields.number().map(|_| 0)?,
            };
            fields.bytes(width)?;
        }
        Some(())
    }

    /// Gives the time since the last event to the path that the thread is in.
    #[inline]
    fn account(&mut self, trace: &Trace) {
        let at = std::mem::replace(&mut self.accounted, self.now);
        if !trace.has_functions || at == self.now || self.paused.is_some() {
            return;
        }
        let path = match self.open.last() {
            Some(open) => open.path,
            // Another thread is then asleep or waits for work.
            None if !self.lane.is_main => return,
            None => self.paths.known(trace.names.outside, Role::Function),
        };
        let weight = self.now - at;
        self.paths.all[path].own_time += weight;
        if self.in_call.is_none() {
            self.lane.samples.push(TimedSample { at, stack: StackId::at(path), weight });
        }
    }

    /// A region with no path counts as part of the one that it is inside.
    #[inline]
    fn enter(&mut self, id: u32, path: Option<usize>, trace: &Trace) {
        let Some(path) = path else {
            let inside = self.open.last().map(|&outer| Open { id, is_absorbed: true, ..outer });
            return self.open.extend(inside);
        };
        self.account(trace);
        self.open.push(Open { id, path, begin: self.now, is_absorbed: false });
        let role = self.paths.all[path].role;
        if role.is_mpi() {
            self.in_call = Some(self.now);
            if role != Role::Init && self.finalize.is_none() {
                self.counters.stop_computing();
                if role != Role::Mpi(Kind::Local) {
                    self.counters.end_burst(self.now, &mut self.lane);
                }
            }
        }
    }

    /// Tracers lose events where a program jumps out of a function. So it leaves all that is inside that region too.
    #[inline]
    fn leave(&mut self, id: u32, trace: &Trace) {
        let innermost = self.open.iter().rev().take(DEEPEST).position(|open| open.id == id);
        for _ in 0..innermost.map_or(0, |inside| inside + 1) {
            self.leave_innermost(trace);
        }
    }

    #[inline]
    fn leave_innermost(&mut self, trace: &Trace) {
        if self.open.pop_if(|open| open.is_absorbed).is_some() {
            return;
        }
        self.account(trace);
        let Some(Open { path: number, begin, .. }) = self.open.pop() else { return };
        let interval = Interval { begin, end: self.now };
        let path = &mut self.paths.all[number];
        path.span = (if path.visits == 0 { begin } else { path.span.0 }, self.now);
        path.visits += 1;
        path.time += self.now - begin;
        match path.role {
            Role::Function => return,
            Role::Marked => return self.marked.push((interval, number)),
            Role::Init if self.init.is_some() => {}
            Role::Init => self.start_measuring(interval),
            Role::Finalize => self.finalize = self.finalize.or(Some(interval)),
            Role::Mpi(_) if self.finalize.is_some() => {}
            Role::Mpi(_) => self.push_call(begin, self.now, number),
        }
        self.in_call = None;
        self.counters.resume_computing();
    }

    #[inline]
    fn push_call(&mut self, begin: u64, end: u64, path: usize) {
        let begin = begin.max(self.lane.calls.last().map_or(0, |last| last.end()));
        self.lane.calls.push(Call::new(begin, end, StackId::at(path)));
    }

    fn start_measuring(&mut self, init: Interval) {
        self.init = Some(init);
        self.finalize = None;
        self.operations.clear();
        self.counters.compute.fill(0);
        self.lane.calls.clear();
        self.lane.counted.clear();
        self.lane.counts.clear();
    }

    /// The time between the two moments is neither computation nor MPI.
    fn interrupt(&mut self, begin: u64, end: u64, stack: StackId) {
        if self.finalize.is_none() {
            let path = self.paths.known(stack, Role::Function);
            self.push_call(begin, end, path);
        }
        self.now = end;
        self.accounted = end;
    }

    fn switch(&mut self, is_on: bool, trace: &Trace) {
        self.account(trace);
        if !is_on {
            self.paused = self.paused.or(Some(self.now));
        } else if let Some(since) = self.paused.take().filter(|_| self.in_call.is_none()) {
            self.interrupt(since, self.now, trace.names.paused);
            self.lane.resumed.push(self.now);
            self.counters.resume_computing();
        }
    }

    /// Leaves what is still open.
    pub fn finish(&mut self, trace: &Trace) {
        while !self.open.is_empty() {
            self.leave_innermost(trace);
        }
        self.account(trace);
        let end = self.finalize.map(|finalize| finalize.begin).or(self.paused).unwrap_or(self.now);
        if self.finalize.is_none() {
            self.counters.stop_computing();
            self.counters.end_burst(end, &mut self.lane);
        }
        self.lane.start = self.init.map(|init| init.end).or(self.first).unwrap_or(0);
        self.lane.start =
            self.lane.calls.first().map_or(self.lane.start, |first| first.begin().min(self.lane.start));
        self.lane.end = self.lane.end_of_calls().max(end);
    }
}
