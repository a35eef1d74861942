//! The collector's own thread, which appends a checkpoint every second.
//!
//! It blocks all signals and has its own table of descriptors, so whatever the program closes or
//! opens, nothing of ours can land in its files.

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::sync::{Mutex, OnceLock, PoisonError};

use rankscope_format::directory;

use crate::next::PTHREAD_CREATE;
use crate::process::{self, Process};
use crate::sampler::signal;
use crate::{clock, descriptors, problems};

const SECOND: u64 = 1_000_000_000;
/// How long an exit waits for a checkpoint that may need a lock held by the exiting thread.
const PATIENCE: u64 = 5 * SECOND;
/// How long it waits for the file system.
const PATIENCE_WITH_DISK: u64 = 120 * SECOND;

#[derive(Default)]
pub struct Writer {
    handle: Mutex<Option<libc::pthread_t>>,
    running: AtomicBool,
    stopping: AtomicBool,
    failed: AtomicBool,
    has_written: AtomicBool,
    /// Whether this process is the one to tell the user of a fault.
    pub reports: OnceLock<bool>,
    on_disk: AtomicBool,
    thread_id: AtomicI32,
    /// Checkpoints asked for and made. Both are futexes.
    requested: AtomicU32,
    completed: AtomicU32,
}

impl Writer {
    pub fn ensure_running(&self, process: &'static Process) {
        let mut handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        if handle.is_some() {
            return;
        }
        self.stopping.store(false, Release);
        let mut thread = 0;
        let mask = signal::really(libc::SIG_SETMASK, u64::MAX);
        let argument = std::ptr::from_ref(process).cast_mut().cast();
        // SAFETY: `run` takes a process, which is never freed.
        let error = unsafe { PTHREAD_CREATE.get()(&mut thread, std::ptr::null(), run, argument) };
        signal::really(libc::SIG_SETMASK, mask);
        *handle = (error == 0).then_some(thread);
        self.running.store(error == 0, Release);
    }

    /// Ends the thread, after one more checkpoint.
    pub fn stop_if(&self, condition: impl FnOnce() -> bool) {
        let mut handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(thread) = handle.take_if(|_| condition()) else { return };
        self.running.store(false, Release);
        self.stopping.store(true, Release);
        self.hurry();
        // SAFETY: the thread is ours and not yet joined. Signal 0 only asks whether it exists.
        unsafe {
            libc::pthread_join(thread, std::ptr::null_mut());
            // The kernel counts it among the process's threads for a moment longer.
            while libc::syscall(libc::SYS_tgkill, libc::getpid(), self.thread_id.load(Relaxed), 0) == 0 {
                std::thread::yield_now();
            }
        }
    }

    /// Asks for a checkpoint now. May run in a signal handler.
    pub fn hurry(&self) -> u32 {
        let ticket = self.requested.fetch_add(1, AcqRel) + 1;
        wake(&self.requested);
        ticket
    }

    /// Asks for a checkpoint and waits for it. May run in a signal handler.
    pub fn flush(&self, process: &'static Process) {
        if !self.running.load(Acquire) {
            self.ensure_running(process);
        }
        let ticket = self.hurry();
        let start = clock::read(libc::CLOCK_MONOTONIC);
        while self.running.load(Acquire) {
            let completed = self.completed.load(Acquire);
            let patience = if self.on_disk.load(Relaxed) { PATIENCE_WITH_DISK } else { PATIENCE };
            if completed >= ticket || clock::read(libc::CLOCK_MONOTONIC) - start > patience {
                return;
            }
            wait(&self.completed, completed, SECOND);
        }
    }

    fn checkpoint(&self, process: &Process) {
        let chunks = process.recorder().checkpoint(process);
        let file = directory::host_file(profile(process), &process.identity.host);
        self.on_disk.store(true, Relaxed);
        if !self.has_written.swap(true, Relaxed) && process.settings.host != process.identity.host {
            // If this fails, so does the write.
            let _ = std::fs::create_dir_all(profile(process));
        }
        if let Err(error) = directory::append(&file, &chunks) {
            let _ = process::FAULT.set(format!("cannot write {}: {error}", file.display()));
            self.failed.store(true, Relaxed);
            process::stop_measuring();
        }
        self.on_disk.store(false, Relaxed);
    }
}

fn profile(process: &Process) -> &Path {
    Path::new(OsStr::from_bytes(&process.settings.directory))
}

unsafe extern "C-unwind" fn run(process: *mut c_void) -> *mut c_void {
    // SAFETY: `ensure_running` passes a process. The name is a C string.
    let process = unsafe {
        libc::prctl(libc::PR_SET_NAME, c"rankscope".as_ptr());
        &*process.cast::<Process>()
    };
    let writer = &process.writer;
    writer.thread_id.store(crate::sampler::thread_id(), Relaxed);
    leave_descriptor_table();
    loop {
        let requested = writer.requested.load(Acquire);
        let stopping = writer.stopping.load(Acquire);
        if !writer.failed.load(Relaxed) && problems::contain(|| writer.checkpoint(process)).is_none() {
            writer.failed.store(true, Relaxed);
        }
        if process::FAULT.get().is_some() {
            writer
                .reports
                .get_or_init(|| directory::mark_incomplete(profile(process), process.identity.launcher_rank));
        }
        writer.completed.store(requested, Release);
        wake(&writer.completed);
        if stopping {
            return std::ptr::null_mut();
        }
        wait(&writer.requested, requested, SECOND);
    }
}

/// Gives this thread an empty table of descriptors. Copies of the program's would keep its pipes open.
fn leave_descriptor_table() {
    // SAFETY: both calls first detach this thread's table, so they close none of the program's files.
    let copied = unsafe {
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) != 0
            && libc::syscall(libc::SYS_unshare, libc::CLONE_FILES) == 0
    };
    // Linux before 5.9 has no `close_range`.
    if copied && let Ok(entries) = std::fs::read_dir("/proc/thread-self/fd") {
        let numbers: Vec<i32> =
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
        numbers.into_iter().for_each(descriptors::close);
    }
}

fn wait(futex: &AtomicU32, value: u32, nanoseconds: u64) {
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only reads the word and the timeout.
    unsafe {
        libc::syscall(libc::SYS_futex, futex.as_ptr(), operation, value, &clock::timespec(nanoseconds))
    };
}

fn wake(futex: &AtomicU32) {
    // SAFETY: the kernel uses only the word's address.
    unsafe {
        libc::syscall(libc::SYS_futex, futex.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, i32::MAX)
    };
}
