//! The binaries that stacks have led into. One is added when an address in it is first seen, and is checked to be
//! still loaded whenever it is used.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use rankscope_format::records;

use super::image::Image;
use super::origin::Origin;
use super::word::MODULE_LIMIT;
use crate::store::list::List;
use crate::sys::checked::{Hold, Memory};

pub(crate) struct Module {
    pub id: u32,
    pub image: Image,
    pub eh_frame_hdr: Range<u64>,
    /// This is the preloaded library itself.
    pub is_collector: bool,
    pub(super) origin: Origin,
    name: Vec<u8>,
    build_id: Vec<u8>,
    fingerprint: u64,
    /// The count of unloads when its file was last known to be the same.
    checked_at: AtomicU64,
    is_gone: AtomicBool,
}

static SEEN: List<Module> = List::new();
static NEXT_ID: AtomicU32 = AtomicU32::new(0);
static MAIN: AtomicU64 = AtomicU64::new(0);
static UNLOADS: AtomicU64 = AtomicU64::new(0);

pub fn note_main(address: usize) {
    MAIN.store(address as u64, Relaxed);
}

/// The program has called `dlclose`, after which an address may mean other code.
pub fn note_unload() {
    UNLOADS.fetch_add(1, Relaxed);
    crate::state::mode::start_epoch();
}

#[inline(always)]
pub fn unloads() -> u64 {
    UNLOADS.load(Relaxed)
}

/// Newest first.
pub(super) fn seen() -> impl Iterator<Item = &'static Module> {
    SEEN.iter()
}

pub(crate) fn containing(address: u64, memory: &mut Memory) -> Option<&'static Module> {
    if let Some(known) =
        seen().find(|module| module.image.span.contains(&address) && module.is_loaded(memory))
    {
        return Some(known);
    }
    let is_known = |entry, memory: &mut Memory| {
        seen().any(|module| module.image.entry == Some(entry) && module.is_loaded(memory))
    };
    add(Image::find(address, memory, is_known)?, memory)
}

/// Only `/proc` tells the program's path, so this comes before the process may lose sight of that.
pub(crate) fn add_program() {
    containing(MAIN.load(Relaxed), &mut Memory::new());
}

fn add(image: Image, memory: &mut Memory) -> Option<&'static Module> {
    let name = match image.entry {
        Some(entry) => entry.name(memory)?.to_vec(),
        None => Vec::new(),
    };
    let eh_frame_hdr = image.segments(libc::PT_GNU_EH_FRAME).next().unwrap_or(0..0);
    Some(SEEN.push(Module {
        checked_at: AtomicU64::new(unloads()),
        is_gone: AtomicBool::new(false),
        fingerprint: image.fingerprint(memory, Hold::Loose)?,
        build_id: image.build_id(memory).unwrap_or_default(),
        eh_frame_hdr,
        is_collector: image.span.contains(&(add as *const () as u64)),
        origin: Origin::of(&image, &name),
        id: NEXT_ID.fetch_update(Relaxed, Relaxed, |id| (id < MODULE_LIMIT).then_some(id + 1)).ok()?,
        name,
        image,
    }))
}

impl Module {
    pub fn is_loaded(&self, memory: &mut Memory) -> bool {
        self.is_in_place(memory, Hold::Loose)
    }

    /// A quicker `is_loaded`, for when the calling thread has an address of the module's on its stack.
    pub fn is_still_running(&self, memory: &mut Memory) -> bool {
        let is_undisturbed = self.checked_at.load(Relaxed) == unloads();
        self.is_in_place(memory, if is_undisturbed { Hold::Firm } else { Hold::Loose })
    }

    fn is_in_place(&self, memory: &mut Memory, hold: Hold) -> bool {
        if self.image.entry.is_none() || self.is_collector {
            return true;
        }
        let unloads = unloads();
        if self.is_gone.load(Relaxed) || self.image.fingerprint(memory, hold) != Some(self.fingerprint) {
            return false;
        }
        // With no build id, only its file tells a library from a rebuilt one that was loaded in its place.
        if self.checked_at.swap(unloads, Relaxed) != unloads
            && self.build_id.is_empty()
            && self.origin.is_succeeded(&self.image, &self.name)
        {
            self.is_gone.store(true, Relaxed);
            return false;
        }
        true
    }

    pub fn describe(&self) -> records::Module {
        let main = MAIN.load(Relaxed);
        records::Module {
            path: self.origin.path.clone(),
            build_id: self.build_id.clone(),
            stamp: self.build_id.is_empty().then_some(self.origin.stamp),
            main: self.image.span.contains(&main).then(|| main - self.image.bias),
        }
    }
}
