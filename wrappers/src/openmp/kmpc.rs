//! Two entry points of LLVM's and Intel's runtime, which say where a construct is written. OMPT gives only a
//! return address, which lies in the wrong function after a tail call, and in the runtime for a `taskloop`.

use std::ffi::{CStr, c_char};

use rankscope_collector::probes::openmp::Construct;

use super::runtimes::{HAS_OMPT, Target};

/// The runtime's `ident_t`.
#[repr(C)]
struct Location {
    _flags: [i32; 4],
    /// `;file;function;line;column;;`, with `unknown` for the first two if there is no debug information.
    source: *const c_char,
}

fn note(is_task: bool, location: Option<&Location>, outlined: usize, target: &Target) -> usize {
    let function = || {
        // SAFETY: the compiler wrote this string.
        let source =
            unsafe { CStr::from_ptr(location.filter(|location| !location.source.is_null())?.source) };
        let function =
            source.to_bytes().rsplit(|&byte| byte == b';').nth(4).filter(|name| name != b"unknown")?;
        Some(String::from_utf8_lossy(function).into())
    };
    super::ompt::expect(
        is_task,
        Construct::at(outlined + 1).filter(|construct| construct.name_with(function)),
    );
    target.find(|| [outlined, 0]).map_or(libc::abort as *const () as usize, |address| address & !HAS_OMPT)
}

extern "C" fn note_region(location: Option<&Location>, _: usize, outlined: usize) -> usize {
    static TARGET: Target = Target::new(c"__kmpc_fork_call");
    note(false, location, outlined, &TARGET)
}

extern "C" fn note_task(
    location: Option<&Location>,
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    outlined: usize,
) -> usize {
    static TARGET: Target = Target::new(c"__kmpc_omp_task_alloc");
    note(true, location, outlined, &TARGET)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_fork_call() {
    jump_after!(note_region);
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_omp_task_alloc() {
    jump_after!(note_task);
}
