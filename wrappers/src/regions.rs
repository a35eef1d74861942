//! The region API. Programs find these names with `dlsym` and keep them for ever, so a signature
//! never changes: a new one gets a new version in its name.

use rankscope_collector::probes::regions::{self, Regions, Which};
use rankscope_collector::probes::timeline;

#[inline]
pub fn measured_thread() -> Option<&'static Regions> {
    crate::system::start();
    crate::system::measured_part(regions::of_this_thread)
}

/// # Safety
/// `start` must be null, or point to `length` bytes.
unsafe fn text<'a>(start: *const u8, length: usize) -> Option<&'a [u8]> {
    // SAFETY: passed on to the caller.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, length) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankscope_v1_begin(name: *const u8, length: usize, number: i64) {
    if let Some(regions) = measured_thread() {
        // SAFETY: the API passes a name and its length.
        regions.begin(unsafe { text(name, length) }.unwrap_or_default(), number);
    }
}

/// With a null name, it ends the region that began with this number.
#[unsafe(no_mangle)]
unsafe extern "C" fn rankscope_v1_end(name: *const u8, length: usize, number: i64) {
    if let Some(regions) = measured_thread() {
        // SAFETY: the API passes a name and its length.
        regions.end(unsafe { text(name, length) }.map_or(Which::Numbered(number), Which::Named));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankscope_v1_work(unit: *const u8, length: usize, amount: f64) {
    if let Some(regions) = measured_thread() {
        // SAFETY: the API passes a unit and its length.
        regions.add_work(amount, unsafe { text(unit, length) }.unwrap_or_default());
    }
}

#[unsafe(no_mangle)]
extern "C" fn rankscope_v1_trace(on: bool) {
    if measured_thread().is_some() {
        timeline::set_marked(on);
    }
}
