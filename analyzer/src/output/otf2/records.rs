//! Writes the records of one file, in its chunks. `load/otf2/records.rs` describes the layout.

use crate::load::otf2::codes::{ALL_ONES, LITTLE_ENDIAN, event, marker};

/// Where a chunk's header has the number of its last event.
const LAST_EVENT: usize = 10;
/// No event of ours takes more, with its timestamp and its attributes.
const LONGEST_EVENT: usize = 4096;

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Byte(u8),
    Id(u32),
    Number(u64),
    Text(&'a str),
}

#[inline]
fn push_number(bytes: &mut Vec<u8>, number: u64) {
    let length = (u64::BITS - number.leading_zeros()).div_ceil(8) as usize;
    let end = bytes.len() + 1 + length;
    bytes.push(length as u8);
    bytes.extend_from_slice(&number.to_le_bytes());
    bytes.truncate(end);
}

#[inline(always)]
pub fn push_fields<'a>(bytes: &mut Vec<u8>, fields: impl IntoIterator<Item = Field<'a>>) {
    for field in fields {
        match field {
            Field::Byte(byte) => bytes.push(byte),
            Field::Id(u32::MAX) | Field::Number(u64::MAX) => bytes.push(ALL_ONES),
            Field::Id(id) => push_number(bytes, id.into()),
            Field::Number(number) => push_number(bytes, number),
            Field::Text(text) => bytes.extend(text.bytes().filter(|&byte| byte != 0).chain([0])),
        }
    }
}

pub struct Records {
    bytes: Vec<u8>,
    chunk_size: usize,
    chunk_start: usize,
    pub events: u64,
    pub definitions: u64,
    /// That of the chunk's last timestamp.
    time: Option<u64>,
}

impl Records {
    pub fn new(chunk_size: u64) -> Records {
        Records::reusing(Vec::new(), chunk_size)
    }

    pub fn reusing(mut bytes: Vec<u8>, chunk_size: u64) -> Records {
        bytes.clear();
        let mut records = Records {
            bytes,
            chunk_size: chunk_size as usize,
            chunk_start: 0,
            events: 0,
            definitions: 0,
            time: None,
        };
        records.begin_chunk();
        records
    }

    fn begin_chunk(&mut self) {
        self.chunk_start = self.bytes.len();
        self.time = None;
        self.bytes.extend([marker::CHUNK, LITTLE_ENDIAN]);
        self.bytes.extend((self.events + 1).to_le_bytes());
        self.bytes.extend([0; 8]);
    }

    fn end_chunk(&mut self) {
        self.bytes[self.chunk_start + LAST_EVENT..][..8].copy_from_slice(&self.events.to_le_bytes());
    }

    #[inline]
    fn make_room(&mut self, length: usize) {
        let end = self.chunk_start + self.chunk_size;
        if self.bytes.len() + length >= end {
            self.end_chunk();
            self.bytes.resize(end, marker::END_OF_CHUNK);
            self.begin_chunk();
        }
    }

    /// It must fit a chunk.
    pub fn define<'a>(&mut self, kind: u8, fields: impl IntoIterator<Item = Field<'a>>) {
        const FRAMING: usize = 16;
        let mut body = Vec::new();
        push_fields(&mut body, fields);
        self.make_room(body.len() + FRAMING);
        self.definitions += 1;
        self.push_record(kind, &body);
    }

    fn push_record(&mut self, kind: u8, body: &[u8]) {
        match u8::try_from(body.len()) {
            Ok(length) if length != ALL_ONES => self.bytes.extend([kind, length]),
            _ => self.bytes.extend([kind, ALL_ONES].into_iter().chain((body.len() as u64).to_le_bytes())),
        }
        self.bytes.extend_from_slice(body);
    }

    /// Starts an event. No moment may be earlier than the last.
    #[inline]
    pub fn at(&mut self, time: u64) -> &mut Records {
        self.make_room(LONGEST_EVENT);
        if self.time.replace(time) != Some(time) {
            self.bytes.push(event::TIMESTAMP);
            self.bytes.extend_from_slice(&time.to_le_bytes());
        }
        self.events += 1;
        self
    }

    /// The event itself, or its attributes before that. A few fields always have a length of one byte.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, kind: u8, fields: [Field; N]) -> &mut Records {
        self.bytes.push(kind);
        if event::is_one_number(kind) {
            push_fields(&mut self.bytes, fields);
            return self;
        }
        let length_at = self.bytes.len();
        self.bytes.push(0);
        push_fields(&mut self.bytes, fields);
        self.bytes[length_at] = (self.bytes.len() - length_at - 1) as u8;
        self
    }

    pub fn put_many<'a>(&mut self, kind: u8, fields: impl IntoIterator<Item = Field<'a>>) {
        let mut body = Vec::new();
        push_fields(&mut body, fields);
        self.push_record(kind, &body);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.end_chunk();
        self.bytes.extend([marker::END_OF_FILE, marker::END_OF_BUFFER]);
        self.bytes
    }
}
