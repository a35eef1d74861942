//! `memcpy` and its kin, for this library's own use.
//!
//! A sanitizer replaces those functions for the whole process. Its versions would report on our memory, and would
//! crash in a signal handler or on a thread that it has not set up yet. So each is defined here, hidden, as a jump
//! to the C library's own. Until that has been found, which itself compares and copies, a plain loop serves.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use rankscope_collector::sys::next::Search;

macro_rules! bound_to_libc {
    ($($name:ident, at first $plain:ident;)*) => {
        $(mod $name {
            pub static TARGET: super::AtomicPtr<()> = super::AtomicPtr::new(super::$plain as *mut ());

            std::arch::global_asm!(
                concat!(".globl ", stringify!($name)),
                concat!(".hidden ", stringify!($name)),
                concat!(".type ", stringify!($name), ", %function"),
                concat!(stringify!($name), ": .cfi_startproc"),
                #[cfg(target_arch = "x86_64")]
                "jmp [rip + {target}]",
                #[cfg(target_arch = "aarch64")]
                "adrp x16, {target}; ldr x16, [x16, :lo12:{target}]; br x16",
                ".cfi_endproc",
                target = sym TARGET,
            );
        })*

        pub fn bind() {
            $(if let Some(address) = Search::InLibc.find(c_name!($name)) {
                $name::TARGET.store(address as *mut (), Relaxed);
            })*
        }
    };
}

bound_to_libc! {
    memcpy, at first copy;
    memmove, at first copy;
    memset, at first fill;
    memcmp, at first compare;
    bcmp, at first compare;
    strlen, at first length;
}

// The accesses are volatile, or the compiler would turn each loop back into a call of the function itself.

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    for step in 0..length {
        let at = if to.cast_const() < from { step } else { length - 1 - step };
        // SAFETY: the caller passes that many bytes at both.
        unsafe { to.add(at).write_volatile(from.add(at).read_volatile()) };
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, byte: i32, length: usize) -> *mut u8 {
    for at in 0..length {
        // SAFETY: the caller passes that many bytes.
        unsafe { to.add(at).write_volatile(byte as u8) };
    }
    to
}

unsafe extern "C" fn compare(one: *const u8, other: *const u8, length: usize) -> i32 {
    // SAFETY: the caller passes that many bytes at both.
    let difference =
        |at| unsafe { i32::from(one.add(at).read_volatile()) - i32::from(other.add(at).read_volatile()) };
    (0..length).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}

unsafe extern "C" fn length(text: *const u8) -> usize {
    // SAFETY: the caller passes a C string.
    (0..).take_while(|&at| unsafe { text.add(at).read_volatile() } != 0).count()
}
