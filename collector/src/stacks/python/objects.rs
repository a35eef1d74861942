//! Reads the interpreter's objects. A sample may find a frame half made or half freed, so each is checked to be of
//! its type, and alive.

use std::borrow::Cow;

use rankscope_format::python::{Instruction, LineEncoding};
use rankscope_format::records::Language;

use super::Interpreter;
use crate::stacks::functions::Identity;
use crate::sys::checked::Memory;

const LONGEST_TEXT: u64 = 4096;
const LONGEST_TABLE: u64 = 16 << 20;

pub trait Read {
    fn bytes(&mut self, address: u64, length: usize) -> Option<&'static [u8]>;

    #[inline(always)]
    fn array<const N: usize>(&mut self, object: u64, offset: u64) -> Option<[u8; N]> {
        self.bytes(object.wrapping_add(offset), N)?.try_into().ok()
    }

    #[inline(always)]
    fn field(&mut self, object: u64, offset: u64) -> Option<u64> {
        self.array(object, offset).map(u64::from_ne_bytes)
    }

    #[inline(always)]
    fn int(&mut self, object: u64, offset: u64) -> Option<i32> {
        self.array(object, offset).map(i32::from_ne_bytes)
    }
}

impl Read for Memory {
    fn bytes(&mut self, address: u64, length: usize) -> Option<&'static [u8]> {
        Memory::bytes(self, address, length)
    }
}

pub struct Text {
    utf8: Cow<'static, [u8]>,
    /// As the interpreter holds it.
    pub stored: &'static [u8],
}

pub struct Code {
    pub name: Text,
    pub file: Text,
    first_line: u32,
    language: Language,
    pub line_table: &'static [u8],
}

impl Code {
    #[inline(always)]
    pub fn identity(&self) -> Identity<'_> {
        Identity {
            name: &self.name.utf8,
            file: &self.file.utf8,
            first_line: self.first_line,
            language: self.language,
        }
    }

    /// The interpreter puts such a frame above an `__init__` that it has inlined.
    pub fn is_shim(&self) -> bool {
        *self.file.utf8 == *b"__init__"
    }
}

#[cold]
fn as_utf8(units: &[u8], width: usize) -> Vec<u8> {
    let letter = |unit: &[u8]| {
        let number = unit.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    units.chunks_exact(width).map(letter).collect::<String>().into()
}

impl Interpreter {
    /// Freeing an object sets its count to 0, and then puts an address in its place.
    #[inline(always)]
    fn is_a(&self, object: u64, kind: u64, memory: &mut impl Read) -> Option<()> {
        const NEVER_IN_A_COUNT: u64 = 0xFFFF << 32;
        if object == 0 || memory.field(object, self.layout.object_type)? != kind {
            return None;
        }
        let count = memory.field(object, 0)?;
        (self.layout.is_free_threaded || count as u32 != 0 && count & NEVER_IN_A_COUNT == 0).then_some(())
    }

    #[inline(always)]
    fn text(&self, object: u64, memory: &mut impl Read) -> Option<Text> {
        const COMPACT: i32 = 1 << 3;
        const ASCII: i32 = 1 << 4;
        let layout = self.layout.text;
        self.is_a(object, self.text_type, memory)?;
        let length = memory.field(object, layout.length)?.min(LONGEST_TEXT) as usize;
        let state = memory.int(object, layout.state)? >> layout.kind_bit;
        let width = state as usize & 7;
        if state & COMPACT == 0 || width == 0 {
            return None;
        }
        if state & ASCII != 0 {
            let stored = memory.bytes(object + layout.ascii_data, length)?;
            return Some(Text { utf8: stored.into(), stored });
        }
        let stored = memory.bytes(object + layout.wide_data, length * width)?;
        Some(Text { utf8: as_utf8(stored, width).into(), stored })
    }

    #[inline(always)]
    pub(super) fn code(&self, object: u64, memory: &mut impl Read) -> Option<Code> {
        let layout = self.layout.code;
        self.is_a(object, self.code_type, memory)?;
        let table = memory.field(object, layout.line_table)?;
        self.is_a(table, self.bytes_type, memory)?;
        let length = memory.field(table, self.layout.bytes_length)?.min(LONGEST_TABLE);
        Some(Code {
            name: self.text(memory.field(object, layout.name)?, memory)?,
            file: self.text(memory.field(object, layout.file)?, memory)?,
            first_line: memory.int(object, layout.first_line)?.max(0) as u32,
            language: match layout.encoding {
                LineEncoding::Locations => Language::Python,
                _ => Language::PythonWithPlainNames,
            },
            line_table: memory.bytes(table + self.layout.bytes_data, length as usize)?,
        })
    }

    /// The lowest bits of a reference may say how it is counted.
    #[inline(always)]
    pub(super) fn code_of(&self, frame: u64, memory: &mut impl Read) -> Option<u64> {
        Some(memory.field(frame, self.layout.frame.code)? & !3)
    }

    /// A number that differs for each instruction of one code object.
    #[inline(always)]
    pub(super) fn raw_instruction(&self, frame: u64, memory: &mut impl Read) -> Option<u64> {
        match self.layout.frame.instruction {
            Instruction::Index { at, .. } => memory.int(frame, at).map(|index| index as u64),
            Instruction::Pointer { at, .. } | Instruction::PointerInCopy { at, .. } => {
                memory.field(frame, at)
            }
        }
    }

    /// How many bytes into its code a frame is. One that has not started is just before that.
    #[inline(always)]
    pub(super) fn offset_of(&self, frame: u64, code: u64, memory: &mut impl Read) -> Option<u64> {
        const LONGEST_CODE: i64 = 1 << 26;
        const WORD: u64 = 8;
        let offset = match self.layout.frame.instruction {
            Instruction::Index { at, unit } => i64::from(memory.int(frame, at)?) * unit as i64,
            Instruction::Pointer { at, bytecode } => {
                memory.field(frame, at)?.wrapping_sub(code + bytecode) as i64
            }
            Instruction::PointerInCopy { at, copy_index, copies } => {
                let index = u64::try_from(memory.int(frame, copy_index)?).ok()?;
                let list = memory.field(code, copies)?;
                memory.field(list, 0).filter(|&length| index < length)?;
                memory.field(frame, at)?.wrapping_sub(memory.field(list, WORD * (1 + index))?) as i64
            }
        };
        (-2..LONGEST_CODE).contains(&offset).then_some(offset.max(0) as u64)
    }
}
