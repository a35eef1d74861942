//! Makes up profiles whose right answers are known, for tests.
//!
//! A test writes each rank's life in order, and the builder keeps the tallies, the samples and the trace that a real
//! run of it would have:
//!
//! ```
//! # use rankscope_analyzer::builder::{Builder, SECOND};
//! let mut run = Builder::mpi(2);
//! run.compute(0, "main>solve", 3 * SECOND);
//! run.compute(1, "main>solve", SECOND);
//! run.collective("main>MPI_Barrier", 0);
//! let profile = run.traced().finish();
//! assert_eq!(profile.jobs[0].ranks[1].mpi_share(), Some(2.0 / 3.0));
//! ```

use rankscope_format::records::{Account, Messages, Module, Reason, Usage, size_bin};
use rustc_hash::FxHashMap;

use crate::model::heap::HeapPath;
use crate::model::series::{Figure, Point};
use crate::model::timeline::{Call, Collective, Kind, Lane, Message, Part, TimedSample};
use crate::model::{
    Blocked, CallTally, Job, ModuleId, MpiLibrary, MpiTimes, Place, Profile, Quickest, Rank, Run, Sample,
    Source, StackId, State,
};

pub const SECOND: u64 = 1_000_000_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const MICROSECOND: u64 = 1_000;
const PERIOD: u64 = 10 * MILLISECOND;
const PROGRAM: &str = "heat";

/// A call, by its rank and its place among that rank's calls.
type CallAt = (usize, u32);

pub struct Builder {
    profile: Profile,
    job: Job,
    module: ModuleId,
    addresses: FxHashMap<String, u64>,
    /// The send, the receive and the bytes.
    messages: Vec<(CallAt, CallAt, u64)>,
    /// Each member's call, and the bytes.
    collectives: Vec<(Vec<CallAt>, u64)>,
    /// By rank, each with the times of its calls.
    tallies: FxHashMap<usize, Vec<(CallTally, Vec<u64>)>>,
    /// What a message or a collective takes once all sides are there.
    pub latency: u64,
}

impl Builder {
    /// One process, with no MPI.
    pub fn serial() -> Builder {
        let mut builder = Builder::mpi(1);
        builder.job.mpi = None;
        builder.run(0).mpi = None;
        builder.rank(0).messages = None;
        builder
    }

    /// Two ranks to a host, each on a core of its own.
    pub fn mpi(ranks: u32) -> Builder {
        let mut profile = Profile { path: PROGRAM.into(), ..Profile::default() };
        let module =
            profile.code.add_module(Module { path: format!("/bin/{PROGRAM}").into(), ..Module::default() });
        let library = MpiLibrary { version: Some("MPICH 4".into()), has_known_abi: true };
        let mut job = Job { mpi: Some(library), ..Job::default() };
        for number in 0..ranks {
            let run = Run {
                usage: Some(Usage { max_rss_bytes: 1 << 30, ..Usage::default() }),
                mpi: Some(MpiTimes::default()),
                account: Some(Box::default()),
                cpus: (number % 2).to_string().into(),
                sample_rate: (SECOND / PERIOD) as u32,
                ..Run::default()
            };
            job.ranks.push(Rank {
                number,
                state: State::Finished,
                host: Some(format!("node{}", number / 2).into()),
                run: Some(run.into()),
                messages: Some(Default::default()),
                ..Rank::default()
            });
            job.timeline.lanes.push(Lane { rank: number, is_main: true, ..Lane::default() });
        }
        Builder {
            profile,
            job,
            module,
            addresses: FxHashMap::default(),
            messages: Vec::new(),
            collectives: Vec::new(),
            tallies: FxHashMap::default(),
            latency: 0,
        }
    }

    pub fn rank(&mut self, rank: usize) -> &mut Rank {
        &mut self.job.ranks[rank]
    }

    pub fn run(&mut self, rank: usize) -> &mut Run {
        self.rank(rank).run.as_mut().expect("every rank has one")
    }

    pub fn now(&self, rank: usize) -> u64 {
        self.job.timeline.lanes[rank].end
    }

    /// `path` runs outermost first, as `main>solve:12>MPI_Send`. A number is a line of `heat.c`, and `exp@libm.so`
    /// is a function of that library.
    pub fn stack(&mut self, path: &str) -> StackId {
        let mut stack = None;
        for frame in path.split('>') {
            let place = self.place(frame);
            stack = Some(self.profile.code.add_stack(stack, place));
        }
        stack.expect("a path has a frame")
    }

    fn place(&mut self, frame: &str) -> Place {
        let code = &mut self.profile.code;
        if frame.starts_with("MPI_") {
            return Place::Routine(code.add_text(frame));
        }
        let next = self.addresses.len() as u64;
        let place = Place::Code(self.module, *self.addresses.entry(frame.into()).or_insert(next));
        let (frame, module) = frame.split_once('@').unwrap_or((frame, PROGRAM));
        let (name, line) =
            frame.split_once(':').map_or((frame, None), |(name, line)| (name, line.parse().ok()));
        let file = line.map(|_| code.add_text("/src/heat.c"));
        let function = code.add_function(name, module);
        code.name_place(place, [Source { function, file, line }].into());
        place
    }

    /// Moves a rank's clock on, with no CPU time and no sample.
    pub fn idle(&mut self, rank: usize, time: u64) {
        self.job.timeline.lanes[rank].end += time;
        let run = self.run(rank);
        run.elapsed += time;
        if let Some(mpi) = &mut run.mpi {
            mpi.measured += time;
        }
    }

    fn spend(&mut self, rank: usize, stack: StackId, time: u64) {
        let begin = self.now(rank);
        self.idle(rank, time);
        self.run(rank).usage.get_or_insert_default().user += time;
        let ticks = begin / PERIOD + 1..=(begin + time) / PERIOD;
        let count = ticks.clone().count() as u64;
        let timed = ticks.map(|tick| TimedSample { at: tick * PERIOD - 1, stack, weight: PERIOD });
        self.job.timeline.lanes[rank].samples.extend(timed);
        let mut samples = self.rank(rank).samples.iter().collect::<Vec<_>>();
        match samples.iter_mut().find(|sample| sample.stack == stack && sample.thread == 0) {
            Some(sample) => {
                sample.count += count;
                sample.weight += time;
            }
            None => samples.push(Sample { thread: 0, stack, count, weight: time }),
        }
        self.rank(rank).samples = samples.into_iter().collect();
    }

    pub fn compute(&mut self, rank: usize, path: &str, time: u64) {
        let stack = self.stack(path);
        self.spend(rank, stack, time);
    }

    fn account(&mut self, rank: usize) -> &mut Account {
        self.run(rank).account.get_or_insert_default()
    }

    /// As `compute`, but in the kernel.
    pub fn in_kernel(&mut self, rank: usize, path: &str, time: u64) {
        self.compute(rank, path, time);
        let usage = self.run(rank).usage.get_or_insert_default();
        usage.user -= time;
        usage.system += time;
        self.account(rank).system += time;
    }

    /// `path` ends with the function of the C library's in which it sleeps.
    pub fn block(&mut self, rank: usize, path: &str, reason: Reason, time: u64) {
        let stack = self.stack(&format!("{path}@libc.so.6"));
        self.idle(rank, time);
        let at = self.now(rank) - 1;
        self.job.timeline.lanes[rank].blocked.push(TimedSample { at, stack, weight: time });
        self.rank(rank)
            .blocked
            .push(Blocked { sample: Sample { thread: 0, stack, count: 1, weight: time }, reason });
        self.account(rank).blocked += time;
    }

    /// Adds a point to a rank's series, at which it holds so many bytes.
    pub fn checkpoint(&mut self, rank: usize, resident: u64) {
        let at = self.now(rank);
        let rank = self.rank(rank);
        let mut totals = vec![0; Figure::Event(0).index()];
        totals[Figure::Cpu.index()] = rank.run.as_ref().and_then(|run| run.cpu()).unwrap_or(0);
        totals[Figure::Mpi.index()] = rank.mpi().map_or(0, |mpi| mpi.inside);
        totals[Figure::Sent.index()] = rank.bytes_sent().unwrap_or(0);
        rank.series.points.push(Point { at, resident, shared: 0, totals: totals.into() });
    }

    /// `path` ends with the allocator's function. It holds the bytes from now on.
    pub fn allocate(&mut self, rank: usize, path: &str, bytes: u64) {
        let stack = self.stack(&format!("{path}@libc.so.6"));
        let history = vec![(self.now(rank), bytes)];
        let path = HeapPath { stack, peak: bytes, end: bytes, allocated: bytes, allocations: 1, history };
        self.rank(rank).heap.get_or_insert_default().paths.push(path);
    }

    /// Another process has its core.
    pub fn lose_core(&mut self, rank: usize, time: u64) {
        self.idle(rank, time);
        self.account(rank).in_line += time;
    }

    /// A call that lasts until then. `path` ends with its routine.
    fn call(&mut self, rank: usize, path: &str, until: u64, sent: u64, received: u64) -> CallAt {
        let site = self.stack(path);
        let routine = self.profile.code.add_text(path.rsplit('>').next().unwrap_or(path));
        let begin = self.now(rank);
        let time = until.saturating_sub(begin);
        self.spend(rank, site, time);
        self.run(rank).mpi.as_mut().expect("the run has MPI").inside += time;

        let by_received = sent == 0 && received > 0;
        let bin = size_bin(if by_received { received } else { sent });
        let tallies = self.tallies.entry(rank).or_default();
        let known = tallies.iter().position(|(tally, _)| (tally.site, tally.bin) == (site, bin));
        let index = known.unwrap_or(tallies.len());
        if known.is_none() {
            tallies.push((CallTally::empty(site, routine, bin, by_received), Vec::new()));
        }
        let (tally, times) = &mut tallies[index];
        tally.calls += 1;
        tally.sent += sent;
        tally.received += received;
        tally.time += time;
        times.push(time);

        let calls = &mut self.job.timeline.lanes[rank].calls;
        calls.push(Call::new(begin, begin + time, site));
        (rank, calls.len() as u32 - 1)
    }

    /// A call that needs no other rank, such as a poll that finds nothing.
    pub fn local_call(&mut self, rank: usize, path: &str, time: u64) {
        self.call(rank, path, self.now(rank) + time, 0, 0);
    }

    /// `MPI_Send` returns at once, and `MPI_Recv` when the message is there. `caller` calls both.
    pub fn message(&mut self, from: usize, to: usize, caller: &str, bytes: u64) {
        self.transfer([from, to], caller, bytes, [self.now(from), self.now(from) + self.latency]);
    }

    /// The same, but both calls return together.
    pub fn rendezvous(&mut self, from: usize, to: usize, caller: &str, bytes: u64) {
        self.transfer([from, to], caller, bytes, [self.now(from).max(self.now(to)) + self.latency; 2]);
    }

    fn transfer(
        &mut self,
        [from, to]: [usize; 2],
        caller: &str,
        bytes: u64,
        [sent_at, received_at]: [u64; 2],
    ) {
        let send = self.call(from, &format!("{caller}>MPI_Send"), sent_at, bytes, 0);
        let receive = self.call(to, &format!("{caller}>MPI_Recv"), received_at, 0, bytes);
        self.messages.push((send, receive, bytes));
        let mut row = self.rank(from).sent().collect::<Vec<_>>();
        let destination = to as u32;
        let index = row.partition_point(|sent| sent.destination < destination);
        if row.get(index).is_none_or(|sent| sent.destination != destination) {
            row.insert(index, Messages { destination, messages: 0, bytes: 0 });
        }
        row[index].messages += 1;
        row[index].bytes += bytes;
        self.rank(from).messages = Some(row.into_iter().collect());
    }

    /// Every rank calls it now, and all return together. Rank 0 is the root.
    pub fn collective(&mut self, path: &str, bytes: u64) {
        let ranks = 0..self.job.ranks.len();
        let end = ranks.clone().map(|rank| self.now(rank)).max().unwrap_or(0) + self.latency;
        let calls = ranks.map(|rank| self.call(rank, path, end, bytes, bytes)).collect();
        self.collectives.push((calls, bytes));
    }

    /// Rank 0 returns at once, and each other rank as soon as both have called it.
    pub fn broadcast(&mut self, path: &str) {
        let sent = self.now(0);
        let calls = (0..self.job.ranks.len()).map(|rank| self.call(rank, path, sent, 0, 0)).collect();
        self.collectives.push((calls, 0));
    }

    /// As `--trace` would have it. Otherwise the profile keeps only the bursts between the calls.
    pub fn traced(mut self) -> Builder {
        self.job.timeline.traced = true;
        self
    }

    fn close_accounts(&mut self) {
        let with_quickest = |(tally, mut times): (CallTally, Vec<u64>)| {
            times.sort_unstable();
            CallTally { quickest: Some(Quickest::new(times[0], times[times.len() / 2], [0; 4])), ..tally }
        };
        for (rank, tallies) in std::mem::take(&mut self.tallies) {
            self.rank(rank).calls = tallies.into_iter().map(with_quickest).collect();
        }
        for run in self.job.ranks.iter_mut().filter_map(|rank| rank.run.as_deref_mut()) {
            let cpu = run.cpu().unwrap_or(0);
            let Some(account) = &mut run.account else { continue };
            account.wall = run.elapsed;
            account.cpu = cpu;
            account.sampled = cpu;
            account.sampled_in_calls = run.mpi.as_ref().map_or(0, |mpi| mpi.inside);
        }
    }

    pub fn finish(mut self) -> Profile {
        self.close_accounts();
        let code = &mut self.profile.code;
        code.name_the_rest();
        let timeline = &mut self.job.timeline;
        timeline.kinds = code.stacks().map(|stack| Kind::of(code, stack)).collect();
        if timeline.traced {
            self.number_calls();
        } else {
            for index in 0..timeline.lanes.len() {
                timeline.lanes[index].bursts = timeline.bursts(&timeline.lanes[index]).collect();
                timeline.lanes[index].calls.clear();
            }
        }
        self.profile.jobs.push(self.job);
        self.profile
    }

    fn number_calls(&mut self) {
        let timeline = &mut self.job.timeline;
        let mut firsts = Vec::new();
        let mut next = 0;
        for lane in &mut timeline.lanes {
            lane.first = next;
            firsts.push(next);
            next += lane.calls.len() as u32;
        }
        let id = |(rank, index): CallAt| firsts[rank] + index;
        for &(send, receive, bytes) in &self.messages {
            let message = Message {
                send: id(send),
                sent: id(send),
                post: id(receive),
                received: id(receive),
                bytes,
                tag: 0,
            };
            timeline.messages.push(message);
        }
        for (collective, (calls, bytes)) in (0..).zip(&self.collectives) {
            let start = timeline.parts.len() as u32;
            for &call in calls {
                timeline.parts.push(Part {
                    call: id(call),
                    done: id(call),
                    is_root: call.0 == 0,
                    bytes: *bytes,
                    collective,
                });
            }
            let kind = timeline.kind(timeline.call(id(calls[0])));
            timeline.collectives.push(Collective {
                kind,
                communicator: 0,
                parts: start..timeline.parts.len() as u32,
            });
        }
    }
}
