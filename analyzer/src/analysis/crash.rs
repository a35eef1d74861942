//! Where a rank was when a signal ended it.

use itertools::Itertools;
use rankscope_format::records::Exit;

use crate::base::text;
use crate::model::{Code, Rank};

/// An instruction of the program's own causes these, so the very function that it lies in matters.
const FAULTS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
const MOST_CALLERS: usize = 2;

/// Whether the rank brought its end on itself, and was not just ended along with the others.
pub fn is_own_fault(rank: &Rank) -> bool {
    matches!(rank.exit, Some(Exit::Signal(signal)) if signal == libc::SIGABRT || FAULTS.contains(&signal))
}

/// `SIGSEGV in halo_pack (halo.c:88), called from step (solver.c:12), called from main (main.c:40)`.
///
/// Frames of the system's libraries are left out, but for the one in which a fault lies.
pub fn describe(code: &Code, rank: &Rank) -> Option<String> {
    let crash = rank.crash?;
    let frames = code.frames(crash.stack).collect_vec();
    let culprit = code
        .blame(crash.stack)
        .and_then(|own| frames.iter().position(|frame| frame.function == own.function));
    let own = &frames[culprit.unwrap_or(0)..];
    let up_to_main = own.iter().take_while_inclusive(|frame| code.name(frame.function) != "main");
    let faulting = frames.first().filter(|_| own.len() < frames.len() && FAULTS.contains(&crash.signal));
    let shown = faulting.into_iter().chain(up_to_main.take(1 + MOST_CALLERS));
    let places = shown.map(|&frame| code.describe(frame)).join(", called from ");
    Some(format!("{} in {places}", text::exit(Exit::Signal(crash.signal))))
}
