//! Tallies I/O by file, for the whole process. It takes no lock and calls no `malloc`, so all of it
//! but `drain` may run in a signal handler.

use std::hash::BuildHasher;
use std::io::Write;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

use rankscope_format::records::{FileTally, IO_BINS, Transfers};

use crate::clock::{self, Scale};
use crate::memory::Mapping;
use crate::process::{self, Process};
use crate::{KeepErrno, thread};

/// Any more files are one, with no name.
const MAX_FILES: usize = 8192;
const NAME_BYTES: usize = 1 << 20;
/// Higher descriptors are looked up on every use.
const DESCRIPTORS: usize = 1 << 16;
const PATH_MAX: usize = libc::PATH_MAX as usize;

/// What a descriptor is, besides a file's number plus `FIRST_FILE`.
const UNKNOWN: u16 = 0;
const NO_FILE: u16 = 1;
const FIRST_FILE: u16 = 2;

#[derive(Clone, Copy)]
pub enum Operation {
    Read(u64),
    Write(u64),
    Open,
    Seek,
    Sync,
    Close,
}

/// Calls by bin, then bytes and ticks.
type Sums = [AtomicU64; IO_BINS.len() + 3];

struct Entry {
    transfers: [Sums; 2],
    /// Opens, seeks, syncs, and the ticks in them and in closes.
    others: [AtomicU64; 4],
    changed: AtomicBool,
    named: AtomicBool,
    /// Where its name starts, and its length. The first byte says whether it is used through MPI-IO.
    name: [AtomicU32; 2],
}

/// Valid when zeroed. File 0 stands for all those past the limit.
struct Table {
    files: AtomicUsize,
    name_bytes: AtomicUsize,
    descriptors: [AtomicU16; DESCRIPTORS],
    /// Files by the hash of their names.
    slots: [AtomicU16; 2 * MAX_FILES],
    entries: [Entry; MAX_FILES],
    names: [AtomicU8; NAME_BYTES],
}

pub(crate) struct Files(Option<Mapping>);

#[derive(Clone, Copy)]
pub struct File(u16);

impl Table {
    fn name(&self, file: u16) -> impl Iterator<Item = u8> {
        let [start, length] =
            self.entries[usize::from(file)].name.each_ref().map(|part| part.load(Relaxed) as usize);
        self.names[start..start + length].iter().map(|byte| byte.load(Relaxed))
    }

    fn add(&self, name: impl Iterator<Item = u8>, length: usize) -> Option<u16> {
        let file = self
            .files
            .fetch_update(Relaxed, Relaxed, |files| Some(files + 1).filter(|&files| files < MAX_FILES))
            .ok()?
            + 1;
        let start = self.name_bytes.fetch_add(length, Relaxed);
        self.names
            .get(start..start + length)?
            .iter()
            .zip(name)
            .for_each(|(place, byte)| place.store(byte, Relaxed));
        self.entries[file]
            .name
            .iter()
            .zip([start, length])
            .for_each(|(place, part)| place.store(part as u32, Relaxed));
        Some(file as u16)
    }

    fn find(&self, path: &[u8], through_mpi: bool) -> File {
        let name = || std::iter::once(through_mpi.into()).chain(path.iter().copied());
        let first = rustc_hash::FxBuildHasher.hash_one(path) as u32 as usize;
        for slot in (first..).map(|at| &self.slots[at % self.slots.len()]) {
            if slot.load(Acquire) == 0 {
                let Some(file) = self.add(name(), 1 + path.len()) else { break };
                _ = slot.compare_exchange(0, file, Release, Relaxed);
            }
            if self.name(slot.load(Acquire)).eq(name()) {
                return File(slot.load(Acquire));
            }
        }
        File(0)
    }

    /// Only regular files count, and not those in which the kernel describes itself.
    #[cold]
    #[inline(never)]
    fn identify(&self, descriptor: i32) -> Option<File> {
        let _errno = KeepErrno::save();
        // SAFETY: zeros are a valid `stat`, which the kernel fills.
        let is_file = unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            libc::fstat(descriptor, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFREG
        };
        let mut link = [0u8; 40];
        write!(&mut link[..], "/proc/thread-self/fd/{descriptor}").ok().filter(|()| is_file)?;
        let read = |path: &mut [u8]| {
            // SAFETY: the link's name ends in a zero, and the kernel writes at most the buffer's length.
            let length =
                unsafe { libc::readlink(link.as_ptr().cast(), path.as_mut_ptr().cast(), path.len()) };
            let path = path.get(..usize::try_from(length).ok().filter(|&length| length < path.len())?)?;
            let is_own = ![&b"/proc/"[..], b"/sys/", b"/memfd:"].iter().any(|start| path.starts_with(start));
            Some(is_own.then(|| self.find(path.strip_suffix(b" (deleted)").unwrap_or(path), false)))
        };
        // The thread's stack may be small, so a long path gets pages of its own.
        read(&mut [0; 256]).or_else(|| {
            let pages = Mapping::anonymous(PATH_MAX)?;
            // SAFETY: the mapping is that long, and ours alone.
            read(unsafe { std::slice::from_raw_parts_mut(pages.start as *mut u8, PATH_MAX) })
        })?
    }
}

impl Files {
    pub fn new() -> Files {
        Files(Mapping::anonymous(size_of::<Table>()))
    }

    #[inline]
    fn table(&self) -> Option<&Table> {
        // SAFETY: the mapping is zeroed room for one.
        self.0.as_ref().map(|mapping| unsafe { &*(mapping.start as *const Table) })
    }

    /// What was done since the last drain.
    pub fn drain(&self, scale: Scale) -> Vec<FileTally> {
        let Some(table) = self.table() else { return Vec::new() };
        let changed = (0..)
            .zip(&table.entries[..=table.files.load(Relaxed)])
            .filter(|(_, entry)| entry.changed.load(Relaxed) && entry.changed.swap(false, AcqRel));
        let tally = |(id, entry): (u16, &Entry)| {
            let [reads, writes] = entry.transfers.each_ref().map(|sums| {
                let [calls @ .., bytes, ticks] = sums.each_ref().map(|sum| sum.swap(0, Relaxed));
                Transfers { calls, bytes, time: scale.nanoseconds(ticks) }
            });
            let [opens, seeks, syncs, ticks] = entry.others.each_ref().map(|sum| sum.swap(0, Relaxed));
            let name = (!entry.named.swap(true, Relaxed))
                .then(|| (table.name(id).skip(1).collect(), table.name(id).next() == Some(1)));
            FileTally {
                id: id.into(),
                name,
                reads,
                writes,
                opens,
                seeks,
                syncs,
                other_time: scale.nanoseconds(ticks),
            }
        };
        changed.map(tally).collect()
    }
}

/// `None` on the collector's own thread, whose descriptors are not the program's.
#[inline]
fn measured() -> Option<(&'static Process, &'static Table)> {
    let process = thread::known()?.process;
    Some((process, process.files.table()?))
}

impl File {
    #[inline]
    pub fn at(descriptor: i32) -> Option<File> {
        let (_, table) = measured()?;
        let known = table.descriptors.get(usize::try_from(descriptor).ok()?);
        match known.map_or(UNKNOWN, |known| known.load(Relaxed)) {
            NO_FILE => None,
            UNKNOWN => {
                // A child of `vfork` shares this table, but not the descriptors.
                let file = process::own().map(|_| table.identify(descriptor))?;
                known.inspect(|known| known.store(file.map_or(NO_FILE, |file| file.0 + FIRST_FILE), Relaxed));
                file
            }
            file => Some(File(file - FIRST_FILE)),
        }
    }

    /// The file at a descriptor, if that has been used as one.
    #[inline]
    pub fn known_at(descriptor: i32) -> Option<File> {
        measured()?
            .1
            .descriptors
            .get(usize::try_from(descriptor).ok()?)?
            .load(Relaxed)
            .checked_sub(FIRST_FILE)
            .map(File)
    }

    pub fn through_mpi(path: &[u8]) -> Option<File> {
        Some(measured()?.1.find(path, true))
    }

    #[inline]
    pub fn tally(self, operation: Operation, ticks: u64) {
        let Some((process, table)) = measured().filter(|_| !process::is_paused()) else { return };
        let entry = &table.entries[usize::from(self.0)];
        let add = |sum: &AtomicU64, amount| _ = sum.fetch_add(amount, Relaxed);
        match operation {
            Operation::Read(bytes) | Operation::Write(bytes) => {
                let [calls @ .., all_bytes, all_ticks] =
                    &entry.transfers[usize::from(matches!(operation, Operation::Write(_)))];
                add(&calls[IO_BINS.iter().filter(|&&limit| bytes > limit).count()], 1);
                add(all_bytes, bytes);
                add(all_ticks, ticks);
            }
            Operation::Open => add(&entry.others[0], 1),
            Operation::Seek => add(&entry.others[1], 1),
            Operation::Sync => add(&entry.others[2], 1),
            Operation::Close => {}
        }
        if !matches!(operation, Operation::Read(_) | Operation::Write(_)) {
            add(&entry.others[3], ticks);
        }
        entry.changed.store(true, Release);
        // The C library flushes its streams after the last exit handler.
        if matches!(operation, Operation::Write(_)) && process.is_exiting() {
            let _errno = KeepErrno::save();
            process.writer.flush(process);
        }
    }
}

/// These descriptors are about to mean something else, or just have come to.
#[inline]
pub fn forget(descriptors: std::ops::RangeInclusive<u32>) {
    if let Some(table) = process::current().and_then(|process| process.files.table()) {
        let known = table
            .descriptors
            .iter()
            .take(*descriptors.end() as usize + 1)
            .skip(*descriptors.start() as usize);
        known.filter(|known| known.load(Relaxed) != UNKNOWN).for_each(|known| known.store(UNKNOWN, Relaxed));
    }
}

/// Times a call.
#[inline]
pub fn timed<T>(call: impl FnOnce() -> T) -> (T, u64) {
    let began = clock::ticks();
    (call(), clock::ticks().saturating_sub(began))
}
