//! Panics on request, in a build for the test of containment. New entries, drained tallies, the clock's scale, checked
//! reads and paths each count as a step, and every part of the collector that can panic uses one of them.

#[cfg(feature = "inject-faults")]
static STEPS_LEFT: std::sync::atomic::AtomicI64 = std::sync::atomic::AtomicI64::new(0);

pub fn arm() {
    #[cfg(feature = "inject-faults")]
    if let Some(steps) = std::env::var("RANKSCOPE_TEST_PANIC_AT").ok().and_then(|steps| steps.parse().ok()) {
        STEPS_LEFT.store(steps, std::sync::atomic::Ordering::Relaxed);
    }
}

#[inline(always)]
pub fn step() {
    #[cfg(feature = "inject-faults")]
    if STEPS_LEFT.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) == 1 {
        panic!("an injected fault");
    }
}
