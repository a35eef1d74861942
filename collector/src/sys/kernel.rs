//! What `uname` says.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use once_cell::race::OnceBox;
use rankscope_format::machine;

fn names() -> &'static libc::utsname {
    static NAMES: OnceBox<libc::utsname> = OnceBox::new();
    // SAFETY: zeros are a valid `utsname`, which the kernel fills.
    NAMES.get_or_init(|| unsafe {
        let mut names = Box::<libc::utsname>::new_zeroed().assume_init();
        let _ = syscall!(SYS_uname, &raw mut *names);
        names
    })
}

fn text(field: &[c_char]) -> Cow<'_, str> {
    // SAFETY: each field holds a C string.
    unsafe { CStr::from_ptr(field.as_ptr()) }.to_string_lossy()
}

pub fn host_name() -> String {
    text(&names().nodename).into_owned()
}

pub fn has_safe_cpu_timers() -> bool {
    machine::has_safe_cpu_timers(&text(&names().release))
}
