//! The definitions that the preloaded library's own symbols hide.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::KeepErrno;

/// `dlsym`, leaving no trace in `errno` or `dlerror`. `scope` is a handle or a pseudo-handle.
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "handles are opaque, and never closed while in use")]
pub fn symbol(scope: *mut c_void, name: &CStr) -> Option<usize> {
    let _errno = KeepErrno::save();
    // SAFETY: the name is a C string.
    unsafe {
        let address = libc::dlsym(scope, name.as_ptr()) as usize;
        libc::dlerror();
        (address != 0).then_some(address)
    }
}

/// The next definition of a C function, of pointer type `F`.
pub struct Next<F> {
    name: &'static CStr,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    /// `F` must be the pointer type of the function of that name.
    pub const unsafe fn new(name: &'static CStr) -> Next<F> {
        assert!(size_of::<F>() == size_of::<usize>());
        Next { name, address: AtomicUsize::new(0), signature: PhantomData }
    }

    /// Safe in a signal handler only after its first call.
    #[inline]
    pub fn find(&self) -> Option<F> {
        let mut address = self.address.load(Relaxed);
        if address == 0 {
            address = symbol(libc::RTLD_NEXT, self.name).unwrap_or(0);
            self.address.store(address, Relaxed);
        }
        // SAFETY: `new`'s caller vouched for the type.
        (address != 0).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    /// For functions that every glibc has.
    #[inline]
    pub fn get(&self) -> F {
        self.find().expect("glibc defines the function")
    }
}

/// Declares statics that hold the next definitions of C functions.
#[macro_export]
macro_rules! next {
    ($($visibility:vis $static:ident = $name:literal as fn($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
        $visibility static $static: $crate::next::Next<unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?> = {
            let name = $name;
            // SAFETY: each use of the macro spells out the function's C signature.
            unsafe { $crate::next::Next::new(name) }
        };
    )*};
}

pub type ThreadMain = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

next! {
    pub PTHREAD_CREATE = c"pthread_create" as fn(*mut libc::pthread_t, *const libc::pthread_attr_t, ThreadMain, *mut c_void) -> c_int;
    pub PTHREAD_SIGMASK = c"pthread_sigmask" as fn(c_int, *const libc::sigset_t, *mut libc::sigset_t) -> c_int;
    pub SIGACTION = c"sigaction" as fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    pub SIGALTSTACK = c"sigaltstack" as fn(*const libc::stack_t, *mut libc::stack_t) -> c_int;
}
