//! OpenMP. GCC's runtime has no tools interface, so `gomp` wraps its entry points; LLVM's and Intel's
//! call back into `ompt`. In a trace, `task_arguments` tells GCC's tasks apart.

mod gomp;
mod kmpc;
mod ompt;
mod runtimes;
mod task_arguments;

pub use runtimes::note_scope_at_start;

use rankscope_collector::probes::openmp::{self, Construct, OpenMp};
use rankscope_collector::state::mode;
use rankscope_format::events::TaskEvent;

#[inline]
fn measured_thread() -> Option<&'static OpenMp> {
    openmp::of_this_thread().filter(|_| mode::is_measuring())
}

#[inline]
fn tracing_thread() -> Option<&'static OpenMp> {
    measured_thread().filter(|thread| thread.traces_tasks())
}

#[inline]
fn trace(event: TaskEvent<Construct>) {
    if let Some(thread) = tracing_thread() {
        thread.trace_task(event);
    }
}

/// Of a task that these words stand for. It is never 0.
fn task_key(words: impl Iterator<Item = u64>) -> u32 {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let mixed = words.fold(0, |hash: u64, word| (hash.rotate_left(29) ^ word).wrapping_mul(ODD));
    ((mixed >> 32) as u32).max(1)
}
