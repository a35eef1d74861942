//! The calls by which a program gives up rights, enters namespaces or filters its system calls, and the function
//! through which it makes any system call that the C library has no wrapper for.

use std::ffi::{c_int, c_long};

use rankscope_collector::probes::blocking::Reason;
use rankscope_collector::runtime::sandbox::{self, Filter};
use rankscope_collector::runtime::{interrupts, process, writer};
use rankscope_collector::state::process::End;

/// Defines functions that call a hook with their own first arguments, and then go on by a jump.
macro_rules! hooked {
    ($($name:ident)*, $hook:ident($($argument:ident: $type:ty),*)) => {
        hooked!(@each $($name)*, $hook, ($($argument: $type),*), ($($argument),*));
    };
    (@each $($name:ident)*, $hook:ident, $parameters:tt, $arguments:tt) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            jump_after!($name::before);
        }

        mod $name {
            #[allow(unused_imports, reason = "a hook may take no argument")]
            use super::*;

            pub extern "C" fn before $parameters -> usize {
                next! { REAL = { c_name!($name) } as fn(); }
                super::$hook $arguments;
                REAL.find().map_or(crate::system::not_implemented as *const () as usize, |real| real as usize)
            }
        }
    )*};
}

use sandbox::before_losing_rights;

hooked!(
    setuid seteuid setreuid setresuid setfsuid setgid setegid setregid setresgid setfsgid setgroups initgroups
    capset chroot,
    before_losing_rights()
);
hooked!(prctl, before_prctl(option: c_int, mode: usize, filter: usize));

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall() {
    jump_after!(choose_system_call);
}

/// Rust's locks and C++'s futures sleep by this function.
extern "C" fn choose_system_call(number: c_long, first: usize, second: usize, third: usize) -> usize {
    before_system_call(number, first, second, third);
    let operation = second as c_int & libc::FUTEX_CMD_MASK;
    if number == libc::SYS_futex && matches!(operation, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) {
        return wait_on_futex as *const () as usize;
    }
    SYSCALL.get() as usize
}

unsafe extern "C-unwind" fn wait_on_futex(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    let real = SYSCALL.get();
    // SAFETY: the program's own call.
    super::waiting(real as usize, Reason::Condition, || unsafe { real(number, a, b, c, d, e, f) })
}

fn before_prctl(option: c_int, mode: usize, filter: usize) {
    match (option, mode as u32) {
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => sandbox::before_filter(Filter::Strict),
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => sandbox::before_filter(Filter::At(filter)),
        _ => {}
    }
}

#[inline]
fn before_system_call(number: c_long, first: usize, second: usize, third: usize) {
    match number {
        libc::SYS_prctl => before_prctl(first as c_int, second, third),
        libc::SYS_seccomp => match first as u32 {
            // With any flag, this only asks whether the kernel knows the call.
            libc::SECCOMP_SET_MODE_STRICT if second as u32 == 0 => sandbox::before_filter(Filter::Strict),
            libc::SECCOMP_SET_MODE_FILTER => sandbox::before_filter(Filter::At(third)),
            _ => {}
        },
        libc::SYS_rt_sigaction if second != 0 => interrupts::before_raw_action(first as c_int),
        libc::SYS_exit_group => process::finish(End::Exit(first as c_int & 0xFF)),
        libc::SYS_setuid
        | libc::SYS_setreuid
        | libc::SYS_setresuid
        | libc::SYS_capset
        | libc::SYS_pivot_root
        | libc::SYS_landlock_restrict_self => before_losing_rights(),
        _ => {}
    }
}

next! {
    SYSCALL = c"syscall" as fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long;
    UNSHARE = c"unshare" as fn(c_int) -> c_int;
    SETNS = c"setns" as fn(c_int, c_int) -> c_int;
}

/// The kernel refuses some namespaces to a process with several threads.
fn entering_namespaces(call: impl FnOnce() -> c_int) -> c_int {
    before_losing_rights();
    let had_writer = writer::stop();
    let result = call();
    if had_writer {
        writer::start();
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unshare(flags: c_int) -> c_int {
    // SAFETY: the program's own call.
    entering_namespaces(|| unsafe { UNSHARE.get()(flags) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setns(descriptor: c_int, kind: c_int) -> c_int {
    // SAFETY: the program's own call.
    entering_namespaces(|| unsafe { SETNS.get()(descriptor, kind) })
}
