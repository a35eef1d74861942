//! Reads a hardware counter without a system call, through the page that the kernel shares for it.
//! `perf_event_mmap_page` in `linux/perf_event.h` describes the protocol.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use perf_event_open_sys::bindings::perf_event_mmap_page;

use crate::sys::descriptors::Descriptor;
use crate::sys::mapping::Mapping;
use crate::sys::{arch, limits};

const CAN_READ_COUNTER: u64 = 1 << 2;
const CAN_READ_TIME: u64 = 1 << 3;
const SHORT_TIME: u64 = 1 << 5;

/// The kernel gives a user 129 pages for each CPU, and takes more from the program's locked memory.
const PAGES_PER_CPU: usize = 32;
static PAGES: AtomicUsize = AtomicUsize::new(0);

/// The kernel does not give a forked child these pages.
pub fn forget_pages() {
    PAGES.store(0, Relaxed);
}

pub struct Page(Mapping);

pub struct Reading {
    pub enabled: u64,
    pub running: u64,
    pub count: u64,
}

impl Page {
    /// `None` where the kernel does not allow such reads, or the budget of pages is spent.
    pub fn map(event: &Descriptor) -> Option<Page> {
        let budget = PAGES_PER_CPU * limits::allowed_cpus().len().max(1);
        if PAGES.load(Relaxed) >= budget {
            return None;
        }
        let mapping = Mapping::new(
            size_of::<perf_event_mmap_page>(),
            libc::PROT_READ,
            libc::MAP_SHARED,
            event.number()?,
        )?;
        PAGES.fetch_add(1, Relaxed);
        Some(Page(mapping)).filter(|page| page.read().is_some())
    }

    /// Only on the thread that the event counts.
    #[inline]
    pub fn read(&self) -> Option<Reading> {
        let page = self.0.start() as *const perf_event_mmap_page;
        macro_rules! field {
            ($($name:ident).+) => {
                // SAFETY: the page stays mapped, and the kernel changes it only between instructions.
                unsafe { (&raw const (*page).$($name).+).read_volatile() }
            };
        }
        loop {
            let sequence = field!(lock);
            compiler_fence(SeqCst);
            let abilities = field!(__bindgen_anon_1.capabilities);
            if !abilities & (CAN_READ_COUNTER | CAN_READ_TIME) != 0 {
                return None;
            }
            let mut cycles = arch::cycle_counter();
            if abilities & SHORT_TIME != 0 {
                cycles = field!(time_cycles)
                    .wrapping_add(cycles.wrapping_sub(field!(time_cycles)) & field!(time_mask));
            }
            let nanoseconds = (u128::from(cycles) * u128::from(field!(time_mult))) >> field!(time_shift);
            let since_update = field!(time_offset).wrapping_add(nanoseconds as u64);
            let mut reading = Reading {
                enabled: field!(time_enabled).wrapping_add(since_update),
                running: field!(time_running),
                count: field!(offset) as u64,
            };
            // 0 means that the event is waiting for its turn on a counter.
            if let Some(counter) = field!(index).checked_sub(1) {
                let unused = 64 - u32::from(field!(pmc_width));
                let signed = (arch::hardware_counter(counter)? as i64) << unused >> unused;
                reading.count = reading.count.wrapping_add_signed(signed);
                reading.running = reading.running.wrapping_add(since_update);
            }
            compiler_fence(SeqCst);
            if field!(lock) == sequence {
                return Some(reading);
            }
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        PAGES.fetch_sub(1, Relaxed);
    }
}
