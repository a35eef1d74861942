//! Whether the process is measured, paused or traced.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

const OFF: u8 = 0;
const MEASURING: u8 = 1;
const PAUSED: u8 = 2;

static MODE: AtomicU8 = AtomicU8::new(OFF);
static EPOCH: AtomicU64 = AtomicU64::new(1);
static TRACING: AtomicBool = AtomicBool::new(false);
static MAY_INTERRUPT: AtomicBool = AtomicBool::new(false);
static IN_WINDOW: AtomicBool = AtomicBool::new(false);
static IN_LARGE_JOB: AtomicBool = AtomicBool::new(false);

/// What the wrappers have worked out about a call holds for as long as this stays the same. It is never 0.
#[inline(always)]
pub fn epoch() -> u64 {
    EPOCH.load(Acquire)
}

/// To be called after any change that could make such an answer wrong.
pub fn start_epoch() {
    EPOCH.fetch_add(1, Release);
}

/// True while paused too.
#[inline(always)]
pub fn is_measuring() -> bool {
    MODE.load(Relaxed) != OFF
}

#[inline(always)]
pub fn is_paused() -> bool {
    MODE.load(Relaxed) == PAUSED
}

/// Whether this process records every call. True while the trace is paused too.
#[inline(always)]
pub fn is_tracing() -> bool {
    TRACING.load(Relaxed)
}

/// Whether this is the measured part of an MPI process, between initialising and finalising.
#[inline(always)]
pub(crate) fn is_in_window() -> bool {
    IN_WINDOW.load(Relaxed)
}

pub(crate) fn set_in_window(in_window: bool) {
    IN_WINDOW.store(in_window, Relaxed);
}

/// Whether so many ranks write to the profile that each should write little.
pub(crate) fn is_in_large_job() -> bool {
    IN_LARGE_JOB.load(Relaxed)
}

pub(crate) fn set_job_size(ranks: u32) {
    const LARGE: u32 = 1024;
    IN_LARGE_JOB.store(ranks > LARGE, Relaxed);
}

/// Whether the collector's handler is in place, so that its signal may be sent.
pub(crate) fn may_interrupt() -> bool {
    MAY_INTERRUPT.load(Relaxed)
}

pub(crate) fn set_may_interrupt(may_interrupt: bool) {
    MAY_INTERRUPT.store(may_interrupt, Relaxed);
}

pub(crate) fn start(paused: bool, tracing: bool) {
    IN_WINDOW.store(false, Relaxed);
    TRACING.store(tracing, Relaxed);
    MODE.store(if paused { PAUSED } else { MEASURING }, Relaxed);
    start_epoch();
}

/// Returns whether that changed anything.
pub(crate) fn set_paused(paused: bool) -> bool {
    let wanted = if paused { PAUSED } else { MEASURING };
    let changed =
        MODE.fetch_update(Relaxed, Relaxed, |mode| (mode != OFF && mode != wanted).then_some(wanted));
    start_epoch();
    changed.is_ok()
}

pub(crate) fn stop_tracing() {
    TRACING.store(false, Relaxed);
    start_epoch();
}

pub(crate) fn stop() {
    stop_tracing();
    MODE.store(OFF, Relaxed);
    start_epoch();
}
