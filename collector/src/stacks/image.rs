//! Where a loaded binary lies in memory.
//!
//! `dl_iterate_phdr` takes a lock, and wrapping `dlopen` would change whose `RUNPATH` it searches. So a binary is
//! found by walking the dynamic linker's list with checked reads, which another thread may be changing meanwhile.

use std::borrow::Cow;
use std::hash::Hasher;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::sys::checked::{Hold, Memory, PAGE};
use crate::sys::elf::{self, Object};
use crate::sys::mapping;

/// A list that is being changed could even hold a loop.
const MOST_ENTRIES: usize = 1 << 16;

/// An entry of the dynamic linker's list, by its address.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry(u64);

impl Entry {
    fn field(self, offset: usize, memory: &mut Memory) -> Option<u64> {
        memory.word(self.0.checked_add(offset as u64)?)
    }

    fn bias(self, memory: &mut Memory) -> Option<u64> {
        self.field(offset_of!(Object, bias), memory)
    }

    fn dynamic(self, memory: &mut Memory) -> Option<u64> {
        self.field(offset_of!(Object, dynamic), memory)
    }

    pub fn name(self, memory: &mut Memory) -> Option<&'static [u8]> {
        let name = self.field(offset_of!(Object, name), memory)?;
        memory.string(name)
    }
}

/// All but the program's own, in every namespace that `dlmopen` has made too.
pub(super) fn libraries() -> impl Iterator<Item = Entry> {
    let of_namespace = |first: *const Object| {
        let mut memory = Memory::new();
        let after = move |entry: &Entry| entry.field(offset_of!(Object, next), &mut memory).map(Entry);
        std::iter::successors(Some(Entry(first as u64)), after).take_while(|entry| entry.0 != 0)
    };
    elf::namespaces().flat_map(of_namespace).skip(1).take(MOST_ENTRIES)
}

/// Sorted. Each holds the code of one binary, which lies below its dynamic section.
pub(super) fn code_ranges() -> Vec<Range<u64>> {
    const LARGEST_LIBRARY: u64 = 4 << 30;
    let mut memory = Memory::new();
    let of_libraries = libraries().filter_map(|entry| {
        let dynamic = entry.dynamic(&mut memory)?;
        let bias = entry.bias(&mut memory)?;
        (dynamic.wrapping_sub(bias) < LARGEST_LIBRARY).then_some(bias..dynamic)
    });
    let mut ranges: Vec<_> = of_libraries.chain(Image::program().map(|program| program.span)).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges
}

pub struct Image {
    /// What loading added to the addresses in the file.
    pub(crate) bias: u64,
    pub span: Range<u64>,
    /// `None` for the program, which stays loaded.
    pub(super) entry: Option<Entry>,
    pub(super) headers: Cow<'static, [Elf64_Phdr]>,
}

impl Image {
    fn new(entry: Option<Entry>, bias: u64, headers: Cow<'static, [Elf64_Phdr]>) -> Option<Image> {
        let loaded = segments(bias, &headers, libc::PT_LOAD);
        let span = loaded.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))?;
        Some(Image { bias, span, entry, headers })
    }

    pub(crate) fn program() -> Option<Image> {
        // SAFETY: the kernel, or the dynamic linker when it is run by name, says where the headers are.
        let headers = unsafe {
            let count = libc::getauxval(libc::AT_PHNUM) as usize;
            std::slice::from_raw_parts(libc::getauxval(libc::AT_PHDR) as *const Elf64_Phdr, count)
        };
        Image::new(None, elf::objects().next()?.bias as u64, headers.into())
    }

    /// The binary that holds `address`.
    pub fn around(address: usize) -> Option<Image> {
        Image::find(address as u64, &mut Memory::new(), |_, _| false)
    }

    /// `is_known` spares a costly search for a library that is known not to hold the address.
    pub(super) fn find(
        address: u64,
        memory: &mut Memory,
        is_known: impl Fn(Entry, &mut Memory) -> bool,
    ) -> Option<Image> {
        let holds = |image: &Image| image.span.contains(&address);
        Image::program()
            .filter(holds)
            .or_else(|| linked_at_zero(address, memory).filter(holds))
            .or_else(|| linked_elsewhere(address, memory, is_known).filter(holds))
    }

    pub(crate) fn segments(&self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        segments(self.bias, &self.headers, kind)
    }

    /// All the bytes of the segment that holds `address`.
    pub fn segment_around(&self, address: u64) -> Option<&'static [u8]> {
        self.bytes_from(self.segments(libc::PT_LOAD).find(|segment| segment.contains(&address))?.start)
    }

    /// The loaded bytes from `address` to the end of its segment.
    pub(super) fn bytes_from(&self, address: u64) -> Option<&'static [u8]> {
        let segment = self.segments(libc::PT_LOAD).find(|segment| segment.contains(&address))?;
        // SAFETY: a loaded binary's segments are mapped.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, (segment.end - address) as usize) })
    }

    /// Maps every page of the binary's code.
    pub(crate) fn touch_code(&self) {
        let is_code =
            |header: &&Elf64_Phdr| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0;
        for code in self.headers.iter().filter(is_code) {
            Memory::new().bytes(self.bias + code.p_vaddr, code.p_memsz as usize);
        }
    }

    /// Runs `change` while `words` can be written. They must be data of this binary, which the dynamic linker may
    /// have made read-only after relocating it. Returns false, without running it, if they cannot be written.
    pub fn with_writable(&self, words: Range<usize>, change: impl FnOnce()) -> bool {
        let page = mapping::page_size();
        let is_data = |header: &Elf64_Phdr| {
            let offset = (words.start as u64).wrapping_sub(self.bias).wrapping_sub(header.p_vaddr);
            header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0 && offset < header.p_memsz
        };
        if !self.headers.iter().any(is_data) {
            return false;
        }
        let relocated = self.segments(libc::PT_GNU_RELRO).next().unwrap_or(0..0);
        let whole_pages = relocated.start as usize / page * page..relocated.end as usize / page * page;
        let is_protected = words.start < whole_pages.end && whole_pages.start < words.end;
        // SAFETY: the pages only gain an access, and then get back the protection that they had.
        unsafe {
            if is_protected
                && mapping::protect(whole_pages.clone(), libc::PROT_READ | libc::PROT_WRITE).is_err()
            {
                return false;
            }
            change();
            if is_protected {
                let _ = mapping::protect(whole_pages, libc::PROT_READ);
            }
        }
        true
    }

    pub(super) fn build_id(&self, memory: &mut Memory) -> Option<Vec<u8>> {
        build_id(self.bias, &self.headers, memory, Hold::Loose)
    }

    /// A hash of the layout and the build id of whatever is now loaded at this place under this list entry.
    /// After `dlclose`, another library may have taken both.
    pub(super) fn fingerprint(&self, memory: &mut Memory, hold: Hold) -> Option<u64> {
        let Some(entry) = self.entry else { return Some(0) };
        let mut hasher = rustc_hash::FxHasher::default();
        hasher.write_u64(entry.bias(memory).filter(|&bias| bias == self.bias)?);
        hasher.write(entry.name(memory)?);
        let headers = program_headers(self.span.start, memory, hold)?;
        for header in &headers {
            hasher.write_u64(header.p_vaddr);
            hasher.write_u64(header.p_memsz);
        }
        hasher.write(&build_id(self.bias, &headers, memory, hold).unwrap_or_default());
        Some(hasher.finish())
    }
}

/// Nearly every library is linked at 0, and so starts at its bias. This gives the last that starts by `address`.
fn linked_at_zero(address: u64, memory: &mut Memory) -> Option<Image> {
    let biased = libraries().filter_map(|entry| Some((entry.bias(memory)?, entry)));
    let (bias, entry) = biased.filter(|&(bias, _)| bias <= address).max_by_key(|&(bias, _)| bias)?;
    Image::new(Some(entry), bias, program_headers(bias, memory, Hold::Loose)?.into())
}

/// Of a library that was linked elsewhere, the list gives only the dynamic section. This takes the first of those
/// above `address`, and looks below it for the start of its library.
fn linked_elsewhere(
    address: u64,
    memory: &mut Memory,
    is_known: impl Fn(Entry, &mut Memory) -> bool,
) -> Option<Image> {
    const MOST_PAGES: usize = 1 << 18;
    static SEARCHED_IN_VAIN: AtomicU64 = AtomicU64::new(0);

    let sections = libraries().filter_map(|entry| Some((entry.dynamic(memory)?, entry)));
    let (dynamic, entry) = sections.filter(|&(at, _)| at > address).min_by_key(|&(at, _)| at)?;
    let bias = entry.bias(memory)?;
    if is_known(entry, memory) || SEARCHED_IN_VAIN.load(Relaxed) == dynamic {
        return None;
    }
    let mut headers_at = |start| {
        let is_this_one = |headers: &Vec<_>| {
            segments(bias, headers, libc::PT_DYNAMIC).any(|segment| segment.start == dynamic)
        };
        program_headers(start, memory, Hold::Loose).filter(is_this_one)
    };
    if headers_at(bias).is_some() {
        return None;
    }
    let headers = (0..=dynamic / PAGE).rev().take(MOST_PAGES).find_map(|page| headers_at(page * PAGE));
    if headers.is_none() {
        SEARCHED_IN_VAIN.store(dynamic, Relaxed);
    }
    Image::new(Some(entry), bias, headers?.into())
}

fn program_headers(start: u64, memory: &mut Memory, hold: Hold) -> Option<Vec<Elf64_Phdr>> {
    let bytes = memory.binary_bytes(start, size_of::<Elf64_Ehdr>(), hold)?;
    if !bytes.starts_with(b"\x7FELF") {
        return None;
    }
    // SAFETY: there are enough bytes, and any make a header.
    let header = unsafe { bytes.as_ptr().cast::<Elf64_Ehdr>().read_unaligned() };
    let length = usize::from(header.e_phnum) * size_of::<Elf64_Phdr>();
    let table = memory.binary_bytes(start.checked_add(header.e_phoff)?, length, hold)?;
    // SAFETY: as above.
    let read = |entry: &[u8]| unsafe { entry.as_ptr().cast::<Elf64_Phdr>().read_unaligned() };
    Some(table.chunks_exact(size_of::<Elf64_Phdr>()).map(read).collect())
}

fn segments(bias: u64, headers: &[Elf64_Phdr], kind: u32) -> impl Iterator<Item = Range<u64>> {
    headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
        let start = bias.wrapping_add(header.p_vaddr);
        start..start.saturating_add(header.p_memsz)
    })
}

/// A note is three words (the lengths of its name and its body, and its kind), then the name and the body.
fn build_id(bias: u64, headers: &[Elf64_Phdr], memory: &mut Memory, hold: Hold) -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: usize = 3;
    const NAME: usize = 12;
    segments(bias, headers, libc::PT_NOTE).find_map(|segment| {
        let all = memory.binary_bytes(segment.start, (segment.end - segment.start) as usize, hold)?;
        let mut notes = &all[..];
        loop {
            let word =
                |index: usize| Some(u32::from_ne_bytes(*notes.get(4 * index..)?.first_chunk()?) as usize);
            let body = NAME + word(0)?.next_multiple_of(4);
            let length = word(1)?;
            if word(2)? == NT_GNU_BUILD_ID && notes.get(NAME..body)? == b"GNU\0" {
                return notes.get(body..body + length).map(Vec::from);
            }
            notes = notes.get(body + length.next_multiple_of(4)..)?;
        }
    })
}

/// Whether a CUDA or HIP runtime is loaded.
pub(crate) fn has_gpu_runtime() -> bool {
    const RUNTIMES: [&[u8]; 3] = [b"libcuda.so", b"libcudart.so", b"libamdhip64.so"];
    let mut memory = Memory::new();
    libraries().filter_map(|entry| entry.name(&mut memory)).any(|path| {
        let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        RUNTIMES.iter().any(|runtime| file.starts_with(runtime))
    })
}
