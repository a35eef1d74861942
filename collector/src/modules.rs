//! The binaries loaded in this process, found from inside a signal handler.
//!
//! `dl_iterate_phdr` takes a lock, and wrapping `dlopen` would change whose `RUNPATH` it searches.
//! So a binary is looked up when an address in it is first seen, by walking the dynamic linker's
//! list with checked reads, and is checked to be still loaded whenever it is used.

use std::ffi::{OsStr, c_int, c_void};
use std::hash::Hasher;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use libc::{Elf64_Ehdr, Elf64_Phdr};
use rankscope_format::records;

use crate::memory::{Mapping, Memory, PAGE};
use crate::stack::MODULE_LIMIT;

const PATH_MAX: usize = libc::PATH_MAX as usize;

pub struct Module {
    pub id: u32,
    /// What loading added to the addresses in the file.
    pub bias: u64,
    pub span: Range<u64>,
    pub eh_frame_hdr: Range<u64>,
    /// This is the preloaded library itself.
    pub is_collector: bool,
    /// The dynamic linker's entry, or 0 for the program, which stays loaded.
    link_map: u64,
    headers: &'static [Elf64_Phdr],
    fingerprint: u64,
    build_id: Text<64>,
    older: *const Module,
    name: Text<PATH_MAX>,
    /// The working directory at first sight, for a relative name.
    directory: Text<PATH_MAX>,
}

struct Text<const N: usize> {
    length: usize,
    bytes: [u8; N],
}

impl<const N: usize> Text<N> {
    fn set(&mut self, text: &[u8]) {
        self.length = text.len().min(N);
        self.bytes[..self.length].copy_from_slice(&text[..self.length]);
    }

    fn get(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// The public part of `struct link_map`, as offsets.
const L_ADDR: u64 = 0;
const L_NAME: u64 = 8;
const L_LD: u64 = 16;
const L_NEXT: u64 = 24;

unsafe extern "C" {
    /// `r_version`, then `r_map`.
    static _r_debug: [u64; 2];
}

static NEWEST: AtomicPtr<Module> = AtomicPtr::new(std::ptr::null_mut());
static NEXT_ID: AtomicU32 = AtomicU32::new(0);
static MAIN: AtomicU64 = AtomicU64::new(0);

pub fn note_main(address: usize) {
    MAIN.store(address as u64, Relaxed);
}

/// The program's headers need not lie at its bias, so it is added at the start.
pub fn add_program() {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker passes a valid entry, and the program's headers stay mapped.
        let (bias, headers) = unsafe {
            ((*info).dlpi_addr, std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()))
        };
        add(0, bias, headers, b"", &mut Memory::new());
        1
    }
    // SAFETY: the callback has the required signature.
    unsafe { libc::dl_iterate_phdr(Some(first), std::ptr::null_mut()) };
}

/// Every binary seen so far, newest first.
pub fn seen() -> impl Iterator<Item = &'static Module> {
    // SAFETY: modules are complete before they are published, and never freed.
    unsafe { std::iter::successors(NEWEST.load(Acquire).as_ref(), |module| module.older.as_ref()) }
}

/// May run in a signal handler.
pub fn containing(address: u64, memory: &mut Memory) -> Option<&'static Module> {
    let known = seen().find(|module| module.span.contains(&address) && module.is_loaded(memory));
    known.or_else(|| discover(address, memory))
}

/// The addresses of the binary that holds `address`.
pub fn span_around(address: usize) -> Option<Range<u64>> {
    containing(address as u64, &mut Memory::new()).map(|module| module.span.clone())
}

/// Whether the dynamic linker has made this address read-only, as it does whole pages after relocating.
pub fn is_relocated_read_only(address: usize, page: usize) -> Option<bool> {
    let (module, page) = (containing(address as u64, &mut Memory::new())?, page as u64);
    Some(
        segments(module.bias, module.headers, libc::PT_GNU_RELRO)
            .any(|range| (range.start / page..range.end / page).contains(&(address as u64 / page))),
    )
}

/// Maps every page of the preloaded library's code.
pub fn touch_collector() {
    let mut memory = Memory::new();
    let Some(own) = containing(touch_collector as *const () as u64, &mut memory) else { return };
    for code in
        own.headers.iter().filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0)
    {
        memory.bytes(own.bias + code.p_vaddr, code.p_memsz as usize);
    }
}

fn link_maps(memory: &mut Memory) -> impl Iterator<Item = (u64, u64)> {
    // SAFETY: the dynamic linker sets this before any constructor runs.
    let mut map = unsafe { _r_debug[1] };
    // Another thread may be changing the list, so it could even hold a loop.
    let entries = std::iter::from_fn(move || {
        let entry = (map, memory.word(map.checked_add(L_ADDR)?)?);
        map = memory.word(map + L_NEXT)?;
        Some(entry)
    });
    entries.take(1 << 16)
}

fn discover(address: u64, memory: &mut Memory) -> Option<&'static Module> {
    let (map, bias, start) =
        starting_at_bias(address, memory).or_else(|| linked_at_an_address(address, memory))?;
    let headers = program_headers(start, memory)?;
    let name = memory.word(map + L_NAME).and_then(|name| memory.string(name))?;
    add(map, bias, headers, name, memory).filter(|module| module.span.contains(&address))
}

/// The list entry, the bias and the start of the library that holds `address`, if it was linked at 0.
fn starting_at_bias(address: u64, memory: &mut Memory) -> Option<(u64, u64, u64)> {
    let below = link_maps(memory).skip(1).filter(|&(_, bias)| bias <= address);
    let (map, bias) = below.max_by_key(|&(_, bias)| bias)?;
    span(bias, program_headers(bias, memory)?)?.contains(&address).then_some((map, bias, bias))
}

/// The same for the next library above `address`, if it is new and was linked elsewhere. The list then gives
/// only its dynamic section, so its start is looked for below that.
fn linked_at_an_address(address: u64, memory: &mut Memory) -> Option<(u64, u64, u64)> {
    const MOST_PAGES: usize = 1 << 18;
    static NOT_FOUND: AtomicU64 = AtomicU64::new(0);
    let mut entries = Memory::new();
    let all =
        link_maps(&mut entries).skip(1).filter_map(|(map, bias)| Some((memory.word(map + L_LD)?, map, bias)));
    let (dynamic, map, bias) = all.filter(|entry| entry.0 > address).min()?;
    let is_known = seen().any(|module| module.link_map == map && module.is_loaded(memory));
    let mut starts_at = |start| {
        program_headers(start, memory).is_some_and(|headers| {
            segments(bias, headers, libc::PT_DYNAMIC).any(|range| range.start == dynamic)
        })
    };
    if is_known || starts_at(bias) || NOT_FOUND.load(Relaxed) == dynamic {
        return None;
    }
    let start =
        (0..=dynamic / PAGE).rev().take(MOST_PAGES).map(|page| page * PAGE).find(|&page| starts_at(page));
    if start.is_none() {
        NOT_FOUND.store(dynamic, Relaxed);
    }
    Some((map, bias, start?))
}

fn program_headers(start: u64, memory: &mut Memory) -> Option<&'static [Elf64_Phdr]> {
    let bytes = memory.bytes(start, size_of::<Elf64_Ehdr>()).filter(|bytes| bytes.starts_with(b"\x7FELF"))?;
    // SAFETY: the bytes are readable, and any bytes make a header.
    let header = unsafe { bytes.as_ptr().cast::<Elf64_Ehdr>().read_unaligned() };
    let count = usize::from(header.e_phnum);
    let table = memory.bytes(start.checked_add(header.e_phoff)?, count * size_of::<Elf64_Phdr>())?;
    let first = table.as_ptr().cast::<Elf64_Phdr>();
    // SAFETY: as above, and the alignment is checked.
    first.is_aligned().then(|| unsafe { std::slice::from_raw_parts(first, count) })
}

fn segments(bias: u64, headers: &[Elf64_Phdr], kind: u32) -> impl Iterator<Item = Range<u64>> {
    headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
        let start = bias.wrapping_add(header.p_vaddr);
        start..start.saturating_add(header.p_memsz)
    })
}

fn span(bias: u64, headers: &[Elf64_Phdr]) -> Option<Range<u64>> {
    segments(bias, headers, libc::PT_LOAD).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

fn build_id(bias: u64, headers: &[Elf64_Phdr], memory: &mut Memory) -> Option<&'static [u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    segments(bias, headers, libc::PT_NOTE).find_map(|segment| {
        let mut notes = memory.bytes(segment.start, (segment.end - segment.start) as usize)?;
        loop {
            let field = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
            let (name, size, kind) = (field(0)?, field(4)?, field(8)?);
            let body = 12 + name.next_multiple_of(4);
            if kind == NT_GNU_BUILD_ID && notes.get(12..16)? == b"GNU\0" {
                return notes.get(body..body + size);
            }
            notes = notes.get(body + size.next_multiple_of(4)..)?;
        }
    })
}

fn fingerprint(bias: u64, headers: &[Elf64_Phdr], memory: &mut Memory) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    for header in headers {
        hasher.write_u64(header.p_vaddr);
        hasher.write_u64(header.p_memsz);
    }
    hasher.write(build_id(bias, headers, memory).unwrap_or_default());
    hasher.finish()
}

fn add(
    link_map: u64,
    bias: u64,
    headers: &'static [Elf64_Phdr],
    name: &[u8],
    memory: &mut Memory,
) -> Option<&'static Module> {
    let span = span(bias, headers)?;
    let id = NEXT_ID.fetch_update(Relaxed, Relaxed, |id| (id < MODULE_LIMIT).then_some(id + 1)).ok()?;
    let place = std::mem::ManuallyDrop::new(Mapping::anonymous(size_of::<Module>())?).start as *mut Module;
    // SAFETY: the mapping is new and zeroed, and zeros are valid in every field but `headers`.
    let module = unsafe {
        (&raw mut (*place).headers).write(headers);
        &mut *place
    };
    (module.id, module.bias, module.link_map) = (id, bias, link_map);
    module.is_collector = span.contains(&(add as *const () as u64));
    module.span = span;
    module.eh_frame_hdr = segments(bias, headers, libc::PT_GNU_EH_FRAME).next().unwrap_or(0..0);
    module.fingerprint = fingerprint(bias, headers, memory);
    module.build_id.set(build_id(bias, headers, memory).unwrap_or_default());
    module.name.set(name);
    if !name.starts_with(b"/") {
        // SAFETY: the kernel writes at most `PATH_MAX` bytes.
        let length =
            unsafe { libc::syscall(libc::SYS_getcwd, module.directory.bytes.as_mut_ptr(), PATH_MAX) };
        module.directory.length = (length - 1).max(0) as usize;
    }
    let link = |older: *mut Module| {
        module.older = older;
        Some(place)
    };
    NEWEST.fetch_update(Release, Acquire, link).ok()?;
    Some(module)
}

impl Module {
    /// After `dlclose`, another library may have taken both its address and its list entry.
    pub fn is_loaded(&self, memory: &mut Memory) -> bool {
        if self.link_map == 0 || self.is_collector {
            return true;
        }
        memory.word(self.link_map + L_ADDR) == Some(self.bias)
            && memory.word(self.link_map + L_NAME).and_then(|name| memory.string(name))
                == Some(self.name.get())
            && program_headers(self.span.start, memory).map(|headers| fingerprint(self.bias, headers, memory))
                == Some(self.fingerprint)
    }

    /// The loaded bytes from `address` to the end of its segment. The module must be loaded.
    pub fn bytes_from(&self, address: u64) -> Option<&'static [u8]> {
        let segment =
            segments(self.bias, self.headers, libc::PT_LOAD).find(|range| range.contains(&address))?;
        // SAFETY: a loaded module's segments are mapped.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, (segment.end - address) as usize) })
    }

    pub fn describe(&self) -> records::Module {
        let path = self.path();
        let metadata = std::fs::metadata(OsStr::from_bytes(&path)).ok().filter(|_| self.build_id.length == 0);
        let main = MAIN.load(Relaxed);
        records::Module {
            path,
            build_id: self.build_id.get().to_vec(),
            stamp: metadata
                .map(|file| (file.len(), (file.mtime() * 1_000_000_000 + file.mtime_nsec()) as u64)),
            main: self.span.contains(&main).then(|| main - self.bias),
        }
    }

    fn path(&self) -> Vec<u8> {
        let name = self.name.get();
        if name.starts_with(b"/") {
            return name.to_vec();
        }
        // The program may have changed directory since it loaded a relative name.
        let mapped = mapped_file(self.span.start).filter(|_| self.is_loaded(&mut Memory::new()));
        mapped.unwrap_or_else(|| {
            let directory = Path::new(OsStr::from_bytes(self.directory.get()));
            directory.join(OsStr::from_bytes(name)).as_os_str().as_bytes().to_vec()
        })
    }
}

fn mapped_file(address: u64) -> Option<Vec<u8>> {
    let maps = std::fs::read("/proc/thread-self/maps").ok()?;
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let path = fields.nth(4).filter(|_| range.contains(&address))?.trim_ascii_start();
        Some(path.strip_suffix(b" (deleted)").unwrap_or(path).to_vec())
    })
}

/// Whether a CUDA or HIP runtime is loaded.
pub fn gpu_runtime_loaded() -> bool {
    const RUNTIMES: [&[u8]; 3] = [b"libcuda.so", b"libcudart.so", b"libamdhip64.so"];
    let (mut list, mut names) = (Memory::new(), Memory::new());
    link_maps(&mut list)
        .filter_map(|(map, _)| names.word(map + L_NAME).and_then(|name| names.string(name)))
        .any(|path| {
            let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            RUNTIMES.iter().any(|runtime| file.starts_with(runtime))
        })
}
