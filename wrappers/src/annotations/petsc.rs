//! PETSc's stages. Its own logging goes on as it would.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rankscope_collector::state::faults::contain;

use super::{Forwarded, Stack, names, text};

/// For each stage, one more than the number of its name. PETSc numbers them from 0, and anew after each start.
static STAGES: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; _];
/// PETSc pushes this one itself, for the whole run, so it makes no region.
const MAIN_STAGE: c_int = 0;
/// How many stages are open within that one.
static DEPTH: AtomicU32 = AtomicU32::new(0);

wrap! {
    PetscLogStageRegister register_entry register;
    PetscLogStagePush push_entry push;
    PetscLogStagePop pop_entry pop;
}

fn register(call: Forwarded) -> c_int {
    let error = call.forward();
    // SAFETY: the call has succeeded, so it has read a C string and stored the stage.
    contain(|| unsafe {
        if error == Some(0)
            && let Some(slot) = STAGES.get(*(call.argument(1) as *const c_int) as usize)
        {
            slot.store(names::register(text(call.argument(0) as *const c_char)).number + 1, Relaxed);
        }
    });
    error.unwrap_or(0)
}

fn push(call: Forwarded) -> c_int {
    let stage = call.argument(0) as c_int;
    let error = call.forward();
    if error == Some(0) && (stage != MAIN_STAGE || DEPTH.load(Relaxed) > 0) {
        let name =
            STAGES.get(stage as usize).and_then(|slot| names::numbered(slot.load(Relaxed).checked_sub(1)?));
        DEPTH.fetch_add(1, Relaxed);
        Stack::at(&DEPTH).push(name.map_or(b"", |name| name.bytes()));
    }
    error.unwrap_or(0)
}

fn pop(call: Forwarded) -> c_int {
    let error = call.forward();
    if error == Some(0) && DEPTH.fetch_update(Relaxed, Relaxed, |depth| depth.checked_sub(1)).is_ok() {
        Stack::at(&DEPTH).pop();
    }
    error.unwrap_or(0)
}
