//! Time lost in the kernel, mostly for memory's sake, in the allocator, and in waiting for memory itself.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::case::Entry;
use super::{Case, Finding, Kind};
use crate::analysis::blame::Blame;
use crate::analysis::counters::{self, Reading};
use crate::analysis::culprit::Weights;
use crate::analysis::ledger::Part;
use crate::analysis::{blocked, io};
use crate::base::text;
use crate::model::{Code, Measure, Rank, Sample, Source, StackId, last_level_event};

/// Below this IPC, with more misses of the last cache than this in 1,000 instructions, memory is the limit.
const LOW_IPC: f64 = 0.7;
const MANY_MISSES: f64 = 3.0;
pub(super) const PAGE: u64 = 4096;
/// Memory is being given back and taken again if faults have brought in this many times its peak.
const REFAULTED: u64 = 3;
/// Page faults may be the time in the kernel if each then takes at most this many nanoseconds.
pub(super) const DEAREST_FAULT: u64 = 10_000;
/// Other time in the kernel is pointed out above one part in this many of the run.
const MUCH_OF_THE_RUN: u64 = 5;
/// The calls by which glibc's allocator gives memory back and takes it, and the ways into that allocator.
const HEAP_CALLS: [&str; 6] = ["brk", "sbrk", "munmap", "mmap", "mmap64", "madvise"];
const ALLOCATOR: [&str; 5] = ["free", "malloc", "calloc", "realloc", "memalign"];

/// The ledger follows the main thread. Of other threads only their sum is known, which holds MPI's and the files' too.
pub(super) fn time_in_kernel(entry: &Entry) -> u64 {
    let threads = u64::from(entry.rank.busy_threads());
    let main_works = entry.ledger.time(Part::Blocked) < entry.busy / 2;
    if let Some(time) = entry.ledger.measured(Part::System).filter(|_| main_works) {
        return time;
    }
    let elsewhere = entry.rank.mpi().map_or(0, |mpi| entry.run.elapsed.saturating_sub(mpi.outside()));
    let system = entry.run.usage.map_or(0, |usage| usage.system);
    system.saturating_sub(elsewhere + io::outside_mpi(entry.rank)) / threads
}

fn is_in_libc(code: &Code, sample: &Sample) -> bool {
    code.frames(sample.stack).next().is_some_and(|frame| code.module_name(frame.function).starts_with("libc"))
}

fn is_resizing_the_heap(code: &Code, sample: &Sample) -> bool {
    let mut in_libc =
        code.frames(sample.stack).take_while(|frame| code.module_name(frame.function).starts_with("libc"));
    // `free` may jump to its helpers, which a stripped C library does not name. Only it calls `brk`.
    let call = blocked::call_name(code, sample.stack);
    HEAP_CALLS.contains(&call)
        && (call.ends_with("brk")
            || in_libc.any(|frame| {
                code.is_offset(frame.function)
                    || ALLOCATOR.iter().any(|name| code.name(frame.function).contains(name))
            }))
}

fn chosen_samples(rank: &Rank, is_chosen: impl Fn(&Sample) -> bool) -> Weights {
    rank.samples
        .iter()
        .filter(|sample| is_chosen(sample))
        .map(|sample| (sample.stack, sample.weight))
        .collect()
}

/// With fewer than these, starting processes is not what takes a rank's time in the kernel.
const MANY_CHILDREN: u64 = 20;

fn children_of(case: &Case, rank: &Rank) -> u64 {
    let (Some(run), Some(host)) = (&rank.run, &rank.host) else { return 0 };
    let processes = case.scope.profile.processes.iter();
    processes.filter(|process| process.parent == run.pid && process.host == *host).count() as u64
}

pub fn kernel_time<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let relief = case.relief(|entry| time_in_kernel(entry).saturating_sub(entry.faults_of_growth));
    // Ranks fault at different places in a step, so each rank's share counts even where it is not the busiest.
    let gain = relief.gain.max(relief.mean());
    if !case.is_worth_telling(Kind::Allocator, gain) {
        return None;
    }
    let code = case.scope.code();
    let entry = &case.entries[relief.worst];
    let rank = entry.rank;
    let usage = rank.usage()?;
    let faults = usage.minor_faults + usage.major_faults;
    let is_faulting = faults.max(usage.max_rss_bytes / PAGE).saturating_mul(DEAREST_FAULT) > relief.most();
    let is_refaulting = is_faulting && faults.saturating_mul(PAGE) / REFAULTED > usage.max_rss_bytes;
    let spends = format!("{} spends {} in the kernel", case.who_has(&relief), text::time(relief.most()));
    let with_faults = format!("{spends}, with {}", text::count(faults, "page fault"));
    let is_sampled = case.scope.profile.sampled == Measure::CpuTime;

    let resizing = chosen_samples(rank, |sample| is_resizing_the_heap(code, sample));
    if is_refaulting && resizing.total() > 0.0 {
        case.take(&relief, 0);
        let place = case.culprit(rank, &resizing).map(|culprit| culprit.place);
        return Some(Finding {
            kind: Kind::Allocator,
            gain,
            rank: Some(rank),
            place,
            what: format!(
                "{with_faults} for {} of memory: the allocator gives freed memory back and takes it again, most{}",
                text::bytes(usage.max_rss_bytes),
                case.at(place)
            ),
            advice: "Set MALLOC_TRIM_THRESHOLD_=4000000000 and MALLOC_MMAP_THRESHOLD_=33554432, \
                     and for blocks over 32 MiB, MALLOC_MMAP_MAX_=0",
            view: "functions",
        });
    }
    if gain <= case.runtime / MUCH_OF_THE_RUN {
        return None;
    }
    case.take(&relief, 0);
    let in_libc = chosen_samples(rank, |sample| is_in_libc(code, sample));
    let caller = case.culprit(rank, &in_libc).filter(|_| in_libc.total() > relief.most() as f64 / 4.0);
    let hottest = || Some(Blame::new(code).hottest(&[rank])?.1);
    let place = caller.map(|culprit| culprit.place).or_else(hottest).filter(|_| is_sampled);
    let children = children_of(case, rank);
    // After each fork, a process faults again on every page of its own that it writes to.
    let may_be_from_forks =
        children >= MANY_CHILDREN && faults.saturating_mul(PAGE) / children <= usage.max_rss_bytes;
    let (what, advice) = match (is_faulting, is_refaulting) {
        (_, true) if may_be_from_forks => (
            format!("{with_faults}, and starts {children} processes"),
            "Start fewer processes, and give each more to do",
        ),
        (_, true) => {
            (with_faults, "It gives the same memory back and takes it again, so keep it and use it again")
        }
        (true, _) => (
            format!("{with_faults} as it grows to {}", text::bytes(usage.max_rss_bytes)),
            "Touch less new memory: free what is no longer needed, or use huge pages",
        ),
        _ => (spends, "Make fewer and larger system calls"),
    };
    Some(Finding {
        kind: Kind::SystemTime,
        gain,
        rank: Some(rank),
        place,
        what: what + &place.map(|_| format!(", probably{}", case.at(place))).unwrap_or_default(),
        advice,
        view: "functions",
    })
}

/// Its innermost frames are the allocator's own.
fn is_in_allocator(code: &Code, sample: &Sample) -> bool {
    const LIBRARIES: [&str; 3] = ["libjemalloc", "libtcmalloc", "libmimalloc"];
    let is_allocators = |frame: Source| {
        let name = code.name(frame.function);
        let module = code.module_name(frame.function);
        LIBRARIES.iter().any(|library| module.starts_with(library))
            || module.starts_with("libc") && ALLOCATOR.iter().any(|part| name.ends_with(part))
            || name.starts_with("operator new")
            || name.starts_with("operator delete")
    };
    code.frames(sample.stack).next().is_some_and(is_allocators)
        || code.frames(sample.stack).take_while(|&frame| !code.is_programs(frame)).any(is_allocators)
}

/// Allocating and freeing itself, with no page faults.
pub fn churn<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let code = case.scope.code();
    if case.scope.profile.sampled != Measure::CpuTime {
        return None;
    }
    let sampled =
        case.entries.iter().flat_map(|entry| entry.rank.samples.iter()).unique_by(|sample| sample.stack);
    let churning = sampled.filter(|sample| {
        is_in_allocator(code, sample)
            && !is_resizing_the_heap(code, sample)
            && code.blame(sample.stack).is_some()
    });
    let stacks: FxHashSet<StackId> = churning.map(|sample| sample.stack).collect();
    let in_allocator = |rank: &Rank| chosen_samples(rank, |sample| stacks.contains(&sample.stack));
    let relief = case.relief(|entry| {
        let time = in_allocator(entry.rank).total() as u64 / u64::from(entry.rank.busy_threads());
        // The first touch of a new page is often the allocator's.
        time.saturating_sub(time_in_kernel(entry))
    });
    if relief.gain <= case.runtime / MUCH_OF_THE_RUN {
        return None;
    }
    let rank = case.entries[relief.worst].rank;
    let place = case.culprit(rank, &in_allocator(rank)).map(|culprit| culprit.place);
    case.take(&relief, 0);
    case.explained.extend(&stacks);
    let count = rank.heap.as_ref().map(|heap| heap.paths.iter().map(|path| path.allocations).sum::<u64>());
    let count =
        count.map(|count| format!(" on about {}", text::count(count, "allocation"))).unwrap_or_default();
    Some(Finding {
        kind: Kind::AllocatorChurn,
        gain: relief.gain,
        rank: Some(rank),
        place,
        what: format!(
            "{} spends {} in the allocator{count}, most{}",
            case.who_has(&relief),
            text::time(relief.most()),
            case.at(place)
        ),
        advice: "Allocate once outside the loop and use the memory again, or reserve room ahead",
        view: if rank.heap.is_some() { "heap" } else { "functions" },
    })
}

pub fn memory_bound<'a>(case: &mut Case<'a>) -> Option<Finding<'a>> {
    let runs = case.scope.ranks.iter().filter_map(|rank| rank.run.as_deref());
    let reading =
        Reading::sum(runs.map(|run| counters::compute(run).unwrap_or_else(|| counters::whole_run(run))))?;
    let count = |event: &str| Some(reading.count(event)?.value? as f64);
    let ipc = count("instructions")? / count("cycles")?;
    let misses = 1000.0 * count(&last_level_event(&case.scope.profile.formulas)?)? / count("instructions")?;
    let place = Blame::new(case.scope.code()).hottest(&case.scope.ranks).map(|hottest| hottest.1);
    (ipc < LOW_IPC && misses > MANY_MISSES).then(|| Finding {
        kind: Kind::MemoryBound,
        // What an IPC of 1 would save.
        gain: (reading.wall.unwrap_or(0).min(reading.cpu.unwrap_or(u64::MAX)) as f64 * (1.0 - ipc)) as u64,
        rank: None,
        place,
        what: format!(
            "IPC is {ipc:.2}, with {} cache misses in 1,000 instructions{}",
            text::real(misses),
            place.map(|_| format!("; most time is{}", case.at(place))).unwrap_or_default()
        ),
        advice: "Walk data in memory order or in blocks; --sample-on with the event of those misses shows where",
        view: "counters",
    })
}
