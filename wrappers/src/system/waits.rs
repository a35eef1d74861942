//! Ending children, and waiting for them, which tells how they ended. Each of these may run in a signal handler.

use std::ffi::c_int;

use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};
use rankscope_collector::probes::blocking::Reason;
use rankscope_collector::probes::deaths;

use super::waiting;

next! {
    KILL = c"kill" as fn(pid_t, c_int) -> c_int;
    WAIT4 = c"wait4" as fn(pid_t, *mut c_int, c_int, *mut rusage) -> pid_t;
    WAITID = c"waitid" as fn(idtype_t, id_t, *mut siginfo_t, c_int) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kill(pid: pid_t, signal: c_int) -> c_int {
    deaths::note_signal_sent(pid, signal);
    // SAFETY: the program's own call.
    unsafe { KILL.get()(pid, signal) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait4(
    pid: pid_t,
    status: *mut c_int,
    options: c_int,
    usage: *mut rusage,
) -> pid_t {
    let mut spare = 0;
    let status = if status.is_null() { &raw mut spare } else { status };
    // SAFETY: the program's own call, which has filled the status if it names a child.
    unsafe {
        let real = WAIT4.get();
        let child = waiting(real as usize, Reason::Child, || real(pid, status, options, usage));
        if child > 0 && libc::WIFSIGNALED(*status) {
            deaths::note_child(child, libc::WTERMSIG(*status));
        }
        child
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    // SAFETY: this is how the C library defines it. So for the next two.
    unsafe { wait4(-1, status, options, usage) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    // SAFETY: see `wait3`.
    unsafe { wait4(pid, status, options, std::ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait(status: *mut c_int) -> pid_t {
    // SAFETY: see `wait3`.
    unsafe { waitpid(-1, status, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int {
    // SAFETY: the program's own call, which has filled `info` if it succeeds.
    unsafe {
        let real = WAITID.get();
        let result = waiting(real as usize, Reason::Child, || real(kind, id, info, options));
        if let (0, Some(info)) = (result, info.as_ref())
            && matches!(info.si_code, libc::CLD_KILLED | libc::CLD_DUMPED)
            && info.si_pid() > 0
        {
            deaths::note_child(info.si_pid(), info.si_status());
        }
        result
    }
}
