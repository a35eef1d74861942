//! The process, from the loading of the collector to its end, and across `fork`.

use std::ffi::{c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use rankscope_format::settings::{self, Settings};

use super::checkpoint::{self, Occasion};
use super::probes::PROBES;
use super::{actions, description, fatal, interrupts, output, thread, writer};
use crate::stacks::image::Image;
use crate::state::faults::{self, contain};
use crate::state::problems::{self, Problem};
use crate::state::process::{self, End, RoutineNames};
use crate::state::{mode, requests};
use crate::store::lock::Turn;
use crate::sys::errno::KeepErrno;
use crate::sys::{checkers, clock, descriptors, injection, limits, signals};

type ForkHandler = Option<extern "C" fn()>;

next! {
    in_libc
    ON_EXIT = c"on_exit" as fn(extern "C" fn(c_int, *mut c_void), usize) -> c_int;
    // This is what `pthread_atfork` calls. With no library named, the handlers outlast our destructors.
    AT_FORK = c"__register_atfork" as fn(ForkHandler, ForkHandler, ForkHandler, usize) -> c_int;
}

unsafe extern "C" {
    static environ: *const *const u8;
}

/// Starts measuring, if `rankscope run` asked for it. Only the first call does anything.
#[inline]
pub fn start(routine_name: RoutineNames) {
    static STARTED: AtomicBool = AtomicBool::new(false);
    // SAFETY: it is only read. It is null while a sanitizer starts, which is before the C library does.
    if !STARTED.load(Relaxed) && !unsafe { environ }.is_null() && !STARTED.swap(true, AcqRel) {
        start_once(routine_name);
    }
}

#[cold]
fn start_once(routine_name: RoutineNames) {
    let _errno = KeepErrno::save();
    let variable = std::env::var_os(settings::VARIABLE);
    let Some(settings) = variable.and_then(|value| Settings::from_variable(value.as_bytes())) else { return };
    let settings: &Settings = Box::leak(Box::new(settings));
    faults::prepare();
    injection::arm();
    contain(|| {
        clock::choose();
        description::note_start(settings);
        process::begin(settings, routine_name);
        requests::serve_with(checkpoint::serve);
        // SAFETY: the handlers have the right signatures. Registered this early, `at_exit` runs
        // after the program's own handlers and destructors.
        unsafe {
            ON_EXIT.get()(at_exit, 0);
            AT_FORK.get()(Some(before_fork), None, Some(in_forked_child), 0);
        }
        // Valgrind reports on the signal that ends a program, and its slow code is not worth sampling.
        if checkers::under_valgrind() {
            problems::note(Problem::UnderValgrind);
            if let Some(own) = Image::around(start_once as *const () as usize) {
                checkers::hide_from_race_detectors(own.span.start as usize..own.span.end as usize);
            }
        } else {
            interrupts::take_signal();
            actions::cover_all();
        }
        mode::start(settings.paused, settings.trace.is_some());
        thread::begin();
    });
}

/// Puts the process in the profile, so that it is there even if it is killed outright.
pub fn announce() {
    if let Some(process) = process::own() {
        checkpoint::make(process, Occasion::Announcement);
    }
}

/// A child counts as part of its parent's rank only if the profile knows that parent.
pub extern "C" fn before_fork() {
    if mode::is_measuring() && !checkpoint::has_announced() {
        announce();
    }
}

/// Makes the child a process of its own, which has measured nothing yet. Any other thread of the parent's may have
/// been halfway through anything.
pub extern "C" fn in_forked_child() {
    let Some(parent) = process::current() else { return };
    let _blocked = signals::block_all();
    let was_measuring = mode::is_measuring();
    let was_paused = mode::is_paused();
    mode::stop();
    limits::set_has_threads(false);
    descriptors::close_inherited(output::inherit());
    if !was_measuring {
        return;
    }
    contain(|| {
        problems::reset();
        Turn::reset();
        checkpoint::reset();
        writer::reset();
        fatal::reset();
        thread::reset();
        let mut turn = Turn::take(Turn::PATIENCE).expect("the only thread gets the turn");
        for probe in PROBES {
            probe.reset(&mut turn);
        }
        drop(turn);
        let child = process::begin(parent.settings, parent.routine_name);
        if actions::is_immune(child) {
            actions::uncover_all();
        }
        mode::start(was_paused, child.settings.trace.is_some());
        thread::begin();
    });
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    finish(End::Exit(status & 0xFF));
}

/// Writes a checkpoint that says how the process is ending. May run in a signal handler, as `_exit` may.
pub fn finish(end: End) {
    if let Some(process) = process::own() {
        fatal::yield_to_death();
        process.set_end(Some(end));
        checkpoint::make(process, Occasion::End);
    }
}

/// The process has not ended after all.
pub fn resume() {
    if let Some(process) = process::own() {
        process.set_end(None);
    }
}
