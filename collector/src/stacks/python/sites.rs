//! The Python line from which a binding calls MPI. It is asked in each call, and never in a signal handler.
//!
//! A code object's address says nothing, as another may take its place. So a site is remembered with its *witnesses*:
//! the words of memory that its name, its file and its line came from. It holds for as long as they all do.

use rankscope_format::hashing::slot_of;

use super::objects::{Code, Read};
use super::{Interpreter, lines};
use crate::stacks::functions;
use crate::stacks::sites::Site;
use crate::stacks::word::Word;
use crate::state::faults::contain;

const SLOT_BITS: u32 = 6;
const WORD: u64 = 8;
/// Files differ at the ends of their paths, and line tables anywhere.
const WORDS_OF_A_FILE: usize = 3;
const WORDS_OF_A_TABLE: usize = 2;

/// While a thread is in a function that Python has called, its frames are whole, and keep their code alive.
struct Trusted;

impl Read for Trusted {
    #[inline(always)]
    fn bytes(&mut self, address: u64, length: usize) -> Option<&'static [u8]> {
        // SAFETY: see above. Each object's type is checked before its fields are read.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }
}

struct Known {
    code: u64,
    instruction: u64,
    /// Each an address and its value. One that holds an object's address comes before those in that object, and one
    /// that holds a length before those that it covers.
    witnesses: Box<[(u64, u64)]>,
    site: Site,
}

/// One thread's.
pub struct Sites([Option<Known>; 1 << SLOT_BITS]);

impl Default for Sites {
    fn default() -> Sites {
        Sites([const { None }; _])
    }
}

impl Sites {
    /// `None` if the calling thread runs no Python.
    #[inline(never)]
    pub fn find(&mut self) -> Option<Site> {
        let interpreter = super::interpreter().filter(|interpreter| interpreter.has_been_read())?;
        // SAFETY: it only reads a flag. Once that is set, the frames of other threads are freed under them.
        if unsafe { (interpreter.is_finalizing)() } != 0 {
            return None;
        }
        let frame = interpreter.top_frame(interpreter.thread()?, &mut Trusted).filter(|&frame| frame != 0)?;
        let code = interpreter.code_of(frame, &mut Trusted)?;
        let instruction = interpreter.raw_instruction(frame, &mut Trusted)?;
        let slot = &mut self.0[slot_of(code.wrapping_add(instruction), SLOT_BITS)];
        let holds = |&(address, value): &(u64, u64)| Trusted.field(address, 0) == Some(value);
        match slot {
            Some(known)
                if (known.code, known.instruction) == (code, instruction)
                    && known.witnesses.iter().all(holds) => {}
            _ => learn(slot, interpreter, frame),
        }
        slot.as_ref().map(|known| known.site)
    }
}

#[cold]
#[inline(never)]
fn learn(slot: &mut Option<Known>, interpreter: &Interpreter, frame: u64) {
    let known = || {
        interpreter.has_code(frame, &mut Trusted).filter(|&has_code| has_code)?;
        let object = interpreter.code_of(frame, &mut Trusted)?;
        let code = interpreter.code(object, &mut Trusted)?;
        let offset = interpreter.offset_of(frame, object, &mut Trusted)?;
        let function = functions::intern(code.identity())?;
        let line = lines::line_at(
            interpreter.layout.code.encoding,
            code.line_table,
            code.identity().first_line,
            offset,
        );
        Some(Known {
            code: object,
            instruction: interpreter.raw_instruction(frame, &mut Trusted)?,
            witnesses: witnesses(interpreter, object, &code)?,
            site: Site::of(&[Word::function(function.id, line)]),
        })
    };
    *slot = contain(known).flatten();
}

fn witnesses(interpreter: &Interpreter, object: u64, code: &Code) -> Option<Box<[(u64, u64)]>> {
    let layout = &interpreter.layout;
    let mut addresses = vec![object + layout.code.first_line / WORD * WORD];
    let parts = [
        (layout.code.name, layout.text.length, code.name.stored, usize::MAX),
        (layout.code.file, layout.text.length, code.file.stored, WORDS_OF_A_FILE),
        (layout.code.line_table, layout.bytes_length, code.line_table, WORDS_OF_A_TABLE),
    ];
    for (field, length, bytes, most_words) in parts {
        addresses.extend([object + field, Trusted.field(object, field)? + length]);
        let start = bytes.as_ptr() as u64;
        // A narrower text of the same length ends sooner, so the width is a witness too.
        if field != layout.code.line_table && start != Trusted.field(object, field)? + layout.text.ascii_data
        {
            addresses.push(Trusted.field(object, field)? + layout.text.state);
        }
        let words = (0..(bytes.len() as u64).div_ceil(WORD)).rev().take(most_words);
        addresses.extend(words.map(|word| start + WORD * word));
    }
    addresses.into_iter().map(|address| Some((address, Trusted.field(address, 0)?))).collect()
}
