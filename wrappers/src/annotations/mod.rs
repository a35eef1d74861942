//! What programs mark for other tools becomes regions.
//!
//! - `attach`: makes three of these interfaces load this library as their tool: `nvtx`, `kokkos` and `itt`.
//! - `petsc`, `likwid`: functions that are simply wrapped. `names`: those that are registered before they are used.

/// Exports each name, with an entry that hands its call to a function.
macro_rules! wrap {
    ($($name:ident $entry:ident $function:ident;)*) => {$(
        mod $entry {
            entry!(entry, handle);

            extern "C-unwind" fn handle(_: u32, frame: crate::frame::Frame) -> usize {
                super::$function(super::Forwarded { name: c_name!($name), frame }) as usize
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                jump_with_index!(entry, 0);
            }
        }
    )*};
}

mod attach;
mod itt;
mod kokkos;
mod likwid;
mod names;
mod nvtx;
mod petsc;

use std::ffi::{CStr, c_char, c_int};

use rankscope_collector::probes::regions::{Regions, Which};

use crate::frame::Frame;
use crate::linking::sites;
use crate::regions::measured_thread;

/// Each interface has its own stack of open regions, as has each domain within one. An address that is that stack's
/// own gives it a number which no other has, and which the region API never uses.
#[derive(Clone, Copy)]
struct Stack(i64);

impl Stack {
    fn at<T>(address: *const T) -> Stack {
        Stack(i64::MIN | address as i64)
    }

    fn push(self, name: &[u8]) {
        if let Some(regions) = annotated_thread() {
            regions.begin_annotated(name, self.0);
        }
    }

    fn pop(self) {
        if let Some(regions) = annotated_thread() {
            regions.end(Which::Numbered(self.0));
        }
    }
}

/// A call of a library's function that takes at most six words, and returns an `int`.
struct Forwarded {
    name: &'static CStr,
    frame: Frame,
}

impl Forwarded {
    fn argument(&self, index: usize) -> usize {
        // SAFETY: it is one of the first six.
        unsafe { *self.frame.argument(index) }
    }

    /// `None` if no library defines the function.
    fn forward(&self) -> Option<c_int> {
        let target = sites::definition_for(self.name, self.frame.return_address())?;
        // SAFETY: the target is the same function.
        Some(unsafe { self.frame.forward(target, 6) } as c_int)
    }
}

fn annotated_thread() -> Option<&'static Regions> {
    measured_thread().filter(|regions| regions.process.settings.annotations)
}

/// # Safety
/// The pointer must be null, or lead to a C string.
unsafe fn text<'a>(pointer: *const c_char) -> &'a [u8] {
    // SAFETY: passed on to the caller.
    if pointer.is_null() { b"" } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() }
}
