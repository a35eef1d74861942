//! Goes through a host's file in memory that does not grow with it, and can pass over a trace without reading it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rankscope_format::chunk::{self, HEADER, Header, Piece};

use crate::base::progress;

/// So much is read at a time: little just after a skip, and then more and more.
const FEWEST_BYTES: usize = 16 << 10;
const MOST_BYTES: usize = 1 << 20;

/// Where a chunk lies in its file.
#[derive(Clone, Copy)]
pub struct Extent {
    pub offset: u64,
    pub length: usize,
}

pub enum Found<'a> {
    Piece(Piece<'a>, Extent),
    /// A chunk of events that was not read.
    Skipped(Header),
}

pub struct Chunks {
    file: File,
    length: u64,
    skips_events: bool,
    /// What has been read, from the offset `start`, and how much of that has been handed out.
    buffer: Vec<u8>,
    start: u64,
    used: usize,
    step: usize,
}

impl Chunks {
    /// What is appended from now on is left out.
    pub fn new(file: File, skips_events: bool) -> io::Result<Chunks> {
        let length = file.metadata()?.len();
        Ok(Chunks { file, length, skips_events, buffer: Vec::new(), start: 0, used: 0, step: FEWEST_BYTES })
    }

    fn offset(&self) -> u64 {
        self.start + self.used as u64
    }

    /// Has that many bytes ready, or all that are left.
    fn fill(&mut self, wanted: usize) -> io::Result<&[u8]> {
        let ready = self.buffer.len() - self.used;
        let left = usize::try_from(self.length - self.offset()).unwrap_or(usize::MAX);
        if ready < wanted.min(left) {
            self.start = self.offset();
            self.buffer.drain(..std::mem::take(&mut self.used));
            self.buffer.resize(wanted.max(self.step).min(left), 0);
            self.file.read_exact_at(&mut self.buffer[ready..], self.start + ready as u64)?;
            self.step = MOST_BYTES.min(2 * self.step);
            progress::advance((self.buffer.len() - ready) as u64);
        }
        Ok(&self.buffer[self.used..])
    }

    /// A write that was cut short leaves a header that claims too much, and then no other follows where it should.
    fn skip(&mut self, header: Header) -> bool {
        let next = self.offset() + header.length as u64;
        let mut bytes = [0; HEADER];
        let is_whole = next == self.length
            || next < self.length
                && self.file.read_exact_at(&mut bytes, next).is_ok()
                && Header::of(&bytes).is_some();
        if is_whole {
            progress::advance(next - self.start - self.buffer.len() as u64);
            self.buffer.clear();
            (self.start, self.used, self.step) = (next, 0, FEWEST_BYTES);
        }
        is_whole
    }

    pub fn next(&mut self) -> io::Result<Option<Found<'_>>> {
        let header = Header::of(self.fill(HEADER)?);
        if let Some(header) = header {
            let is_unread = header.length > self.buffer.len() - self.used;
            if self.skips_events && header.is_of_events() && is_unread && self.skip(header) {
                return Ok(Some(Found::Skipped(header)));
            }
        }
        let length = header.map_or(0, |header| header.length);
        let is_sound =
            header.is_some_and(|header| self.fill(length).is_ok_and(|bytes| header.holds_for(bytes)));
        if !is_sound {
            // The next sound chunk may be anywhere.
            self.fill(usize::MAX)?;
        }
        let offset = self.offset();
        let rest = &self.buffer[self.used..];
        let piece = match header.filter(|_| is_sound) {
            Some(header) => Some(Piece::Sound(header.chunk(rest))),
            None => chunk::pieces(rest).next(),
        };
        let length = if let Some(Piece::Damaged(skipped)) = piece { skipped } else { length };
        self.used += length;
        Ok(piece.map(|piece| Found::Piece(piece, Extent { offset, length })))
    }
}
