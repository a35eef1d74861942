//! NVTX, Kokkos and ITT each load the tool that a variable names. Where the user has set none, `getenv` answers them
//! with this library. So the environment stays as it is, on every host, and the user's own tool comes first.

use std::ffi::{CStr, c_char};

use rankscope_collector::stacks::image::Image;
use rankscope_collector::state::faults::contain;
use rankscope_collector::sys::errno::KeepErrno;
use rankscope_collector::sys::{elf, file};

use crate::linking::libraries::library_at;

/// These mark their own insides, and some work differently once a tool listens.
const LEFT_ALONE: [&str; 9] =
    ["libomp", "libiomp", "libtbb", "libmkl", "libmpi", "libfabric", "libnccl", "libcu", "libnvinfer"];
const KOKKOS: &CStr = c"KOKKOS_TOOLS_LIBS";
const OLD_KOKKOS: &CStr = c"KOKKOS_PROFILE_LIBRARY";
const VARIABLES: [&CStr; 4] = [c"NVTX_INJECTION64_PATH", c"INTEL_LIBITTNOTIFY64", KOKKOS, OLD_KOKKOS];

next! {
    GETENV = c"getenv" as fn(*const c_char) -> *const c_char;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the program's own call, whose argument is a C string.
    unsafe {
        let value = GETENV.get()(name);
        if value.is_null() && matches!(*name as u8, b'N' | b'I' | b'K') {
            return as_tool(CStr::from_ptr(name)).unwrap_or(value);
        }
        value
    }
}

#[cold]
fn as_tool(name: &CStr) -> Option<*const c_char> {
    if !VARIABLES.contains(&name) {
        return None;
    }
    let _errno = KeepErrno::save();
    super::annotated_thread()?;
    contain(|| {
        // The name is a constant of the binary that asks.
        let asker = library_at(name.as_ptr() as usize)?;
        let file = asker.to_bytes().rsplit(|&byte| byte == b'/').next()?;
        let is_left_alone = LEFT_ALONE.iter().any(|start| file.starts_with(start.as_bytes()));
        let is_kokkos = [KOKKOS, OLD_KOKKOS].contains(&name);
        (!is_left_alone && (!is_kokkos || suits_kokkos(name))).then_some(elf::own_object()?.name)
    })?
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Kokkos before 3.4 would fence every kernel, and say that it has a tool. From 3.7 on it warns of the old variable.
/// Any version refuses two tools.
fn suits_kokkos(name: &CStr) -> bool {
    let address = name.as_ptr() as usize;
    let Some(constants) = Image::around(address).and_then(|image| image.segment_around(address as u64))
    else {
        return false;
    };
    let is_right_variable = holds(constants, KOKKOS.to_bytes()) == (name == KOKKOS);
    // SAFETY: the name is a C string.
    let has_users_tool = !unsafe { GETENV.get()(OLD_KOKKOS.as_ptr()) }.is_null()
        || file::read_start("/proc/self/cmdline").is_none_or(|words| holds(&words, b"-kokkos-tools"));
    is_right_variable && holds(constants, b"kokkosp_request_") && !has_users_tool
}
