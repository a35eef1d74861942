//! Marks regions of a Rust program for rankscope. Without rankscope, they do nothing.
//!
//! ```
//! let region = rankscope_regions::begin("relax");
//! rankscope_regions::work(1e6, "cells");
//! drop(region);
//! ```

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::sync::LazyLock;

type Hook<T> = unsafe extern "C" fn(*const u8, usize, T);

unsafe extern "C" {
    fn dlsym(scope: *mut c_void, name: *const c_char) -> *mut c_void;
}

static BEGIN: LazyLock<Option<Hook<i64>>> = LazyLock::new(|| find(c"rankscope_v1_begin"));
static END: LazyLock<Option<Hook<i64>>> = LazyLock::new(|| find(c"rankscope_v1_end"));
static WORK: LazyLock<Option<Hook<f64>>> = LazyLock::new(|| find(c"rankscope_v1_work"));

fn find<T>(name: &CStr) -> Option<Hook<T>> {
    // SAFETY: the name is a C string, and the function of that name has this signature.
    unsafe { std::mem::transmute(dlsym(std::ptr::null_mut(), name.as_ptr())) }
}

fn call<T>(hook: Option<Hook<T>>, text: &str, value: T) {
    // SAFETY: the function reads that many bytes, and keeps no pointer.
    hook.map(|hook| unsafe { hook(text.as_ptr(), text.len(), value) }).unwrap_or_default()
}

/// An open region, which ends when this is dropped. It stays on its thread.
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a>(&'a str, PhantomData<*const ()>);

/// Begins a region, inside those that are open on this thread.
pub fn begin(name: &str) -> Region<'_> {
    LazyLock::force(&END);
    call(*BEGIN, name, i64::MIN);
    Region(name, PhantomData)
}

/// Adds to the work of this thread's innermost region, which then gets a rate.
pub fn work(amount: f64, unit: &str) {
    call(*WORK, unit, amount);
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        call(*END, self.0, i64::MIN);
    }
}
