//! OpenMP's tools interface. The numbers and signatures are those of the standard's `omp-tools.h`.
//!
//! A region's word of data holds its construct plus one, or 0 if it is nested. A task's holds what its
//! thread was last doing in it.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};

use rankscope_collector::probes::openmp::{Construct, Doing, State};
use rankscope_collector::state::mode;
use rankscope_format::events::{TaskEvent, TaskWait};

use super::{measured_thread, task_key, trace, tracing_thread};

const BEGIN: c_int = 1;
const TASKWAIT: c_int = 5;
const TASKGROUP: c_int = 6;
/// Marks the data of an implicit task that this tool follows.
const FOLLOWED: u64 = 1 << 63;
/// A task's data holds, from this bit on, the kind of task that it is making: a `taskloop` makes many, and shares that out.
const EXPECTED: u32 = 40;

type Lookup = unsafe extern "C" fn(*const c_char) -> Option<unsafe extern "C" fn(c_int, *const ()) -> c_int>;

#[repr(C)]
struct Tool {
    initialize: unsafe extern "C" fn(Lookup) -> c_int,
    finalize: extern "C" fn(),
    data: std::sync::atomic::AtomicU64,
}

static TOOL: Tool = Tool { initialize, finalize, data: std::sync::atomic::AtomicU64::new(0) };

next! {
    START_TOOL = c"ompt_start_tool" as fn(u32, *const c_char) -> *const Tool;
}

/// A runtime takes one tool, and the user's own comes first.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: u32, runtime: *const c_char) -> *const Tool {
    crate::system::start();
    // SAFETY: the runtime's own call.
    let theirs = START_TOOL.find().map_or(std::ptr::null(), |start| unsafe { start(version, runtime) });
    let is_free =
        theirs.is_null() && std::env::var_os("OMP_TOOL_LIBRARIES").is_none_or(|list| list.is_empty());
    if is_free && mode::is_measuring() { &TOOL } else { theirs }
}

unsafe extern "C" fn initialize(lookup: Lookup) -> c_int {
    const SET_CALLBACK: &CStr = c"ompt_set_callback";
    let callbacks = [
        (3, parallel_begin as *const ()),
        (4, parallel_end as _),
        (5, task_create as _),
        (6, task_schedule as _),
        (7, implicit_task as _),
        (16, sync_region_wait as _),
        (26, mutex_acquire as _),
        (27, lock_taken as _),
    ];
    let for_traces =
        [(18, dependences as *const ()), (23, sync_region as _)].into_iter().filter(|_| mode::is_tracing());
    // SAFETY: each callback takes the first arguments of its event.
    unsafe {
        lookup(SET_CALLBACK.as_ptr()).map_or(0, |set| {
            for (event, callback) in callbacks.into_iter().chain(for_traces) {
                set(event, callback);
            }
            1
        })
    }
}

extern "C" fn finalize() {}

zeroed_thread_local!(fn expected() -> [Cell<u16>; 2], "rankscope_expected_constructs");

zeroed_thread_local!(fn has_team() -> Cell<bool>, "rankscope_has_team");

/// Says which region or task this thread is about to make, if that is known.
pub fn expect(is_task: bool, construct: Option<Construct>) {
    expected()[usize::from(is_task)].set(construct.map_or(0, |construct| construct.0 + 1));
}

fn construct(expected: u16, return_address: usize) -> Option<Construct> {
    expected.checked_sub(1).map(Construct).or_else(|| Construct::at(return_address.max(1)))
}

extern "C" fn parallel_begin(
    _: usize,
    _: usize,
    region: &mut u64,
    _: u32,
    flags: c_int,
    return_address: usize,
) {
    const LEAGUE: c_int = 1 << 30;
    let frame = 0u8;
    // A league of teams, and the region that the runtime opens around each, only hold the program's own regions.
    let is_own = flags & LEAGUE == 0 && (return_address != 0 || expected()[0].get() != 0);
    let opened =
        is_own.then(|| construct(expected()[0].take(), return_address)).flatten().filter(|&construct| {
            measured_thread().is_some_and(|thread| thread.open_region(construct, &raw const frame as usize))
        });
    *region = opened.map_or(0, |construct| u64::from(construct.0) + 1);
}

extern "C" fn parallel_end(region: &u64) {
    if let Some(thread) = measured_thread().filter(|_| *region != 0) {
        thread.close_region();
    }
}

extern "C" fn implicit_task(
    endpoint: c_int,
    region: Option<&u64>,
    task: Option<&mut u64>,
    team: u32,
    member: u32,
) {
    let Some((thread, task)) = measured_thread().zip(task) else { return };
    if endpoint != BEGIN {
        if *task & FOLLOWED != 0 {
            trace(TaskEvent::Wait(TaskWait::Barrier));
            thread.switch_to(Doing::NOTHING);
        }
        return;
    }
    *task = 0;
    if let Some(construct) = region.and_then(|region| region.checked_sub(1)) {
        *task = FOLLOWED;
        has_team().set(team > 1);
        thread.join_team(Construct(construct as u16), member, || team);
    }
}

fn enter(state: State) {
    measured_thread()
        .filter(|thread| thread.doing() != Doing::NOTHING)
        .map(|thread| thread.switch_to(thread.doing().with(state)));
}

/// The end of a region's closing barrier comes with no region, and no work follows it.
extern "C" fn sync_region_wait(kind: c_int, endpoint: c_int, region: Option<&u64>) {
    trace(match kind {
        _ if endpoint != BEGIN => TaskEvent::Resume,
        TASKWAIT => TaskEvent::Wait(TaskWait::Children),
        TASKGROUP => TaskEvent::Wait(TaskWait::Group),
        _ => TaskEvent::Wait(TaskWait::Barrier),
    });
    enter(if endpoint == BEGIN || region.is_none() { State::Idle } else { State::Busy });
}

extern "C" fn sync_region(kind: c_int, endpoint: c_int) {
    if kind == TASKGROUP && endpoint == BEGIN {
        trace(TaskEvent::BeginGroup);
    }
}

#[repr(C)]
struct Dependence {
    address: u64,
    kind: c_int,
}

unsafe extern "C" fn dependences(_: usize, list: *const Dependence, count: c_int) {
    const READS: c_int = 1;
    /// Those between the turns of a loop.
    const SOURCE_AND_SINK: [c_int; 2] = [5, 6];
    let Some(thread) = tracing_thread() else { return };
    // SAFETY: the runtime's list has so many.
    let all = (0..count).map(|index| unsafe { &*list.offset(index as isize) });
    for &Dependence { address, kind } in all.filter(|one| !SOURCE_AND_SINK.contains(&one.kind)) {
        thread.trace_task(TaskEvent::Depend { address, writes: kind != READS });
    }
}

/// A task's word of data stays in one place while the task lives.
fn key_of(task: &u64) -> u32 {
    task_key(std::iter::once(std::ptr::from_ref(task) as u64))
}

/// LLVM's runtime reports a test of a lock like a wait for it, and nothing more if the test fails. So a
/// wait is known for one only when it ends.
extern "C" fn mutex_acquire() {
    if let Some(thread) = measured_thread() {
        thread.note_lock_wanted();
    }
}

extern "C" fn lock_taken() {
    if let Some(thread) = measured_thread() {
        thread.note_lock_taken();
    }
}

extern "C" fn task_create(_: usize, _: usize, task: &mut u64, flags: c_int, _: c_int, return_address: usize) {
    const EXPLICIT: c_int = 4;
    const WAITS_FOR_DEPENDENCES: c_int = 16;
    const UNDEFERRED: c_int = 1 << 27;
    const FINAL: c_int = 1 << 29;
    if flags & WAITS_FOR_DEPENDENCES != 0 {
        trace(TaskEvent::Wait(TaskWait::Dependences));
    }
    if let Some((thread, construct)) = measured_thread()
        .filter(|_| flags & EXPLICIT != 0)
        .zip(construct(expected()[1].get(), return_address))
    {
        thread.count_task(construct);
        // With one thread, the runtime says of every task that it is not deferred.
        let holds_maker = flags & UNDEFERRED != 0 && has_team().get();
        trace(TaskEvent::Make {
            site: construct,
            key: key_of(task),
            is_loop: false,
            holds_maker,
            is_final: flags & FINAL != 0,
        });
        *task = thread.doing().task(construct).pack() | u64::from(construct.0 + 1) << EXPECTED;
    }
}

extern "C" fn task_schedule(prior: Option<&mut u64>, status: c_int, next: Option<&u64>) {
    /// It is complete, cancelled or detached.
    const ENDINGS: [c_int; 3] = [1, 3, 4];
    let is_followed = |task: &u64| Doing::unpack(*task).is_some_and(Doing::is_task);
    match next {
        _ if tracing_thread().is_none() => {}
        _ if ENDINGS.contains(&status) => trace(TaskEvent::Finish),
        Some(next) => trace(TaskEvent::Enter(if is_followed(next) { key_of(next) } else { 0 })),
        None => {}
    }
    let next = next.copied().unwrap_or(0);
    if let Some((thread, doing)) = measured_thread().zip(Doing::unpack(next)) {
        let before = thread.switch_to(doing).pack()
            | u64::from(expected()[1].replace((next >> EXPECTED) as u16)) << EXPECTED;
        if let Some(prior) = prior {
            *prior = *prior & FOLLOWED | before;
        }
    }
}
