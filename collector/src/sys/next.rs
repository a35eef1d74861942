//! The definitions that the preloaded library's own symbols hide.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use super::elf::{self, Object};
use super::errno::KeepErrno;

crate::next! {
    pub DLSYM = c"dlsym" as fn(*mut c_void, *const std::ffi::c_char) -> *mut c_void;
}

/// `dlsym`, leaving no trace in `errno` or `dlerror`, for libraries whose scope matters. `scope` is a handle or
/// a pseudo-handle. It is not safe in a signal handler.
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "handles are opaque, and never closed while in use")]
pub fn dlsym(scope: *mut c_void, name: &CStr) -> Option<usize> {
    let _errno = KeepErrno::save();
    // SAFETY: the name is a C string.
    unsafe {
        let address = DLSYM.get()(scope, name.as_ptr()) as usize;
        libc::dlerror();
        (address != 0).then_some(address)
    }
}

#[derive(Clone, Copy)]
pub enum Search {
    /// The first definition after ours, which may be another tool's.
    AfterUs,
    /// The C library's own, for calls of ours that no other tool should see.
    InLibc,
}

impl Search {
    pub fn find(self, name: &CStr) -> Option<usize> {
        match self {
            Search::AfterUs => after_us().find_map(|object| object.any_version_of(name)),
            // Before glibc 2.34, threads are in a library of their own.
            Search::InLibc => {
                libc()?.symbol(name).or_else(|| defining(c"__pthread_get_minstack")?.symbol(name))
            }
        }
    }
}

fn after_us() -> impl Iterator<Item = &'static Object> {
    elf::objects().skip_while(|object| !object.is_own()).skip(1)
}

fn defining(name: &CStr) -> Option<&'static Object> {
    after_us().find(|object| object.symbol(name).is_some())
}

fn libc() -> Option<&'static Object> {
    static LIBC: AtomicPtr<Object> = AtomicPtr::new(std::ptr::null_mut());
    if LIBC.load(Relaxed).is_null() {
        LIBC.store(std::ptr::from_ref(defining(c"gnu_get_libc_version")?).cast_mut(), Relaxed);
    }
    // SAFETY: the C library stays loaded.
    unsafe { LIBC.load(Relaxed).as_ref() }
}

const UNKNOWN: usize = 0;
const MISSING: usize = 1;

/// A C function of pointer type `F`, which is looked up when it is first called.
pub struct Next<F> {
    address: AtomicUsize,
    signature: PhantomData<F>,
}

/// A [`Next`] with its name. The two are apart so that the statics hold no pointer for the linker to relocate.
#[derive(Clone, Copy)]
pub struct Named<F: 'static> {
    next: &'static Next<F>,
    name: &'static CStr,
    search: Search,
}

impl<F: Copy> Next<F> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Next<F> {
        assert!(size_of::<F>() == size_of::<usize>());
        Next { address: AtomicUsize::new(UNKNOWN), signature: PhantomData }
    }

    /// # Safety
    /// `F` must be the pointer type of the function of that name, and the name always the same.
    pub const unsafe fn named(&'static self, name: &'static CStr, search: Search) -> Named<F> {
        Named { next: self, name, search }
    }
}

impl<F: Copy> Named<F> {
    #[inline(always)]
    pub fn find(self) -> Option<F> {
        #[cold]
        #[inline(never)]
        fn look_up(address: &AtomicUsize, name: &CStr, search: Search) -> usize {
            if address.load(Relaxed) == UNKNOWN {
                address.store(search.find(name).unwrap_or(MISSING), Relaxed);
            }
            address.load(Relaxed)
        }
        let mut address = self.next.address.load(Relaxed);
        if address <= MISSING {
            address = look_up(&self.next.address, self.name, self.search);
        }
        // SAFETY: the caller of `named` vouched for the type.
        (address != MISSING).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    /// For functions that every glibc has.
    #[inline(always)]
    pub fn get(self) -> F {
        self.find().expect("glibc defines the function")
    }
}

/// Declares constants for the next definitions of C functions, or with `in_libc` for the C library's own.
#[macro_export]
macro_rules! next {
    (in_libc $($rest:tt)*) => { $crate::next!(@InLibc $($rest)*); };
    (@$search:ident $($visibility:vis $constant:ident = $name:tt as fn($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
        $visibility const $constant: $crate::sys::next::Named<unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?> = {
            use $crate::sys::next::{Next, Search};
            static NEXT: Next<unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?> = Next::new();
            let name = $name;
            // SAFETY: each use of the macro spells out the function's C signature.
            unsafe { NEXT.named(name, Search::$search) }
        };
    )*};
    ($($rest:tt)*) => { $crate::next!(@AfterUs $($rest)*); };
}

/// An identifier as a C string.
#[macro_export]
macro_rules! c_name {
    ($name:ident) => {
        match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(name) => name,
            Err(_) => panic!("an identifier holds no zero"),
        }
    };
}
