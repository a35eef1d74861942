//! OpenMP. GCC's runtime has no tools interface, so `gomp` wraps its entry points; LLVM's and Intel's
//! call back into `ompt`.

mod gomp;
mod kmpc;
mod ompt;
mod runtimes;

pub use runtimes::note_scope_at_start;

use rankscope_collector::probes::openmp::{self, OpenMp};
use rankscope_collector::state::mode;

#[inline]
fn measured_thread() -> Option<&'static OpenMp> {
    openmp::of_this_thread().filter(|_| mode::is_measuring())
}
