//! Goes through the records of a file, a chunk at a time.
//!
//! A file is chunks of one size, of which the last may be shorter. A record is its kind, its length and its fields.
//! Later versions add fields at the end. A number is a byte with how many bytes it has, and then those.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::codes::{ALL_ONES, LITTLE_ENDIAN, event, marker};
use crate::base::{Error, Result};

/// What is left of a record. Each method gives `None` past its end.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// A number that always has eight bytes.
    #[inline]
    pub fn full(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        match self.byte()? {
            ALL_ONES => Some(u64::MAX),
            count @ ..=8 => Some(match *self.bytes(count.into())? {
                [] => 0,
                [only] => only.into(),
                [low, high] => u16::from_le_bytes([low, high]).into(),
                ref bytes => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
            }),
            _ => None,
        }
    }

    /// A number of 32 bits, as ids are.
    #[inline]
    pub fn id(&mut self) -> Option<u32> {
        match self.number()? {
            u64::MAX => Some(u32::MAX),
            number => number.try_into().ok(),
        }
    }

    pub fn text(&mut self) -> Option<String> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).ok()?;
        self.bytes(text.count_bytes() + 1)?;
        Some(text.to_string_lossy().into_owned())
    }

    #[inline]
    fn record(&mut self, kind: u8, is_event: bool) -> Option<Fields<'a>> {
        let length = match kind {
            event::TIMESTAMP if is_event => 8,
            _ if is_event && event::is_one_number(kind) => match *self.0.first()? {
                ALL_ONES => 1,
                count => 1 + usize::from(count),
            },
            _ => match self.byte()? {
                ALL_ONES => self.full()?.try_into().ok()?,
                length => length.into(),
            },
        };
        self.bytes(length).map(Fields)
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub chunk_size: u64,
    pub has_events: bool,
}

/// Returns whether it was the file's last, or `None` if it is damaged.
#[inline]
fn read_chunk(
    rest: &mut Fields,
    has_events: bool,
    take: &mut impl FnMut(u8, Fields) -> Option<()>,
) -> Option<bool> {
    if rest.bytes(2)? != [marker::CHUNK, LITTLE_ENDIAN] {
        return None;
    }
    let mut next_event = rest.full()?;
    let last_event = rest.full()?;
    loop {
        let kind = rest.byte()?;
        if kind == marker::END_OF_CHUNK || kind == marker::END_OF_FILE {
            let has_all_events = !has_events || next_event.wrapping_sub(1) == last_event;
            return has_all_events.then_some(kind == marker::END_OF_FILE);
        }
        next_event = next_event.wrapping_add(u64::from(kind > event::ATTRIBUTES));
        take(kind, rest.record(kind, has_events)?)?;
    }
}

/// `take` gives `None` for a record that makes no sense.
pub fn read(path: &Path, layout: Layout, mut take: impl FnMut(u8, Fields) -> Option<()>) -> Result<()> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let mut chunk = Vec::new();
    let mut offset = 0;
    loop {
        chunk.clear();
        (&file).take(layout.chunk_size).read_to_end(&mut chunk).map_err(Error::reading(path))?;
        offset += chunk.len();
        let mut rest = Fields(&chunk);
        match read_chunk(&mut rest, layout.has_events, &mut take) {
            Some(true) => return Ok(()),
            Some(false) => {}
            None if (chunk.len() as u64) < layout.chunk_size
                && !chunk.ends_with(&[marker::END_OF_FILE, marker::END_OF_BUFFER]) =>
            {
                return Err(Error::input(
                    path,
                    "is cut short; the run may have been killed, or the copy not finished",
                ));
            }
            None => {
                return Err(Error::input(path, format!("is damaged near byte {}", offset - rest.0.len())));
            }
        }
    }
}
