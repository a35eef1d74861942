//! The region API. Programs find these names with `dlsym` and keep them for ever, so a signature
//! never changes: a new one gets a new version in its name.

use rankscope_collector::thread::{self, Thread};
use rankscope_collector::{Which, process};

#[inline]
fn measured_thread() -> Option<&'static Thread> {
    crate::system::start();
    process::is_measuring().then(thread::current)?
}

/// # Safety
/// `start` must be null, or point to `length` bytes.
unsafe fn text<'a>(start: *const u8, length: usize) -> Option<&'a [u8]> {
    // SAFETY: passed on to the caller.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, length) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankscope_v1_begin(name: *const u8, length: usize, number: i64) {
    // SAFETY: the API passes a name and its length.
    let name = unsafe { text(name, length) }.unwrap_or_default();
    measured_thread().inspect(|thread| thread.begin_region(name, number));
}

/// With a null name, it ends the region that began with this number.
#[unsafe(no_mangle)]
unsafe extern "C" fn rankscope_v1_end(name: *const u8, length: usize, number: i64) {
    // SAFETY: the API passes a name and its length.
    let which = unsafe { text(name, length) }.map_or(Which::Numbered(number), Which::Named);
    measured_thread().inspect(|thread| thread.end_region(which));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankscope_v1_work(unit: *const u8, length: usize, amount: f64) {
    // SAFETY: the API passes a unit and its length.
    let unit = unsafe { text(unit, length) }.unwrap_or_default();
    measured_thread().inspect(|thread| thread.add_work(amount, unit));
}

#[unsafe(no_mangle)]
extern "C" fn rankscope_v1_trace(on: bool) {
    measured_thread().inspect(|thread| {
        rankscope_collector::problems::contain(|| thread.set_marked(on)).unwrap_or_default()
    });
}
