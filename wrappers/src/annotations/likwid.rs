//! LIKWID's markers. LIKWID itself gets each call too, so `likwid-perfctr` keeps working.

use std::ffi::{c_char, c_int};

use rankscope_collector::probes::regions::Which;

use super::{Forwarded, Stack, annotated_thread, text};

static MARKERS: u8 = 0;

wrap! {
    likwid_markerStartRegion start_entry start;
    likwid_markerStopRegion stop_entry stop;
}

fn start(call: Forwarded) -> c_int {
    let result = call.forward();
    // SAFETY: the program passes a C string.
    Stack::at(&MARKERS).push(unsafe { text(call.argument(0) as *const c_char) });
    result.unwrap_or(0)
}

fn stop(call: Forwarded) -> c_int {
    if let Some(regions) = annotated_thread() {
        // SAFETY: the program passes a C string.
        regions.end(Which::Named(unsafe { text(call.argument(0) as *const c_char) }));
    }
    call.forward().unwrap_or(0)
}
