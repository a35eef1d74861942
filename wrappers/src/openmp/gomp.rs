//! The entry points of GCC's runtime. It is given trampolines in place of the functions that the
//! compiler has outlined, so that each thread's part in a region or task is seen.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use rankscope_collector::openmp::{CONSTRUCTS, Construct, Doing, State};
use rankscope_collector::{calls, next};
use rustc_hash::FxHashMap;

use super::measured_thread;
use crate::frame::{Frame, TRAMPOLINE_SIZE};
use crate::libraries::{Library, library_at, loaded_libraries};

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// These two take an outlined function first.
    Parallel,
    Task,
    Barrier,
    Lock,
    /// It is called from here, and not wrapped.
    Asked,
}

macro_rules! entry_points {
    ($($meaning:ident: $($name:ident $arity:literal),*;)*) => {
        #[allow(non_camel_case_types, reason = "they are the runtime's names")]
        enum Index { $($($name,)*)* TeamSize }

        const POINTS: &[(&str, Meaning, u8)] = &[$($((concat!(stringify!($name), "\0"), Meaning::$meaning, $arity),)*)* ("omp_get_num_threads\0", Meaning::Asked, 0)];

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

/// Set in the address of a runtime that reports through OMPT itself.
const HAS_OMPT: usize = 1 << 63;
static GLOBAL: [AtomicUsize; POINTS.len()] = [const { AtomicUsize::new(0) }; _];

entry!(entry, dispatch);
entry!(region_entry, run_region);
entry!(task_entry, run_task);
trampolines!(regions, CONSTRUCTS, region_entry);
trampolines!(tasks, CONSTRUCTS, task_entry);

/// The definition that code at one of `callers` would have reached. Python's packages each bring a
/// runtime of their own.
#[inline]
fn target(index: usize, callers: impl FnOnce() -> [usize; 2]) -> Option<usize> {
    Some(GLOBAL[index].load(Relaxed)).filter(|&address| address != 0).or_else(|| search(index, callers()))
}

#[cold]
fn search(index: usize, callers: [usize; 2]) -> Option<usize> {
    type Local = FxHashMap<(usize, [usize; 2]), (u64, usize)>;
    static LOCAL: RwLock<Option<Local>> = RwLock::new(None);
    let known = LOCAL
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .as_ref()
        .and_then(|local| local.get(&(index, callers)).copied());
    if let Some((_, address)) = known.filter(|&(unloads, _)| unloads == calls::unloads()) {
        return Some(address);
    }
    let name = CStr::from_bytes_with_nul(POINTS[index].0.as_bytes()).ok()?;
    let marked = |address: usize| {
        address
            | if Library::containing(address)
                .is_some_and(|runtime| runtime.symbol(c"__kmpc_fork_call").is_some())
            {
                HAS_OMPT
            } else {
                0
            }
    };
    let in_library = |path: std::ffi::CString| Library::open(&path)?.symbol(name);
    // One that is global from the start serves everyone. One that became so later serves only later callers.
    let (global, own) = (
        next::symbol(libc::RTLD_NEXT, name),
        callers.into_iter().filter_map(library_at).find_map(in_library),
    );
    if let Some(address) = global.filter(|_| GLOBAL_AT_START.load(Relaxed)).map(marked) {
        GLOBAL[index].store(address, Relaxed);
        return Some(address);
    }
    let address = marked(own.or(global).or_else(|| loaded_libraries().into_iter().find_map(in_library))?);
    LOCAL
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .get_or_insert_default()
        .insert((index, callers), (calls::unloads(), address));
    Some(address)
}

static GLOBAL_AT_START: AtomicBool = AtomicBool::new(false);

pub fn look_up() {
    GLOBAL_AT_START.store(next::symbol(libc::RTLD_NEXT, c"GOMP_barrier").is_some(), Relaxed);
}

rankscope_collector::zeroed_thread_local!(fn running() -> std::cell::Cell<usize>, "rankscope_outlined");

extern "C-unwind" fn dispatch(index: u32, frame: Frame) -> usize {
    let (_, meaning, arity) = POINTS[index as usize];
    // SAFETY: the first six arguments are always stored.
    let function = unsafe { *frame.argument(0) };
    let outlines = matches!(meaning, Meaning::Parallel | Meaning::Task);
    // After a tail call, the return address is not in the caller's library, but its outlined function is.
    let Some(target) = target(index as usize, || {
        [if outlines { function } else { frame.return_address() }, running().get()]
    }) else {
        return 0;
    };
    // SAFETY: the target is the same entry point.
    let forward = || unsafe { frame.forward(target & !HAS_OMPT, arity) };
    let Some(thread) = measured_thread() else { return forward() };
    if target & HAS_OMPT != 0 {
        super::ompt::note_outlined(outlines.then_some(function));
        return forward();
    }
    // SAFETY: a function may overwrite its own arguments.
    let substitute = |trampolines: unsafe extern "C" fn(), construct: Construct| unsafe {
        *frame.argument(0) = trampolines as usize + usize::from(construct.0) * TRAMPOLINE_SIZE
    };
    // One past the function's start reads as a return address in its first line, which is the directive's.
    let construct = outlines.then(|| Construct::at(function + 1)).flatten();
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
        thread
            .note_team(|| target(Index::TeamSize as usize, || [region.address(), 0]).map_or(1, size).into());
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
