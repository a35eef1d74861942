//! The entry points of GCC's runtime. It is given trampolines in place of the functions that the
//! compiler has outlined, so that each thread's part in a region or task is seen.

use rankscope_collector::openmp::{CONSTRUCTS, Construct, Doing, State};

use super::measured_thread;
use super::runtimes::{HAS_OMPT, Target};
use crate::frame::{Frame, TRAMPOLINE_SIZE};

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// These two take an outlined function first.
    Parallel,
    Task,
    Barrier,
    Lock,
}

macro_rules! entry_points {
    ($($meaning:ident: $($name:ident $arity:literal),*;)*) => {
        #[allow(non_camel_case_types, reason = "they are the runtime's names")]
        enum Index { $($($name,)*)* }

        const COUNT: usize = [$($(Index::$name,)*)*].len();
        static POINTS: [(Target, Meaning, u8); COUNT] = [$($((Target::new(concat!(stringify!($name), "\0")), Meaning::$meaning, $arity),)*)*];

        $($(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                jump_with_index!(entry, Index::$name as u32);
            }
        )*)*
    };
}

entry_points! {
    Parallel: GOMP_parallel 4, GOMP_parallel_reductions 4, GOMP_parallel_sections 5, GOMP_parallel_loop_static 8,
        GOMP_parallel_loop_dynamic 8, GOMP_parallel_loop_guided 8, GOMP_parallel_loop_runtime 7,
        GOMP_parallel_loop_nonmonotonic_dynamic 8, GOMP_parallel_loop_nonmonotonic_guided 8,
        GOMP_parallel_loop_nonmonotonic_runtime 7, GOMP_parallel_loop_maybe_nonmonotonic_runtime 7;
    Task: GOMP_task 10, GOMP_taskloop 11, GOMP_taskloop_ull 11;
    Barrier: GOMP_barrier 0, GOMP_barrier_cancel 0, GOMP_loop_end 0, GOMP_loop_end_cancel 0, GOMP_sections_end 0,
        GOMP_sections_end_cancel 0, GOMP_single_copy_start 0, GOMP_single_copy_end 1, GOMP_taskwait 0,
        GOMP_taskwait_depend 1, GOMP_taskgroup_end 0;
    Lock: GOMP_critical_start 0, GOMP_critical_name_start 1, GOMP_atomic_start 0, GOMP_ordered_start 0,
        omp_set_lock 1, omp_set_lock_ 1, omp_set_nest_lock 1, omp_set_nest_lock_ 1;
}

static TEAM_SIZE: Target = Target::new("omp_get_num_threads\0");

entry!(entry, dispatch);
entry!(region_entry, run_region);
entry!(task_entry, run_task);
trampolines!(regions, CONSTRUCTS, region_entry);
trampolines!(tasks, CONSTRUCTS, task_entry);

rankscope_collector::zeroed_thread_local!(fn running() -> std::cell::Cell<usize>, "rankscope_outlined");

extern "C-unwind" fn dispatch(index: u32, frame: Frame) -> usize {
    let (ref target, meaning, arity) = POINTS[index as usize];
    // SAFETY: the first six arguments are always stored.
    let function = unsafe { *frame.argument(0) };
    let outlines = matches!(meaning, Meaning::Parallel | Meaning::Task);
    // After a tail call, the return address is not in the caller's library, but its outlined function is.
    let Some(target) =
        target.find(|| [if outlines { function } else { frame.return_address() }, running().get()])
    else {
        return 0;
    };
    // SAFETY: the target is the same entry point.
    let forward = || unsafe { frame.forward(target & !HAS_OMPT, arity) };
    let Some(thread) = measured_thread() else { return forward() };
    // One past the function's start reads as a return address in its first line.
    let construct = outlines.then(|| Construct::at(function + 1)).flatten();
    if target & HAS_OMPT != 0 {
        // The return address that such a runtime reports is this library's.
        outlines.then(|| super::ompt::expect(meaning == Meaning::Task, construct));
        return forward();
    }
    // SAFETY: a function may overwrite its own arguments.
    let substitute = |trampolines: unsafe extern "C" fn(), construct: Construct| unsafe {
        *frame.argument(0) = trampolines as usize + usize::from(construct.0) * TRAMPOLINE_SIZE
    };
    match (meaning, construct) {
        (Meaning::Parallel, Some(region)) if thread.open_region(region, frame.address()) => {
            substitute(regions, region);
            let result = forward();
            thread.switch_to(Doing::NOTHING);
            thread.close_region();
            result
        }
        (Meaning::Task, Some(task)) => {
            substitute(tasks, task);
            forward()
        }
        (Meaning::Barrier | Meaning::Lock, _) => {
            let before = thread.switch_to(thread.doing().with(if meaning == Meaning::Lock {
                State::AtLock
            } else {
                State::Idle
            }));
            let result = forward();
            thread.switch_to(before);
            result
        }
        _ => forward(),
    }
}

#[inline]
fn run(construct: Construct, frame: Frame) {
    let function = construct.address() - 1;
    let outer = running().replace(function);
    // SAFETY: the runtime called the trampoline with the outlined function's one argument.
    unsafe { frame.forward(function, 1) };
    running().set(outer);
}

/// The thread stays in the region afterwards, since it may run tasks at the closing barrier.
extern "C-unwind" fn run_region(slot: u32, frame: Frame) {
    let (region, thread) = (Construct(slot as u16), measured_thread());
    thread.inspect(|thread| {
        // SAFETY: the function takes no argument, and returns an int.
        let size = |ask| unsafe { std::mem::transmute::<usize, unsafe extern "C" fn() -> u32>(ask)() };
        thread.note_team(|| TEAM_SIZE.find(|| [region.address(), 0]).map_or(1, size).into());
        thread.switch_to(Doing::region(region));
    });
    run(region, frame);
    thread.map(|thread| thread.switch_to(Doing::region(region).with(State::Idle)));
}

extern "C-unwind" fn run_task(slot: u32, frame: Frame) {
    let task = Construct(slot as u16);
    let before = measured_thread().map(|thread| {
        thread.count_task(task);
        (thread, thread.switch_to(thread.doing().task(task)))
    });
    run(task, frame);
    before.map(|(thread, before)| thread.switch_to(before));
}
