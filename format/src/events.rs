//! What happened when: all of it in a trace, and a sample of the long bursts in any other run.
//!
//! Events are stored in two streams. Their moments are noise, and take a byte or three each as
//! differences. The rest repeats from one iteration to the next, and so compresses to almost nothing.

use serde::{Deserialize, Serialize};

/// Shorter computation between two calls is no burst.
pub const SHORTEST_BURST: u64 = 20_000;
/// A burst this long is never left out.
pub const LONG_BURST: u64 = 50_000_000;
/// Of so many bursts between the same two calls, those that are left out still have their starts recorded.
pub const LANDMARKS_OF_A_KIND: usize = 2000;

/// With no trace, at most so many ranks of a job record bursts.
pub const MOST_RANKS_WITH_BURSTS: u32 = 128;

/// An odd step keeps out of step with grids.
pub fn records_bursts(rank: u32, size: u32) -> bool {
    rank.is_multiple_of(size.div_ceil(MOST_RANKS_WITH_BURSTS) | 1)
}

/// An `Event::Operation` belongs to its thread's next `Call` or `Hidden`. Communicators are given by
/// their index. A request is a number that stands for its handle, or 0 for an operation that ends within its call.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    /// `to` is a rank in `MPI_COMM_WORLD`.
    Send {
        comm: u32,
        to: u32,
        tag: i32,
        bytes: u64,
        request: u64,
    },
    /// A receive is posted. `source` is a rank in the communicator, and negative values are wildcards.
    Post {
        comm: u32,
        source: i32,
        tag: i32,
        request: u64,
    },
    Received {
        source: i32,
        tag: i32,
        request: u64,
    },
    /// A probe found this message and left it.
    Peek {
        comm: u32,
        source: i32,
        tag: i32,
    },
    Collective {
        comm: u32,
        is_root: bool,
        bytes: u64,
        request: u64,
    },
    /// A request has completed, with nothing more to tell.
    Done(u64),
    /// A request was freed while it was active.
    Freed(u64),
    /// A request was cancelled, or failed.
    Dropped(u64),
    /// A matched message has become a request.
    Renamed(u64, u64),
}

impl Operation {
    #[inline(always)]
    pub fn map_requests(mut self, mut change: impl FnMut(u64) -> u64) -> Operation {
        use Operation::*;
        match &mut self {
            Send { request, .. }
            | Post { request, .. }
            | Received { request, .. }
            | Collective { request, .. }
            | Done(request)
            | Freed(request)
            | Dropped(request) => *request = change(*request),
            Renamed(old, new) => (*old, *new) = (change(*old), change(*new)),
            Peek { .. } => {}
        }
        self
    }
}

/// Stacks and regions are ids of the same writer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The events that follow are this thread's.
    Thread(u32),
    /// From begin to end. Failed polls in a row are one call, which ends with the last of them and
    /// lasts as long as they all did.
    Call {
        site: u32,
        failed_polls: u32,
    },
    /// A call made while tracing was off. Its operations keep the later ones matched.
    Hidden,
    Operation(Operation),
    /// Tracing, or the measured part of a run with no trace, begins or ends.
    Open,
    Close,
    /// The computation between two calls, in a run with no trace. `skipped` is the time in bursts
    /// that were left out since the last.
    Burst {
        from: u32,
        to: u32,
        skipped: u64,
    },
    /// One for each event of the process, before the end of the burst that they were counted in.
    Count(u64),
    Sample {
        stack: u32,
        weight: u64,
    },
    Begin(u32),
    End(u32),
    /// A sample of time off the core, which ends at its moment.
    Blocked {
        stack: u32,
        weight: u64,
    },
    /// The start of a burst that was left out. Rare bursts mark the turns of outer loops.
    Landmark {
        from: u32,
        to: u32,
    },
    Task(TaskEvent<u32>),
    /// Counts over so many nanoseconds before its moment, which is that of a sample in a burst.
    Reading {
        over: u64,
        instructions: u64,
        cycles: u64,
    },
}

/// What a thread does about OpenMP tasks. `Site` stands for a task's construct.
///
/// A key ties a task's run to its making. Several tasks may have one key, and then run in the order of their making.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum TaskEvent<Site> {
    Make {
        site: Site,
        key: u32,
        is_loop: bool,
        holds_maker: bool,
        /// All tasks below it hold their makers.
        is_final: bool,
    },
    /// A dependence of the task that was made last, or of the wait for dependences that has begun since.
    Depend {
        address: u64,
        writes: bool,
    },
    /// The thread turns to a task. The key 0 stands for its own part of the parallel region.
    Enter(u32),
    Finish,
    BeginGroup,
    Wait(TaskWait),
    Resume,
    /// The key of the last child of the task that the thread is in, which was made with the key 0.
    Name(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum TaskWait {
    Children,
    Group,
    Dependences,
    /// All tasks are done once it ends.
    Barrier,
    /// The runtime may run other tasks, or idle, while it makes one.
    InRuntime,
}

impl<Site> TaskEvent<Site> {
    pub fn map_site<Other>(self, change: impl FnOnce(Site) -> Other) -> TaskEvent<Other> {
        use TaskEvent::*;
        match self {
            Make { site, key, is_loop, holds_maker, is_final } => {
                Make { site: change(site), key, is_loop, holds_maker, is_final }
            }
            Depend { address, writes } => Depend { address, writes },
            Enter(key) => Enter(key),
            Finish => Finish,
            BeginGroup => BeginGroup,
            Wait(wait) => Wait(wait),
            Resume => Resume,
            Name(key) => Name(key),
        }
    }
}

impl Event {
    fn moments(&self) -> usize {
        match self {
            Event::Call { .. } | Event::Burst { .. } => 2,
            Event::Open | Event::Close | Event::Begin(_) | Event::End(_) => 1,
            Event::Sample { .. } | Event::Blocked { .. } | Event::Landmark { .. } => 1,
            Event::Task(_) | Event::Reading { .. } => 1,
            Event::Thread(_) | Event::Hidden | Event::Operation(_) | Event::Count(_) => 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Communicator {
    /// Equal on all its members.
    pub id: u64,
    pub rank: u32,
    /// Both groups together, for an inter-communicator.
    pub size: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Events {
    /// On the host's monotonic clock. Moments count from here.
    pub origin: u64,
    /// Every call is recorded, and not only a sample of the bursts.
    pub traced: bool,
    /// Those first used since the last record.
    pub communicators: Vec<Communicator>,
    #[serde(with = "serde_bytes")]
    details: Vec<u8>,
    #[serde(with = "serde_bytes")]
    moments: Vec<u8>,
    #[serde(skip)]
    last: u64,
}

/// Appends numbers as postcard's varints, several times as fast as postcard does.
#[inline(always)]
fn append<const N: usize>(stream: &mut Vec<u8>, numbers: [u64; N]) {
    const ROOM: usize = 64;
    let start = stream.len();
    let mut length = 0;
    stream.extend_from_slice(&[0; ROOM]);
    let Some(room) = stream.last_chunk_mut::<ROOM>() else { return };
    for mut number in numbers {
        while number >= 0x80 {
            room[length % ROOM] = number as u8 | 0x80;
            number >>= 7;
            length += 1;
        }
        room[length % ROOM] = number as u8;
        length += 1;
    }
    stream.truncate(start + length);
}

#[inline(always)]
fn zigzag(number: impl Into<i64>) -> u64 {
    let number = number.into();
    (number << 1 ^ number >> 63) as u64
}

impl Events {
    pub fn is_empty(&self) -> bool {
        self.details.is_empty()
    }

    /// An event with one moment takes the first, and one with none ignores both.
    #[inline(always)]
    pub fn push(&mut self, event: Event, moments: [u64; 2]) {
        use Operation::{Done, Post, Received, Send};
        let details = &mut self.details;
        // The commonest are spelt out, each after the numbers of its variants.
        match event {
            Event::Call { site, failed_polls } => append(details, [1, site.into(), failed_polls.into()]),
            Event::Operation(Send { comm, to, tag, bytes, request }) => {
                append(details, [3, 0, comm.into(), to.into(), zigzag(tag), bytes, request])
            }
            Event::Operation(Post { comm, source, tag, request }) => {
                append(details, [3, 1, comm.into(), zigzag(source), zigzag(tag), request])
            }
            Event::Operation(Received { source, tag, request }) => {
                append(details, [3, 2, zigzag(source), zigzag(tag), request])
            }
            Event::Operation(Done(request)) => append(details, [3, 5, request]),
            other => *details = postcard::to_extend(&other, std::mem::take(details)).unwrap_or_default(),
        }
        let mut step =
            |moment: u64| zigzag(moment.wrapping_sub(std::mem::replace(&mut self.last, moment)) as i64);
        match event.moments() {
            0 => {}
            1 => append(&mut self.moments, [step(moments[0])]),
            _ => append(&mut self.moments, [step(moments[0]), step(moments[1])]),
        }
    }

    /// Keeps its memory.
    pub fn clear(&mut self) {
        self.details.clear();
        self.moments.clear();
        self.last = 0;
    }

    #[inline]
    pub fn is_at_end(&self, cursor: &Cursor) -> bool {
        cursor.details >= self.details.len()
    }

    /// The next event, or `None` if the streams are malformed.
    #[inline(always)]
    pub fn read(&self, cursor: &mut Cursor) -> Option<(Event, [u64; 2])> {
        use Operation::{Done, Post, Received, Send};
        let start = cursor.details;
        let mut next = || number_at(&self.details, &mut cursor.details);
        let narrow = |number: u64| u32::try_from(number).ok();
        let signed = |number: u64| i32::try_from(unzigzag(number)).ok();
        // The commonest are spelt out, as in `push`.
        let common = match next()? {
            1 => Some(Event::Call { site: narrow(next()?)?, failed_polls: narrow(next()?)? }),
            3 => match next()? {
                0 => Some(Send {
                    comm: narrow(next()?)?,
                    to: narrow(next()?)?,
                    tag: signed(next()?)?,
                    bytes: next()?,
                    request: next()?,
                }),
                1 => Some(Post {
                    comm: narrow(next()?)?,
                    source: signed(next()?)?,
                    tag: signed(next()?)?,
                    request: next()?,
                }),
                2 => Some(Received { source: signed(next()?)?, tag: signed(next()?)?, request: next()? }),
                5 => Some(Done(next()?)),
                _ => None,
            }
            .map(Event::Operation),
            _ => None,
        };
        let event = match common {
            Some(event) => event,
            None => self.read_rare(start, cursor)?,
        };
        let mut moments = [0; 2];
        for moment in &mut moments[..event.moments()] {
            cursor.last =
                cursor.last.wrapping_add_signed(unzigzag(number_at(&self.moments, &mut cursor.moments)?));
            *moment = cursor.last;
        }
        Some((event, moments))
    }

    #[inline(never)]
    fn read_rare(&self, start: usize, cursor: &mut Cursor) -> Option<Event> {
        let (event, rest) = postcard::take_from_bytes(&self.details[start..]).ok()?;
        cursor.details = self.details.len() - rest.len();
        Some(event)
    }

    /// Ends with `None` if the streams are malformed.
    pub fn iter(&self) -> impl Iterator<Item = Option<(Event, [u64; 2])>> {
        let mut place = Some(Cursor::default());
        std::iter::from_fn(move || {
            let event = self.read(place.as_mut().filter(|cursor| !self.is_at_end(cursor))?);
            place = place.filter(|_| event.is_some());
            Some(event)
        })
    }
}

/// How far the streams of some [`Events`] have been read.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    details: usize,
    moments: usize,
    last: u64,
}

/// Reads a varint, and moves `at` past it.
#[inline(always)]
fn number_at(stream: &[u8], at: &mut usize) -> Option<u64> {
    let mut number = 0;
    let mut shift = 0;
    loop {
        let byte = *stream.get(*at)?;
        *at += 1;
        number |= u64::from(byte & 0x7F).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

#[inline(always)]
fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

#[test]
fn events_that_are_spelt_out_read_back_at_any_size() {
    for (wide, narrow, signed) in
        [(0, 0, 0), (127, 128, -1), (u64::MAX, u32::MAX, i32::MIN), (1 << 35, 1 << 14, i32::MAX)]
    {
        let operations = [
            Operation::Send { comm: narrow, to: narrow / 2, tag: signed, bytes: wide, request: wide / 2 },
            Operation::Post { comm: narrow, source: signed, tag: signed / 2, request: wide },
            Operation::Received { source: signed, tag: signed / 2, request: wide },
            Operation::Done(wide),
            Operation::Freed(wide),
        ];
        let call = (Event::Call { site: narrow, failed_polls: narrow / 2 }, [wide, wide / 3]);
        let all = operations.map(|one| (Event::Operation(one), [0; 2])).into_iter().chain([call]);
        let mut events = Events::default();
        for (event, moments) in all.clone() {
            events.push(event, moments);
        }
        assert!(events.iter().eq(all.map(Some)));
    }
}
