//! The unwinder's functions, bound when they are first called.
//!
//! Linking `libgcc_s` would load it into every process, which costs a short one as much as all the rest of the
//! collector. It is needed only when an exception passes through a wrapper, and the program then has an unwinder
//! already, or when the collector panics.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankscope_collector::sys::errno::KeepErrno;
use rankscope_collector::sys::{elf, escape};

fn find(name: &CStr, known: &AtomicUsize) -> usize {
    // Only our own panics raise an exception through here. In a signal handler they leave by a jump instead.
    if name == c"_Unwind_RaiseException" {
        escape::abandon();
    }
    if known.load(Relaxed) == 0 {
        let loaded = || elf::objects().find_map(|object| object.symbol(name));
        let address = loaded().or_else(|| {
            let _errno = KeepErrno::save();
            // SAFETY: this is the library that the C library loads for the same need.
            unsafe { libc::dlopen(c"libgcc_s.so.1".as_ptr(), libc::RTLD_LAZY) };
            loaded()
        });
        known.store(address.unwrap_or(libc::abort as *const () as usize), Relaxed);
    }
    known.load(Relaxed)
}

macro_rules! bound_late {
    ($($name:ident)*) => {$(
        #[allow(non_snake_case, reason = "it is the unwinder's name")]
        mod $name {
            extern "C" fn find() -> usize {
                static KNOWN: super::AtomicUsize = super::AtomicUsize::new(0);
                super::find(c_name!($name), &KNOWN)
            }

            #[unsafe(naked)]
            unsafe extern "C" fn stub() {
                jump_after!(find);
            }

            std::arch::global_asm!(
                concat!(".globl ", stringify!($name)),
                concat!(".hidden ", stringify!($name)),
                concat!(".type ", stringify!($name), ", %function"),
                #[cfg(target_arch = "x86_64")]
                concat!(stringify!($name), ": jmp {stub}"),
                #[cfg(target_arch = "aarch64")]
                concat!(stringify!($name), ": b {stub}"),
                stub = sym stub,
            );
        }
    )*};
}

bound_late! {
    _Unwind_Backtrace _Unwind_DeleteException _Unwind_GetDataRelBase _Unwind_GetIP _Unwind_GetIPInfo
    _Unwind_GetLanguageSpecificData _Unwind_GetRegionStart _Unwind_GetTextRelBase _Unwind_RaiseException
    _Unwind_Resume _Unwind_SetGR _Unwind_SetIP
}
