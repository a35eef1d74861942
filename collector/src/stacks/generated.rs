//! Names code from JIT compilers by `/tmp/perf-PID.map`, to which a runtime adds a line for each function that it
//! compiles: its start and its length in hexadecimal, and its name. A later line replaces an earlier one.
//!
//! The file is on the process's own host, and addresses are used again, so it is read at each checkpoint that needs it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rankscope_format::records::Language;

use super::functions::{self, Identity};
use super::word::Word;
use crate::state::process;
use crate::sys::clock::{self, Nanoseconds};
use crate::sys::file::{self, File, Status};

const LOOK_EVERY: Nanoseconds = Nanoseconds(100_000_000);
const READ_AT_ONCE: usize = 64 << 10;
const LONGEST_NAME: u64 = 1024;
/// CPython's stubs for `perf`, whose functions have their own frames already.
const PYTHONS: &[u8] = b"py::";

static HAS_MAP: AtomicBool = AtomicBool::new(false);
/// On the monotonic clock.
static NEXT_LOOK: AtomicU64 = AtomicU64::new(0);

fn path() -> Option<Vec<u8>> {
    Some(format!("/tmp/perf-{}.map", process::current()?.pid).into())
}

/// An earlier process with the same pid may have left one, and so may another user.
fn is_own(map: &Status) -> bool {
    let is_new = process::current().is_some_and(|process| map.age() <= process.age() + Nanoseconds::SECOND);
    let is_users = Status::of_path(b"/proc/self").is_ok_and(|own| own.owner() == map.owner());
    map.is_regular() && is_new && is_users
}

/// A stack has led into code that is in no binary. Returns whether this process names such code.
pub fn has_map() -> bool {
    let now = clock::monotonic();
    if !HAS_MAP.load(Relaxed) && now.0 >= NEXT_LOOK.load(Relaxed) {
        NEXT_LOOK.store((now + LOOK_EVERY).0, Relaxed);
        HAS_MAP.store(
            path().and_then(|path| Status::of_path(&path).ok()).is_some_and(|map| is_own(&map)),
            Relaxed,
        );
    }
    HAS_MAP.load(Relaxed)
}

struct Entry {
    end: u64,
    /// Where it is in the file.
    name: Range<u64>,
}

#[derive(Default)]
pub struct Map {
    /// By their starts. None overlaps another.
    entries: BTreeMap<u64, Entry>,
    read: u64,
    /// It stays open until the checkpoint ends.
    file: Option<File>,
}

/// Some runtimes write `0x` before each number.
fn number(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word.strip_prefix(b"0x").unwrap_or(word)).ok()?, 16).ok()
}

impl Map {
    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let mut fields = line.splitn(3, |&byte| byte == b' ');
        let start = number(fields.next()?)?;
        let end = start.checked_add(number(fields.next()?)?)?;
        let name = fields.next()?;
        let name_starts = self.read + (line.len() - name.len()) as u64;
        while let Some((&older, _)) =
            self.entries.range(..end).next_back().filter(|(_, older)| older.end > start)
        {
            self.entries.remove(&older);
        }
        let length = (name.trim_ascii_end().len() as u64).min(LONGEST_NAME);
        self.entries.insert(start, Entry { end, name: name_starts..name_starts + length });
        Some(())
    }

    /// Takes the whole lines, and returns whether there were any.
    fn add_lines(&mut self, text: &[u8]) -> bool {
        let before = self.read;
        for line in text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            self.add_line(line);
            self.read += line.len() as u64;
        }
        self.read > before
    }

    fn open(&mut self) -> Option<i32> {
        if self.file.is_none() {
            let opened = File::open(&path()?, libc::O_RDONLY | libc::O_NOFOLLOW).ok()?;
            Status::of_descriptor(opened.number()).ok().filter(is_own)?;
            while self.add_lines(&file::read_at(opened.number(), self.read, READ_AT_ONCE).ok()?) {}
            self.file = Some(opened);
        }
        self.file.as_ref().map(File::number)
    }

    pub fn close(&mut self) {
        self.file = None;
    }

    fn name_at(&self, address: u64) -> Option<Range<u64>> {
        let (_, entry) =
            self.entries.range(..=address).next_back().filter(|(_, entry)| address < entry.end)?;
        Some(entry.name.clone())
    }

    pub fn function_at(&mut self, address: u64) -> Option<Word> {
        let descriptor = self.open()?;
        let place = self.name_at(address)?;
        let name = file::read_at(descriptor, place.start, (place.end - place.start) as usize).ok()?;
        if name.is_empty() || name.starts_with(PYTHONS) {
            return None;
        }
        let function = functions::intern(Identity {
            name: &name,
            file: b"",
            first_line: 0,
            language: Language::Compiled,
        })?;
        Some(Word::function(function.id, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_line_replaces_those_that_it_overlaps_and_a_cut_one_waits() {
        let text = b"100 20 old\n0x120 0x10 next one\r\nnonsense\n110 8 new\n200 10 cut";
        let mut map = Map::default();
        assert!(map.add_lines(text) && !map.add_lines(&text[map.read as usize..]));
        let name = |address| map.name_at(address).map(|at| &text[at.start as usize..at.end as usize]);
        assert_eq!(
            [0x100, 0x117, 0x118, 0x12F, 0x200].map(name),
            [None, Some(&b"new"[..]), None, Some(b"next one"), None]
        );
    }
}
