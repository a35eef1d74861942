//! Children that a signal ended. They cannot say so themselves, so the parent that waits for them does.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::process;

/// With more between two checkpoints, the rest show as killed, by no known signal.
static DEATHS: [AtomicU64; 512] = [const { AtomicU64::new(0) }; _];

/// May run in a signal handler.
pub fn note(pid: i32, signal: i32) {
    let packed = (pid as u64) << 32 | signal as u64;
    if let Some(process) = process::own()
        && DEATHS.iter().any(|slot| slot.compare_exchange(0, packed, Relaxed, Relaxed).is_ok())
    {
        let _errno = crate::KeepErrno::save();
        process.writer.hurry();
    }
}

pub(crate) fn take() -> impl Iterator<Item = (u32, i32)> {
    DEATHS
        .iter()
        .filter(|slot| slot.load(Relaxed) != 0)
        .map(|slot| slot.swap(0, Relaxed))
        .map(|packed| ((packed >> 32) as u32, packed as i32))
}
