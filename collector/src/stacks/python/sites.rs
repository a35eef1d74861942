//! The Python line from which a binding calls MPI. It is asked in each call, and never in a signal handler.
//!
//! A code object's address says nothing, as another may take its place. So a remembered site is used only if the
//! frame still has its name, its file and its place.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use rankscope_format::hashing::scatter;

use super::objects::{Code, Read};
use super::{Interpreter, lines};
use crate::stacks::functions::{self, Function};
use crate::stacks::sites::Site;
use crate::stacks::word::Word;
use crate::state::faults::contain;
use crate::store::interned::Interned;

struct Known {
    function: &'static Function,
    offset: u64,
    table_length: usize,
    site: Site,
}

static ALL: Interned<(u32, u64, usize, u32), Known> = Interned::new();
static RECENT: [AtomicPtr<Known>; 256] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

/// While a thread is in a function that Python has called, its frames are whole, and keep their code alive.
struct Trusted;

impl Read for Trusted {
    #[inline(always)]
    fn bytes(&mut self, address: u64, length: usize) -> Option<&'static [u8]> {
        // SAFETY: see above. Each object's type is checked before its fields are read.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }
}

/// `None` if the calling thread runs no Python.
#[inline(never)]
pub fn site() -> Option<Site> {
    let interpreter = super::interpreter().filter(|interpreter| interpreter.has_been_read())?;
    // SAFETY: it only reads a flag. Once that is set, the frames of other threads are freed under them.
    if unsafe { (interpreter.is_finalizing)() } != 0 {
        return None;
    }
    let frame = interpreter.top_frame(interpreter.thread()?, &mut Trusted).filter(|&frame| frame != 0)?;
    interpreter.has_code(frame, &mut Trusted).filter(|&has_code| has_code)?;
    let object = interpreter.code_of(frame, &mut Trusted)?;
    let code = interpreter.code(object, &mut Trusted)?;
    let offset = interpreter.offset_of(frame, object, &mut Trusted)?;

    let slot = &RECENT[scatter(object + offset) as usize % RECENT.len()];
    // SAFETY: entries are complete before they are published, and never freed.
    if let Some(known) = unsafe { slot.load(Acquire).as_ref() }
        && (known.offset, known.table_length) == (offset, code.line_table.len())
        && known.function.identity() == code.identity()
    {
        return Some(known.site);
    }
    let known = contain(|| learn(interpreter, &code, offset))??;
    slot.store(std::ptr::from_ref(known).cast_mut(), Release);
    Some(known.site)
}

#[cold]
fn learn(interpreter: &Interpreter, code: &Code, offset: u64) -> Option<&'static Known> {
    let function = functions::intern(code.identity())?;
    let line =
        lines::line_at(interpreter.layout.code.encoding, code.line_table, code.identity().first_line, offset);
    let table_length = code.line_table.len();
    let key = (function.id, offset, table_length, line);
    let new =
        || Known { function, offset, table_length, site: Site::of(&[Word::function(function.id, line)]) };
    Some(&ALL.get(&key).unwrap_or_else(|| ALL.insert(key, new())).value)
}
