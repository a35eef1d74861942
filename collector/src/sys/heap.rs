//! The collector's own memory.
//!
//! The program's `malloc` takes locks that a signal handler or a forked child may find held, gives each thread an
//! arena of 64 MiB, and shows up in leak reports. This heap takes no lock, so it works wherever it is interrupted.
//!
//! A block's size is a power of two, and a freed block waits in a list for the next request of that size. New
//! blocks are cut from chunks, of which the first is static, so that a short process maps none. A block of 64 bytes
//! or more has its cache lines to itself, so threads do not slow each other down.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::escape;
use super::mapping::Mapping;

const SMALLEST: usize = 16;
/// Larger blocks go back to the kernel when they are freed.
const LARGEST_KEPT: usize = 1 << 20;
const SIZES: usize = (LARGEST_KEPT / SMALLEST).ilog2() as usize + 1;
const CHUNK: usize = 128 << 10;
/// Larger blocks get pages of their own.
const LARGEST_CUT: usize = CHUNK / 4;
/// Two cache lines, as the processor fetches them in pairs.
const MOST_ALIGNMENT: usize = 128;

/// An address of a block and a count in one word, so that both change in one atomic step.
#[derive(Clone, Copy)]
struct Counted {
    address: usize,
    count: usize,
}

impl Counted {
    /// Addresses have 48 bits, of which a block's lowest 4 are 0.
    const COUNT_BITS: u32 = 20;

    fn unpack(word: u64) -> Counted {
        let count = word % (1 << Self::COUNT_BITS);
        Counted { address: (word >> Self::COUNT_BITS) as usize * SMALLEST, count: count as usize }
    }

    fn pack(self) -> u64 {
        (((self.address / SMALLEST) << Self::COUNT_BITS) | (self.count % (1 << Self::COUNT_BITS))) as u64
    }
}

/// A stack of free blocks, each of which holds the address of the next. Every change raises the count, so a thread
/// that was overtaken in `pop` notices even if the same block is on top again.
struct FreeList(AtomicU64);

impl FreeList {
    /// # Safety
    /// The address must be that of a block of a kept size. Those are never unmapped.
    unsafe fn link<'a>(block: usize) -> &'a AtomicUsize {
        // SAFETY: passed on to the caller.
        unsafe { AtomicUsize::from_ptr(block as *mut usize) }
    }

    fn pop(&self) -> Option<usize> {
        let without_top = |word| {
            let top = Counted::unpack(word);
            if top.address == 0 {
                return None;
            }
            // SAFETY: only `push` puts addresses here. If the block has just been taken, the value is not used.
            let next = unsafe { Self::link(top.address) }.load(Relaxed);
            Some(Counted { address: next, count: top.count + 1 }.pack())
        };
        self.0.fetch_update(AcqRel, Acquire, without_top).ok().map(|word| Counted::unpack(word).address)
    }

    /// # Safety
    /// The block must be of this list's size, and no longer in use.
    unsafe fn push(&self, block: usize) {
        let _ = self.0.fetch_update(Release, Relaxed, |word| {
            let top = Counted::unpack(word);
            // SAFETY: passed on to the caller.
            unsafe { Self::link(block) }.store(top.address, Relaxed);
            Some(Counted { address: block, count: top.count + 1 }.pack())
        });
    }
}

/// A static chunk, which is cut up once.
#[repr(align(128))]
struct Static(UnsafeCell<[u8; CHUNK]>);

// SAFETY: each part of it is given to one owner.
unsafe impl Sync for Static {}

/// The rest of a chunk: where it starts, and how many bytes it has. 0 stands for the whole of the static chunk.
struct Rest(AtomicU64, &'static Static);

impl Rest {
    fn cut(&self, size: usize) -> Option<usize> {
        let mut block = 0;
        let after = |word| {
            let whole = Counted { address: self.1.0.get() as usize, count: CHUNK };
            let rest = if word == 0 { whole } else { Counted::unpack(word) };
            block = rest.address.next_multiple_of(size.min(MOST_ALIGNMENT));
            let left = (rest.address + rest.count).checked_sub(block + size)?;
            Some(Counted { address: block + size, count: left }.pack())
        };
        self.0.fetch_update(Relaxed, Relaxed, after).ok().map(|_| block)
    }
}

static FREE: [FreeList; SIZES] = [const { FreeList(AtomicU64::new(0)) }; _];
static FIRST_CHUNK: Static = Static(UnsafeCell::new([0; _]));
static CURRENT: Rest = Rest(AtomicU64::new(0), &FIRST_CHUNK);
/// When the kernel has no more, this lets the work that is under way finish. A failed allocation would abort.
static LAST_CHUNK: Static = Static(UnsafeCell::new([0; _]));
static RESERVE: Rest = Rest(AtomicU64::new(0), &LAST_CHUNK);
static ON_EXHAUSTION: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// `stop` is called when the kernel refuses memory. It must end the measuring, and allocate nothing.
pub fn on_exhaustion(stop: fn()) {
    ON_EXHAUSTION.store(stop as *mut (), Release);
}

#[cold]
fn exhausted(size: usize) -> Option<usize> {
    // SAFETY: it is null, or what `on_exhaustion` stored.
    if let Some(stop) = unsafe { std::mem::transmute::<*mut (), Option<fn()>>(ON_EXHAUSTION.load(Acquire)) } {
        stop();
    }
    let block = RESERVE.cut(size);
    if block.is_none() {
        escape::abandon();
    }
    block
}

fn new_block(size: usize) -> Option<usize> {
    if size > LARGEST_CUT {
        return Mapping::anonymous(size).map(Mapping::leak);
    }
    if let Some(block) = CURRENT.cut(size) {
        return Some(block);
    }
    // Should two threads come here at once, the rest of one chunk is never used.
    let chunk = Mapping::anonymous(CHUNK)?.leak();
    CURRENT.0.store(Counted { address: chunk + size, count: CHUNK - size }.pack(), Relaxed);
    Some(chunk)
}

fn block_size(layout: Layout) -> usize {
    let size = layout.size().max(layout.align()).max(SMALLEST);
    if size > LARGEST_KEPT { size } else { size.next_power_of_two() }
}

fn free_list(size: usize) -> Option<&'static FreeList> {
    FREE.get((size / SMALLEST).ilog2() as usize).filter(|_| size <= LARGEST_KEPT)
}

pub struct Heap;

// SAFETY: a block is as large and as aligned as its layout asks, and belongs to one owner until it is freed.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > MOST_ALIGNMENT {
            return std::ptr::null_mut();
        }
        let size = block_size(layout);
        let block = free_list(size).and_then(FreeList::pop).or_else(|| new_block(size));
        block.or_else(|| exhausted(size)).unwrap_or(0) as *mut u8
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let size = block_size(layout);
        // SAFETY: `alloc` made the block with this size, and its owner has given it up.
        unsafe {
            match free_list(size) {
                Some(list) => list.push(block as usize),
                None => drop(Mapping::from_parts(block as usize, size)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_never_get_blocks_that_overlap() {
        let churn = |mark: u8| {
            let mut held = std::collections::VecDeque::new();
            for round in 0..20_000usize {
                let size = if round % 1000 == 0 { 1 + round * 100 } else { 1 + round * 7919 % 700 };
                let layout = Layout::from_size_align(size, 1 << (round % 8)).unwrap();
                // SAFETY: each block is used within its layout, and freed once.
                unsafe {
                    let block = Heap.alloc(layout);
                    assert!(!block.is_null() && (block as usize).is_multiple_of(layout.align()));
                    block.write_bytes(mark, size);
                    held.push_back((block, layout));
                    if held.len() > 50 {
                        let (block, layout) = held.pop_front().unwrap();
                        assert!(
                            std::slice::from_raw_parts(block, layout.size()).iter().all(|&byte| byte == mark)
                        );
                        Heap.dealloc(block, layout);
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            for mark in 1..=4 {
                scope.spawn(move || churn(mark));
            }
        });
    }
}
