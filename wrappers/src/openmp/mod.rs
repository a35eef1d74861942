//! OpenMP. GCC's runtime has no tools interface, so `gomp` wraps its entry points; LLVM's and Intel's
//! call back into `ompt`.

mod gomp;
mod kmpc;
mod ompt;
mod runtimes;

pub use runtimes::look_up;

use rankscope_collector::thread::{self, Thread};

#[inline]
fn measured_thread() -> Option<&'static Thread> {
    thread::known().filter(|_| rankscope_collector::process::is_measuring())
}
