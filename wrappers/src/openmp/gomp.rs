//! The entry points of GCC's runtime. It is given trampolines in place of the functions that the
//! compiler has outlined, so that each thread's part in a region or task is seen.

use rankscope_collector::probes::openmp::{CONSTRUCTS, Construct, Doing, OpenMp, State};
use rankscope_format::events::{TaskEvent, TaskWait};

use super::runtimes::{HAS_OMPT, Target};
use super::{measured_thread, task_arguments, trace, tracing_thread};
use crate::frame::{Frame, TRAMPOLINE_SIZE};

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// It takes an outlined function first.
    Outlined,
    Barrier,
    Lock,
    /// As those two, where OMPT does not report the wait either.
    ForTask,
    ForIteration,
}

macro_rules! entry_points {
    ($($entry:ident $meaning:ident: $($name:ident $arity:literal),*;)*) => {
        #[allow(non_camel_case_types, reason = "they are the runtime's names")]
        enum Index { $($($name,)*)* }

        const COUNT: usize = [$($(Index::$name,)*)*].len();
        static POINTS: [(Target, Meaning, u8); COUNT] = [$($((Target::new(c_name!($name)), Meaning::$meaning, $arity),)*)*];

        $($(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                jump_with_index!($entry, Index::$name as u32);
            }
        )*)*
    };
}

entry_points! {
    parallel_entry Outlined: GOMP_parallel 4, GOMP_parallel_reductions 4, GOMP_parallel_sections 5,
        GOMP_parallel_loop_static 8, GOMP_parallel_loop_dynamic 8, GOMP_parallel_loop_guided 8,
        GOMP_parallel_loop_runtime 7, GOMP_parallel_loop_nonmonotonic_dynamic 8,
        GOMP_parallel_loop_nonmonotonic_guided 8, GOMP_parallel_loop_nonmonotonic_runtime 7,
        GOMP_parallel_loop_maybe_nonmonotonic_runtime 7;
    new_task_entry Outlined: GOMP_task 10, GOMP_taskloop 11, GOMP_taskloop_ull 11;
    wait_entry Barrier: GOMP_barrier 0, GOMP_barrier_cancel 0, GOMP_loop_end 0, GOMP_loop_end_cancel 0,
        GOMP_sections_end 0, GOMP_sections_end_cancel 0, GOMP_single_copy_start 0, GOMP_single_copy_end 1,
        GOMP_taskwait 0, GOMP_taskgroup_start 0, GOMP_taskgroup_end 0;
    wait_entry Lock: GOMP_critical_start 0, GOMP_critical_name_start 1, GOMP_atomic_start 0, GOMP_ordered_start 0,
        omp_set_lock 1, omp_set_lock_ 1, omp_set_nest_lock 1, omp_set_nest_lock_ 1;
    wait_entry ForTask: GOMP_taskwait_depend 1, __kmpc_omp_wait_deps 6;
    long_wait_entry ForTask: __kmpc_omp_taskwait_deps_51 7;
    // The first two take an argument for each loop of the nest.
    long_wait_entry ForIteration: GOMP_doacross_wait 14, GOMP_doacross_ull_wait 14, __kmpc_doacross_wait 3;
}

static TEAM_SIZE: Target = Target::new(c"omp_get_num_threads");
static MEMBER: Target = Target::new(c"omp_get_thread_num");

// Tasks may nest thousands deep, so what stays on the stack for them and their waits is kept small.
entry!(parallel_entry, parallel);
entry!(new_task_entry, new_task, then jump);
entry!(wait_entry, wait::<6>);
entry!(long_wait_entry, wait::<14>);
entry!(region_entry, run_region);
entry!(task_entry, run_task);
entry!(copier_entry, copy_task, then jump);
trampolines!(copiers, CONSTRUCTS, copier_entry);
trampolines!(regions, CONSTRUCTS, region_entry);
trampolines!(tasks, CONSTRUCTS, task_entry);

zeroed_thread_local!(fn running() -> std::cell::Cell<usize>, "rankscope_outlined");

/// With no runtime, the program has found this library's name through a weak reference.
unsafe extern "C-unwind" fn run_alone(function: unsafe extern "C-unwind" fn(usize), data: usize) -> usize {
    // SAFETY: they are the program's function and its argument.
    unsafe { function(data) };
    0
}

/// The runtime's entry point, and the construct if it is for this file to follow.
#[inline(always)]
fn outlined(index: u32, frame: Frame, is_task: bool) -> (usize, Option<Construct>) {
    // SAFETY: the first six arguments are always stored.
    let function = unsafe { *frame.argument(0) };
    // After a tail call, the return address is not in the caller's library, but its outlined function is.
    let Some(target) = POINTS[index as usize].0.find(|| [function, running().get()]) else {
        return (run_alone as *const () as usize, None);
    };
    // One past the function's start reads as a return address in its first line.
    let construct = measured_thread().and_then(|_| Construct::at(function + 1));
    if target & HAS_OMPT != 0 {
        // The return address that such a runtime reports may be this library's.
        super::ompt::expect(is_task, construct);
        return (target & !HAS_OMPT, None);
    }
    (target, construct)
}

/// Puts a trampoline in place of the function in an argument.
fn substitute(frame: Frame, argument: usize, trampolines: unsafe extern "C" fn(), construct: Construct) {
    // SAFETY: a function may overwrite its own arguments.
    unsafe { *frame.argument(argument) = trampolines as usize + usize::from(construct.0) * TRAMPOLINE_SIZE };
}

extern "C-unwind" fn parallel(index: u32, frame: Frame) -> usize {
    let (target, region) = outlined(index, frame, false);
    let opened =
        measured_thread().zip(region).filter(|&(thread, region)| thread.open_region(region, frame.address()));
    if let Some((_, region)) = opened {
        substitute(frame, 0, regions, region);
    }
    // SAFETY: the target is the same entry point.
    let result = unsafe { frame.forward(target, POINTS[index as usize].2) };
    if let Some((thread, _)) = opened {
        thread.switch_to(Doing::NOTHING);
        thread.close_region();
    }
    result
}

extern "C" fn new_task(index: u32, frame: Frame) -> usize {
    let (target, task) = outlined(index, frame, true);
    let is_loop = index != Index::GOMP_task as u32;
    let mut is_traced = false;
    if let Some(task) = task {
        substitute(frame, 0, tasks, task);
        if let Some(thread) = tracing_thread() {
            is_traced = true;
            if let Some(copier) = task_arguments::trace_making(thread, task, is_loop, frame) {
                substitute(frame, task_arguments::COPIER, copiers, copier);
            }
        }
    }
    let may_wait = if is_loop { is_traced } else { task_arguments::may_wait_for_others(frame) };
    let waiting: unsafe extern "C" fn() = match index {
        _ if !may_wait || target == run_alone as *const () as usize => return target,
        _ if index == Index::GOMP_taskloop as u32 => waiting_loop,
        _ if is_loop => waiting_long_loop,
        _ => dependent_task,
    };
    waiting as usize
}

/// Returns the program's copier, to go on to.
extern "C" fn copy_task(slot: u32, frame: Frame) -> usize {
    // SAFETY: a copier's first argument is the copy.
    trace(TaskEvent::Name(task_arguments::key_of_copy(unsafe { *frame.argument(0) })));
    Construct(slot as u16).address() - 1
}

#[unsafe(naked)]
unsafe extern "C" fn dependent_task() {
    jump_with_index!(long_wait_entry, Index::GOMP_task as u32);
}

#[unsafe(naked)]
unsafe extern "C" fn waiting_loop() {
    jump_with_index!(long_wait_entry, Index::GOMP_taskloop as u32);
}

#[unsafe(naked)]
unsafe extern "C" fn waiting_long_loop() {
    jump_with_index!(long_wait_entry, Index::GOMP_taskloop_ull as u32);
}

/// Says what an entry point of GCC's own runtime means for tasks. Returns whether that was a wait.
fn trace_wait(thread: &OpenMp, index: u32, frame: Frame) -> bool {
    let is = |point: Index| index == point as u32;
    let wait = match POINTS[index as usize].1 {
        _ if is(Index::GOMP_taskgroup_start) => {
            thread.trace_task(TaskEvent::BeginGroup);
            return false;
        }
        _ if is(Index::GOMP_taskwait) => TaskWait::Children,
        _ if is(Index::GOMP_taskgroup_end) => TaskWait::Group,
        Meaning::ForTask => TaskWait::Dependences,
        Meaning::Barrier => TaskWait::Barrier,
        Meaning::Outlined => TaskWait::InRuntime,
        Meaning::Lock | Meaning::ForIteration => return false,
    };
    thread.trace_task(TaskEvent::Wait(wait));
    if is(Index::GOMP_taskwait_depend) {
        // SAFETY: its one argument is the list.
        unsafe { task_arguments::trace_dependences(thread, *frame.argument(0) as *const usize) };
    }
    true
}

/// Set beside a packed `Doing` where the trace has been told of the wait or the task.
const IS_TRACED: u64 = 1 << 62;

/// Goes back to a packed `Doing`, unless that is 0.
#[inline(never)]
fn resume(packed: u64, is_after_task: bool) {
    if packed & IS_TRACED != 0 {
        trace(if is_after_task { TaskEvent::Finish } else { TaskEvent::Resume });
    }
    measured_thread().zip(Doing::unpack(packed)).map(|(thread, doing)| thread.switch_to(doing));
}

/// Returns the runtime's entry point or 0, and what to `resume`.
#[inline(never)]
fn begin_wait(index: u32, frame: Frame) -> (usize, u64) {
    let (ref target, meaning, _) = POINTS[index as usize];
    let Some(target) = target.find(|| [frame.return_address(), running().get()]) else { return (0, 0) };
    let state =
        if matches!(meaning, Meaning::Lock | Meaning::ForIteration) { State::AtLock } else { State::Idle };
    let thread = measured_thread()
        .filter(|_| target & HAS_OMPT == 0 || !matches!(meaning, Meaning::Barrier | Meaning::Lock));
    let before = thread.map_or(0, |thread| thread.switch_to(thread.doing().with(state)).pack());
    let is_traced =
        target & HAS_OMPT == 0 && tracing_thread().is_some_and(|thread| trace_wait(thread, index, frame));
    // OMPT reports the start of a wait for dependences, but not its end.
    let is_traced = is_traced || meaning == Meaning::ForTask;
    (target & !HAS_OMPT, before | if is_traced { IS_TRACED } else { 0 })
}

extern "C-unwind" fn wait<const MOST_ARGUMENTS: u8>(index: u32, frame: Frame) -> usize {
    let (target @ 1.., before) = begin_wait(index, frame) else { return 0 };
    // SAFETY: the target is the same entry point. Arguments beyond those passed are read from the caller's frame, and ignored.
    let result = unsafe { frame.forward(target, MOST_ARGUMENTS) };
    resume(before, false);
    result
}

#[inline(always)]
fn run(construct: Construct, frame: Frame) {
    let function = construct.address() - 1;
    let outer = running().replace(function);
    // SAFETY: the runtime called the trampoline with the outlined function's one argument.
    unsafe { frame.forward(function, 1) };
    running().set(outer);
}

/// The thread stays in the region afterwards, since it may run tasks at the closing barrier.
extern "C-unwind" fn run_region(slot: u32, frame: Frame) {
    let region = Construct(slot as u16);
    let thread = measured_thread();
    // SAFETY: both functions take no argument, and return an int.
    let call = |address| unsafe { std::mem::transmute::<usize, unsafe extern "C" fn() -> u32>(address)() };
    let ask = |target: &Target| target.find(|| [region.address(), 0]).map_or(0, call);
    if let Some(thread) = thread {
        thread.join_team(region, ask(&MEMBER), || ask(&TEAM_SIZE));
    }
    run(region, frame);
    trace(TaskEvent::Wait(TaskWait::Barrier));
    thread.map(|thread| thread.switch_to(Doing::region(region).with(State::Idle)));
}

extern "C-unwind" fn run_task(slot: u32, frame: Frame) {
    #[inline(never)]
    fn begin(task: Construct, frame: Frame) -> u64 {
        // SAFETY: a task's one argument is its block.
        let enter = || TaskEvent::Enter(unsafe { task_arguments::key(task, *frame.argument(0)) });
        let traced = tracing_thread().map(|thread| thread.trace_task(enter())).map_or(0, |()| IS_TRACED);
        measured_thread().map_or(0, |thread| {
            thread.count_task(task);
            thread.switch_to(thread.doing().task(task)).pack() | traced
        })
    }
    let before = begin(Construct(slot as u16), frame);
    run(Construct(slot as u16), frame);
    resume(before, true);
}
