//! Lets a probe ask for a checkpoint, without knowing who makes it.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

#[derive(Clone, Copy)]
pub(crate) enum Urgency {
    IfDue,
    Soon,
    Now,
}

static SERVER: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) fn serve_with(server: fn(Urgency)) {
    SERVER.store(server as *mut (), Release);
}

#[inline(never)]
fn request(urgency: Urgency) {
    // SAFETY: it is null, or what `serve_with` stored.
    if let Some(serve) = unsafe { std::mem::transmute::<*mut (), Option<fn(Urgency)>>(SERVER.load(Acquire)) }
    {
        serve(urgency);
    }
}

/// As `checkpoint_soon`, but only if the last was a while ago.
pub(crate) fn checkpoint_if_due() {
    request(Urgency::IfDue);
}

/// It never waits for another thread. The caller must not hold the turn.
pub(crate) fn checkpoint_soon() {
    request(Urgency::Soon);
}

/// Returns once a checkpoint is made, or when another thread's has stalled for too long.
pub(crate) fn checkpoint_now() {
    request(Urgency::Now);
}
