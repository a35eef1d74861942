//! The objects that the dynamic linker has loaded, and their dynamic symbols.
//!
//! `dlsym` takes the linker's lock, calls `malloc` when it fails, and changes what `dlerror` says. A wrapper may be
//! first called in a signal handler, after `vfork` or from inside `malloc`, so it finds what it hides here.

use std::ffi::{CStr, c_char};
use std::iter::successors;
use std::ops::Range;

use libc::{Elf64_Rela, Elf64_Sym};

/// The public part of `struct link_map`.
#[repr(C)]
pub struct Object {
    /// What loading added to the addresses in the file.
    pub bias: usize,
    pub name: *const c_char,
    pub dynamic: *const Dynamic,
    pub next: *const Object,
}

#[repr(C)]
pub struct Dynamic {
    pub tag: u64,
    pub value: usize,
}

/// `struct r_debug`.
#[repr(C)]
struct Debug {
    version: i32,
    first: *const Object,
    _breakpoint: usize,
    _state: i32,
    linker_bias: usize,
}

/// `struct r_debug_extended`, which each of those is from version 2 on. That comes with glibc 2.35.
#[repr(C)]
struct Namespace {
    debug: Debug,
    next: *const Namespace,
}

unsafe extern "C" {
    static _r_debug: Debug;
    static _DYNAMIC: Dynamic;
}

const DT_NULL: u64 = 0;
const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6FFF_FEF5;
const DT_VERSYM: u64 = 0x6FFF_FFF0;
const DT_RELACOUNT: u64 = 0x6FFF_FFF9;
const DT_VERNEED: u64 = 0x6FFF_FFFE;
const STB_WEAK: u8 = 2;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
/// Marks an old version of a symbol, which only programs that were linked against it get.
const VERSION_HIDDEN: u16 = 0x8000;
/// The index of the first version that an object defines, after its own name.
const FIRST_VERSION: u16 = 2;

fn first_object() -> *const Object {
    // SAFETY: the dynamic linker sets this before it runs any code of ours.
    unsafe { _r_debug.first }
}

/// The first object of each namespace, or null. The program's own comes first.
pub(crate) fn namespaces() -> impl Iterator<Item = *const Object> {
    // SAFETY: the dynamic linker never frees these, and fills each before it links it in.
    let after = |&this: &*const Namespace| unsafe {
        let next = if (*this).debug.version >= 2 { (*this).next } else { std::ptr::null() };
        (!next.is_null()).then_some(next)
    };
    let all = successors(Some((&raw const _r_debug).cast::<Namespace>()), after);
    // SAFETY: as above.
    all.map(|namespace| unsafe { (*namespace).debug.first })
}

/// In the order in which they were loaded, which starts with the global scope. Those loaded at the start stay
/// for ever. A later one is safe to look at only while no other thread closes it.
pub fn objects() -> impl Iterator<Item = &'static Object> {
    // SAFETY: see above.
    unsafe { successors(first_object().as_ref(), |object| object.next.as_ref()) }
}

/// The preloaded library itself.
pub fn own_object() -> Option<&'static Object> {
    objects().find(|object| object.is_own())
}

pub(crate) fn dynamic_linker() -> Option<&'static Object> {
    // SAFETY: as in `first_object`.
    objects().find(|object| object.bias == unsafe { _r_debug.linker_bias })
}

type VersionTest = fn(u16) -> bool;

/// `Elf64_Verneed`: a library, whose versions and successor lie so many bytes on.
#[repr(C)]
struct NeededLibrary {
    _form: [u32; 2],
    first_version: u32,
    next: u32,
}

/// `Elf64_Vernaux`.
#[repr(C)]
struct NeededVersion {
    _hash: u32,
    _flags: u16,
    index: u16,
    name: u32,
    next: u32,
}

/// Where an object's tables are, or 0.
#[derive(Default)]
struct Tables {
    strings: usize,
    symbols: usize,
    versions: usize,
    needed_versions: usize,
    gnu_hash: usize,
    old_hash: usize,
    relocations: usize,
    relocation_bytes: usize,
    /// So many come first that only add the bias.
    relative_relocations: usize,
    /// Those of the PLT.
    calls: usize,
    call_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Symbols {
    Imported,
    All,
}

/// A word that holds the address of a symbol.
pub struct Reference {
    pub name: &'static CStr,
    pub slot: *mut usize,
    /// The object can do without the symbol.
    pub is_weak: bool,
    /// Its index in the object's table. One name may be there twice, with two versions.
    symbol: u32,
}

impl Reference {
    pub fn value(&self) -> usize {
        // SAFETY: the dynamic linker has filled the slot.
        unsafe { self.slot.read_unaligned() }
    }
}

impl Object {
    pub fn is_own(&self) -> bool {
        self.dynamic == &raw const _DYNAMIC
    }

    pub fn path(&self) -> &[u8] {
        // SAFETY: every object has a name, which may be empty.
        unsafe { CStr::from_ptr(self.name) }.to_bytes()
    }

    fn tables(&self) -> Tables {
        let mut tables = Tables::default();
        let mut entry = self.dynamic;
        while let Some(&Dynamic { tag, value }) =
            // SAFETY: the dynamic section, if there is one, ends with `DT_NULL`.
            unsafe { entry.as_ref() }.filter(|entry| entry.tag != DT_NULL)
        {
            let address = table_address(value, self.bias, self.dynamic as usize);
            match tag {
                DT_STRTAB => tables.strings = address,
                DT_SYMTAB => tables.symbols = address,
                DT_VERSYM => tables.versions = address,
                DT_VERNEED => tables.needed_versions = address,
                DT_GNU_HASH => tables.gnu_hash = address,
                DT_HASH => tables.old_hash = address,
                DT_RELA => tables.relocations = address,
                DT_RELASZ => tables.relocation_bytes = value,
                DT_JMPREL => tables.calls = address,
                DT_PLTRELSZ => tables.call_bytes = value,
                DT_RELACOUNT => tables.relative_relocations = value,
                _ => {}
            }
            entry = entry.wrapping_add(1);
        }
        tables
    }

    /// The address of the default version of a symbol that this object defines.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        self.definition(name, |version| version & VERSION_HIDDEN == 0)
    }

    /// The same, or else a version that only old programs get, as `__xstat` is since glibc 2.33.
    pub fn any_version_of(&self, name: &CStr) -> Option<usize> {
        self.symbol(name).or_else(|| self.definition(name, |_| true))
    }

    /// The address of a symbol's first version, where a later one has replaced that.
    pub fn first_version_of(&self, name: &CStr) -> Option<usize> {
        self.definition(name, |version| version == FIRST_VERSION | VERSION_HIDDEN)
    }

    /// The addresses that a function which it defines takes.
    pub fn extent_of(&self, name: &CStr) -> Option<Range<u64>> {
        let tables = self.tables();
        // SAFETY: these are the object's tables.
        let symbol = unsafe { tables.symbol(tables.find(name, |_| true)?) };
        let start = (self.bias as u64).wrapping_add(symbol.st_value);
        Some(start..start + symbol.st_size)
    }

    /// Those that it exports, each with its address.
    pub fn functions(&self) -> impl Iterator<Item = (&'static CStr, u64)> {
        let tables = self.tables();
        // SAFETY: these are the object's tables, and the indices lie within them.
        unsafe {
            (1..tables.symbol_count()).filter_map(move |index| {
                let symbol = tables.symbol(index);
                let is_function = symbol.st_shndx != 0 && symbol.st_info & 0xF == STT_FUNC;
                is_function.then(|| (tables.name(symbol), (self.bias as u64).wrapping_add(symbol.st_value)))
            })
        }
    }

    fn definition(&self, name: &CStr, is_wanted: VersionTest) -> Option<usize> {
        // SAFETY: the dynamic linker relies on the same tables, and calls an indirect function's resolver alike.
        unsafe {
            let tables = self.tables();
            let symbol = tables.symbol(tables.find(name, is_wanted)?);
            let address = self.bias.wrapping_add(symbol.st_value as usize);
            if symbol.st_info & 0xF != STT_GNU_IFUNC {
                return Some(address);
            }
            let resolve = std::mem::transmute::<usize, extern "C" fn(u64, usize) -> usize>(address);
            Some(resolve(libc::getauxval(libc::AT_HWCAP), 0))
        }
    }

    /// The chosen ones of the symbols that it needs from others, each with the version that it asks for.
    pub fn imports(
        &self,
        is_chosen: fn(&CStr) -> bool,
    ) -> impl Iterator<Item = (&'static CStr, Option<&'static CStr>)> {
        let tables = self.tables();
        // SAFETY: these are the object's tables, and the indices lie within them.
        unsafe {
            (1..tables.end_of_imports()).filter_map(move |index| {
                let symbol = tables.symbol(index);
                let name = tables.name(symbol);
                (symbol.st_shndx == 0 && is_chosen(name)).then(|| (name, tables.needed_version(index)))
            })
        }
    }

    /// The version that one of its own references asks for.
    pub fn version_of(&self, reference: &Reference) -> Option<&'static CStr> {
        // SAFETY: the index is from this object's relocations.
        unsafe { self.tables().needed_version(reference.symbol) }
    }

    /// The symbols of others whose addresses it takes.
    pub fn addresses_taken(&self) -> impl Iterator<Item = Reference> {
        self.in_data(Symbols::Imported)
    }

    /// Those, and those that it calls.
    pub fn references(&self) -> impl Iterator<Item = Reference> {
        self.in_data(Symbols::Imported).chain(self.in_calls(Symbols::Imported))
    }

    /// Those, and its references to symbols of its own that another object may replace.
    pub fn symbolic_references(&self) -> impl Iterator<Item = Reference> {
        self.in_data(Symbols::All).chain(self.in_calls(Symbols::All))
    }

    fn in_calls(&self, wanted: Symbols) -> impl Iterator<Item = Reference> {
        let tables = self.tables();
        self.references_in(tables.calls..tables.calls + tables.call_bytes, wanted)
    }

    fn in_data(&self, wanted: Symbols) -> impl Iterator<Item = Reference> {
        let tables = self.tables();
        let skipped = tables.relative_relocations * size_of::<Elf64_Rela>();
        self.references_in(tables.relocations + skipped..tables.relocations + tables.relocation_bytes, wanted)
    }

    fn references_in(&self, relocations: Range<usize>, wanted: Symbols) -> impl Iterator<Item = Reference> {
        let tables = self.tables();
        // SAFETY: the dynamic linker has just applied these relocations.
        relocations.step_by(size_of::<Elf64_Rela>()).filter_map(move |address| unsafe {
            let relocation = &*(address as *const Elf64_Rela);
            let index = (relocation.r_info >> 32) as u32;
            let symbol = tables.symbol(index);
            (symbol.st_shndx == 0 || wanted == Symbols::All).then(|| Reference {
                name: tables.name(symbol),
                slot: self.bias.wrapping_add(relocation.r_offset as usize) as *mut usize,
                is_weak: symbol.st_info >> 4 == STB_WEAK,
                symbol: index,
            })
        })
    }
}

/// The dynamic linker adds the bias to an entry's `value` in place, unless the dynamic section is read-only.
fn table_address(value: usize, bias: usize, dynamic: usize) -> usize {
    let moved = value.wrapping_add(bias);
    let was_loaded_below_its_link_address = bias > dynamic;
    if was_loaded_below_its_link_address {
        return std::cmp::min_by_key(value, moved, |address| address.abs_diff(dynamic));
    }
    if value >= bias { value } else { moved }
}

/// Each of these needs the tables of a loaded object, and an index within them.
impl Tables {
    unsafe fn symbol(&self, index: u32) -> &'static Elf64_Sym {
        // SAFETY: passed on to the caller.
        unsafe { &*(self.symbols as *const Elf64_Sym).add(index as usize) }
    }

    unsafe fn name(&self, symbol: &Elf64_Sym) -> &'static CStr {
        // SAFETY: passed on to the caller.
        unsafe { CStr::from_ptr((self.strings + symbol.st_name as usize) as *const c_char) }
    }

    unsafe fn version(&self, index: u32) -> u16 {
        // SAFETY: passed on to the caller.
        if self.versions == 0 { 0 } else { unsafe { *(self.versions as *const u16).add(index as usize) } }
    }

    /// Symbols that are not defined come before those in the GNU hash table. The old table counts them all.
    unsafe fn end_of_imports(&self) -> u32 {
        let table = if self.gnu_hash != 0 { self.gnu_hash } else { self.old_hash };
        // SAFETY: passed on to the caller.
        if table == 0 { 0 } else { unsafe { *(table as *const u32).add(1) } }
    }

    /// The GNU hash table does not say, but its last symbol ends the bucket that starts last.
    unsafe fn symbol_count(&self) -> u32 {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.gnu_hash == 0 {
                return self.end_of_imports();
            }
            let [bucket_count, first_symbol, filter_words, _] = *(self.gnu_hash as *const [u32; 4]);
            let buckets = (self.gnu_hash as *const u32).add(4 + 2 * filter_words as usize);
            let hashes = buckets.add(bucket_count as usize);
            let starts = (0..bucket_count as usize).map(|bucket| *buckets.add(bucket));
            let Some(last) = starts.max().filter(|&last| last >= first_symbol) else { return first_symbol };
            (last..).find(|&index| *hashes.add((index - first_symbol) as usize) & 1 == 1).unwrap_or(last) + 1
        }
    }

    unsafe fn needed_version(&self, index: u32) -> Option<&'static CStr> {
        let on = |address: usize, bytes: u32| (bytes != 0).then(|| address + bytes as usize);
        // SAFETY: passed on to the caller.
        unsafe {
            let first = Some(self.needed_versions).filter(|&address| address != 0);
            let libraries = successors(first, |&at| on(at, (*(at as *const NeededLibrary)).next));
            let versions = libraries.flat_map(|at| {
                let first = on(at, (*(at as *const NeededLibrary)).first_version);
                successors(first, |&at| on(at, (*(at as *const NeededVersion)).next))
            });
            let mut versions = versions.map(|at| &*(at as *const NeededVersion));
            let version = versions.find(|version| version.index == self.version(index) & !VERSION_HIDDEN)?;
            Some(CStr::from_ptr((self.strings + version.name as usize) as *const c_char))
        }
    }

    unsafe fn defines(&self, index: u32, name: &CStr, is_wanted: VersionTest) -> bool {
        // SAFETY: passed on to the caller.
        unsafe {
            let symbol = self.symbol(index);
            symbol.st_shndx != 0 && is_wanted(self.version(index)) && self.name(symbol) == name
        }
    }

    unsafe fn find(&self, name: &CStr, is_wanted: VersionTest) -> Option<u32> {
        // SAFETY: passed on to the caller.
        unsafe {
            match (self.gnu_hash, self.old_hash) {
                (0, 0) => None,
                (0, _) => self.find_by_old_hash(name, is_wanted),
                _ => self.find_by_gnu_hash(name, is_wanted),
            }
        }
    }

    /// The table is a header, a Bloom filter, buckets, and then for each symbol its hash, whose lowest bit says
    /// whether it is the last of its bucket.
    unsafe fn find_by_gnu_hash(&self, name: &CStr, is_wanted: VersionTest) -> Option<u32> {
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: passed on to the caller.
        unsafe {
            let [bucket_count, first_symbol, filter_words, _] = *(self.gnu_hash as *const [u32; 4]);
            let buckets = (self.gnu_hash as *const u32).add(4 + 2 * filter_words as usize);
            let hashes = buckets.add(bucket_count as usize);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            while index >= first_symbol && index != 0 {
                let stored = *hashes.add((index - first_symbol) as usize);
                if stored | 1 == hash | 1 && self.defines(index, name, is_wanted) {
                    return Some(index);
                }
                if stored & 1 == 1 {
                    break;
                }
                index += 1;
            }
            None
        }
    }

    /// The table is two counts, buckets, and then for each symbol the next in its bucket.
    unsafe fn find_by_old_hash(&self, name: &CStr, is_wanted: VersionTest) -> Option<u32> {
        let hash = name.to_bytes().iter().fold(0u32, |hash, &byte| {
            let shifted = (hash << 4).wrapping_add(byte.into());
            (shifted ^ shifted >> 24 & 0xF0) & 0x0FFF_FFFF
        });
        // SAFETY: passed on to the caller.
        unsafe {
            let bucket_count = *(self.old_hash as *const u32);
            let buckets = (self.old_hash as *const u32).add(2);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            while index != 0 && !self.defines(index, name, is_wanted) {
                index = *buckets.add((bucket_count + index) as usize);
            }
            (index != 0).then_some(index)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_found_in_a_library_that_is_larger_than_its_address() {
        // Valgrind loads this low, and MPICH is this large.
        let bias = 0x4A0_0000;
        let dynamic = bias + 0x480_0000;
        assert_eq!(table_address(bias + 0x298, bias, dynamic), bias + 0x298);
        assert_eq!(table_address(0x298, bias, dynamic), bias + 0x298);
        let below = 0x1000_0000usize.wrapping_sub(0x7000_0000);
        assert_eq!(table_address(0x7000_0298, below, 0x1000_5000), 0x1000_0298);
        assert_eq!(table_address(0x1000_0298, below, 0x1000_5000), 0x1000_0298);
    }

    #[test]
    fn both_hash_tables_give_what_dlsym_gives() {
        let libc = objects().find(|object| object.symbol(c"gnu_get_libc_version").is_some()).unwrap();
        // A plain function, one with several versions, an indirect one, data, and none.
        for name in [c"fork", c"posix_spawn", c"memcpy", c"_IO_file_jumps", c"no_such_symbol"] {
            // SAFETY: the name is a C string, and the tables are the C library's.
            unsafe {
                assert_eq!(
                    libc.symbol(name).unwrap_or(0),
                    libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) as usize
                );
                let tables = libc.tables();
                if tables.old_hash != 0 {
                    let is_default = |version| version & VERSION_HIDDEN == 0;
                    assert_eq!(
                        tables.find_by_old_hash(name, is_default),
                        tables.find_by_gnu_hash(name, is_default)
                    );
                }
            }
        }
    }
}
