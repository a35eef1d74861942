//! Tallies I/O by file, for the whole process. All of it may run in a signal handler.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use once_cell::race::OnceBox;
use rankscope_format::records::{FileTally, IO_BINS, Mapping, Record, Transfers};

use super::probe::{Checkpoint, Probe};
use crate::state::faults::contain;
use crate::state::process::{self, End};
use crate::state::{mode, requests};
use crate::store::definitions::unless_empty;
use crate::store::interned::Interned;
use crate::store::lock::Turn;
use crate::sys::clock::Ticks;
use crate::sys::file::{self, DELETED, Status};

/// Any more files are one, with no name.
const MOST_FILES: u32 = 8191;
/// Descriptors are remembered in so many blocks of so many. Higher ones are looked up on every use.
const BLOCKS: usize = 128;
const BLOCK: usize = 512;

#[derive(Clone, Copy)]
pub enum Operation {
    Read(u64),
    Write(u64),
    Open,
    Seek,
    Sync,
    Close,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct Name {
    path: Vec<u8>,
    through_mpi: bool,
}

/// Any thread may add to these.
#[derive(Default)]
struct Sums {
    id: u32,
    reads: TransferSums,
    writes: TransferSums,
    opens: AtomicU64,
    seeks: AtomicU64,
    syncs: AtomicU64,
    /// In opens, seeks, syncs and closes.
    other_ticks: AtomicU64,
    is_mapped: AtomicBool,
    is_mapped_to_write: AtomicBool,
    has_changed: AtomicBool,
    is_named: AtomicBool,
}

#[derive(Default)]
struct TransferSums {
    calls: [AtomicU64; IO_BINS.len() + 1],
    bytes: AtomicU64,
    ticks: AtomicU64,
}

impl TransferSums {
    #[inline]
    fn add(&self, bytes: u64, time: Ticks) {
        self.calls[IO_BINS.iter().filter(|&&limit| bytes > limit).count()].fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        self.ticks.fetch_add(time.0, Relaxed);
    }

    fn drain(&self, checkpoint: &Checkpoint) -> Transfers {
        Transfers {
            calls: self.calls.each_ref().map(|calls| calls.swap(0, Relaxed)),
            bytes: self.bytes.swap(0, Relaxed),
            time: checkpoint.time(Ticks(self.ticks.swap(0, Relaxed))),
        }
    }
}

static FILES: Interned<Name, Sums> = Interned::new();
static FILE_COUNT: AtomicU32 = AtomicU32::new(0);

/// What a descriptor is: null while that is not known, else [`NO_FILE`] or its file's sums.
type Known = AtomicPtr<Sums>;
type Table = [OnceBox<[Known; BLOCK]>; BLOCKS];
const NO_FILE: *mut Sums = std::ptr::dangling_mut();
static DESCRIPTORS: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
fn table() -> Option<&'static Table> {
    // SAFETY: tables are never freed.
    unsafe { DESCRIPTORS.load(Acquire).as_ref() }
}

#[inline]
fn known(descriptor: i32) -> Option<&'static Known> {
    let number = usize::try_from(descriptor).ok()?;
    Some(&table()?.get(number / BLOCK)?.get()?[number % BLOCK])
}

fn remember(descriptor: i32, file: Option<File>) {
    if table().is_none() {
        let empty = Box::into_raw(Box::new([const { OnceBox::new() }; BLOCKS]));
        let _ = DESCRIPTORS.compare_exchange(std::ptr::null_mut(), empty, AcqRel, Acquire);
    }
    if let Some(block) = table().and_then(|table| table.get(descriptor as usize / BLOCK)) {
        // SAFETY: null pointers are valid. Made in place, the block takes nothing of a small stack.
        let block = block.get_or_init(|| unsafe { Box::new_zeroed().assume_init() });
        let sums = file.map_or(NO_FILE, |file| std::ptr::from_ref(file.0).cast_mut());
        block[descriptor as usize % BLOCK].store(sums, Release);
    }
}

/// These descriptors are about to mean something else, or just have come to.
#[inline]
pub fn forget(descriptors: RangeInclusive<u32>) {
    let Some(table) = table() else { return };
    let wanted = *descriptors.start() as usize..*descriptors.end() as usize + 1;
    for (index, block) in table.iter().enumerate().take(wanted.end.div_ceil(BLOCK)).skip(wanted.start / BLOCK)
    {
        let Some(block) = block.get() else { continue };
        for number in wanted.start.max(index * BLOCK)..wanted.end.min((index + 1) * BLOCK) {
            block[number % BLOCK].store(std::ptr::null_mut(), Relaxed);
        }
    }
}

#[derive(Clone, Copy)]
pub struct File(&'static Sums);

impl File {
    /// `None` for what is no file, and while nothing is measured.
    #[inline]
    pub fn at(descriptor: i32) -> Option<File> {
        if !mode::is_measuring() {
            return None;
        }
        match known(descriptor).filter(|known| !known.load(Relaxed).is_null()) {
            Some(_) => File::known_at(descriptor),
            None => File::learn(descriptor),
        }
    }

    /// The file at a descriptor, if that has been used as one.
    #[inline]
    pub fn known_at(descriptor: i32) -> Option<File> {
        let sums = known(descriptor).filter(|_| mode::is_measuring())?.load(Acquire);
        // SAFETY: it is null or points to an entry of `FILES`, and those are never freed.
        if sums == NO_FILE { None } else { unsafe { sums.as_ref() }.map(File) }
    }

    #[cold]
    #[inline(never)]
    fn learn(descriptor: i32) -> Option<File> {
        // A child of `vfork` shares the table, but not the descriptors.
        process::own().filter(|_| descriptor >= 0)?;
        contain(|| {
            let file = File::identify(descriptor);
            remember(descriptor, file);
            file
        })?
    }

    /// Only regular files count, and not those in which the kernel describes itself.
    fn identify(descriptor: i32) -> Option<File> {
        const NO_FILES: [&[u8]; 3] = [b"/proc/", b"/sys/", b"/memfd:"];
        Status::of_descriptor(descriptor).ok().filter(Status::is_regular)?;
        let target = file::read_link(format!("/proc/thread-self/fd/{descriptor}").as_bytes()).ok()?;
        if NO_FILES.iter().any(|start| target.starts_with(start)) {
            return None;
        }
        let path = target.strip_suffix(DELETED).unwrap_or(&target);
        Some(File::named(Name { path: path.to_vec(), through_mpi: false }))
    }

    pub fn through_mpi(path: &[u8]) -> File {
        File::named(Name { path: path.to_vec(), through_mpi: true })
    }

    fn named(name: Name) -> File {
        let entry = FILES.get(&name).unwrap_or_else(|| {
            match FILE_COUNT.fetch_update(Relaxed, Relaxed, |count| (count < MOST_FILES).then_some(count + 1))
            {
                Ok(earlier) => FILES.insert(name, Sums { id: earlier + 1, ..Sums::default() }),
                Err(_) => FILES.insert(Name::default(), Sums::default()),
            }
        });
        File(&entry.value)
    }

    pub fn note_mapped(self, to_write: bool) {
        if !mode::is_paused() {
            self.0.is_mapped_to_write.fetch_or(to_write, Relaxed);
            self.0.is_mapped.store(true, Release);
            self.0.has_changed.store(true, Release);
        }
    }

    #[inline]
    pub fn tally(self, operation: Operation, time: Ticks) {
        if mode::is_paused() {
            return;
        }
        let sums = self.0;
        let add_other = |count: Option<&AtomicU64>| {
            if let Some(count) = count {
                count.fetch_add(1, Relaxed);
            }
            sums.other_ticks.fetch_add(time.0, Relaxed);
        };
        match operation {
            Operation::Read(bytes) => sums.reads.add(bytes, time),
            Operation::Write(bytes) => sums.writes.add(bytes, time),
            Operation::Open => add_other(Some(&sums.opens)),
            Operation::Seek => add_other(Some(&sums.seeks)),
            Operation::Sync => add_other(Some(&sums.syncs)),
            Operation::Close => add_other(None),
        }
        sums.has_changed.store(true, Release);
        // The C library flushes its streams after the last exit handler.
        let has_exited =
            || process::current().is_some_and(|process| matches!(process.end(), Some(End::Exit(_))));
        if matches!(operation, Operation::Write(_)) && has_exited() {
            requests::checkpoint_now();
        }
    }
}

pub(crate) struct FilesProbe;

impl Probe for FilesProbe {
    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let mut tallies = Vec::new();
        let mut mappings = Vec::new();
        for entry in FILES.iter().filter(|entry| entry.value.has_changed.swap(false, AcqRel)) {
            let sums = &entry.value;
            if sums.is_mapped.swap(false, Acquire) {
                mappings.push(Mapping {
                    path: entry.key.path.clone(),
                    to_write: sums.is_mapped_to_write.load(Relaxed),
                });
            }
            let is_new = !sums.is_named.swap(true, Relaxed);
            tallies.push(FileTally {
                id: sums.id,
                name: is_new.then(|| (entry.key.path.clone(), entry.key.through_mpi)),
                reads: sums.reads.drain(checkpoint),
                writes: sums.writes.drain(checkpoint),
                opens: sums.opens.swap(0, Relaxed),
                seeks: sums.seeks.swap(0, Relaxed),
                syncs: sums.syncs.swap(0, Relaxed),
                other_time: checkpoint.time(Ticks(sums.other_ticks.swap(0, Relaxed))),
            });
        }
        tallies.sort_unstable_by_key(|tally| tally.id);
        let files = unless_empty(tallies).map(Record::Files);
        files.into_iter().chain(unless_empty(mappings).map(Record::Mappings)).collect()
    }

    fn reset(&self, _: &mut Turn) {
        DESCRIPTORS.store(std::ptr::null_mut(), Release);
        FILES.forget();
        FILE_COUNT.store(0, Relaxed);
    }
}
