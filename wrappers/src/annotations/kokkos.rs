//! Kokkos's kernels and regions. It looks these functions up by name in its tool.

use std::ffi::c_char;

use super::{Stack, text};

static KERNELS: u8 = 0;
static REGIONS: u8 = 1;

/// With no fence, a kernel that runs on a device shows the time of its launch.
#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_request_tool_settings(_: u32, needs_fences: *mut bool) {
    // SAFETY: it is the first of the settings that Kokkos passes.
    unsafe { *needs_fences = false };
}

macro_rules! kernels {
    ($($begin:ident $end:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(name: *const c_char, _device: u32, _id: *mut u64) {
            // SAFETY: Kokkos passes a C string.
            Stack::at(&KERNELS).push(unsafe { text(name) });
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(_id: u64) {
            Stack::at(&KERNELS).pop();
        }
    )*};
}

kernels! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for;
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce;
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    Stack::at(&REGIONS).push(unsafe { text(name) });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    Stack::at(&REGIONS).pop();
}
