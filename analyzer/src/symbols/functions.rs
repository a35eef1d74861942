//! Where a binary's functions begin and end, from its symbol tables and its unwind entries.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use goblin::elf::sym::{STB_LOCAL, STT_FILE, STT_FUNC, STT_GNU_IFUNC};
use goblin::elf::{Reloc, SectionHeader};
use rankscope_format::plt;
use rankscope_format::records::Module;
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::clashes::Identity;
use super::demangle;
use crate::model::PLT;

struct Symbol<'a> {
    range: Range<u64>,
    /// It may end in a version, as `memcpy@GLIBC_2.14` does.
    versioned_name: &'a str,
    is_local: bool,
    /// The source file that the table lists a local symbol under.
    file: Option<&'a str>,
}

impl<'a> Symbol<'a> {
    fn name(&self) -> &'a str {
        self.versioned_name.split_once('@').map_or(self.versioned_name, |(name, _)| name)
    }

    /// Among aliases, `malloc` reads better than `__libc_malloc`, and `MPI_Send` than `PMPI_Send`.
    fn obscurity(&self) -> impl Ord + 'a {
        let name = self.name();
        (self.range.is_empty(), self.is_local, name.starts_with('_'), name.len(), name)
    }
}

pub struct Functions<'a> {
    binary: &'a Binary,
    /// Sorted by start, with the best name of each.
    symbols: Vec<Symbol<'a>>,
    /// By address in the GOT: the function that a stub leads to.
    slots: OnceCell<FxHashMap<u64, &'a str>>,
    /// Sorted by start. Even stripped code has one for each function.
    unwind_entries: OnceCell<Vec<Range<u64>>>,
}

impl<'a> Functions<'a> {
    pub fn of(binary: &'a Binary, debug: Option<&'a Binary>) -> Functions<'a> {
        let mut symbols = Vec::new();
        for elf in std::iter::once(binary).chain(debug).map(Binary::elf) {
            for (table, strings) in [(&elf.syms, &elf.strtab), (&elf.dynsyms, &elf.dynstrtab)] {
                let mut file = None;
                for symbol in table.iter() {
                    let name = strings.get_at(symbol.st_name).filter(|name| !name.is_empty());
                    match (symbol.st_type(), name) {
                        (STT_FILE, _) => file = name,
                        (STT_FUNC | STT_GNU_IFUNC, Some(versioned_name)) if symbol.st_shndx != 0 => {
                            let range = symbol.st_value..symbol.st_value.saturating_add(symbol.st_size);
                            let is_local = symbol.st_bind() == STB_LOCAL;
                            symbols.push(Symbol {
                                range,
                                versioned_name,
                                is_local,
                                file: file.filter(|_| is_local),
                            });
                        }
                        _ => {}
                    }
                }
            }
        }
        symbols.sort_unstable_by_key(|symbol| symbol.range.start);
        symbols.dedup_by(|alias, kept| {
            let is_alias = alias.range.start == kept.range.start;
            if is_alias && alias.obscurity() < kept.obscurity() {
                std::mem::swap(alias, kept);
            }
            is_alias
        });
        Functions { binary, symbols, slots: OnceCell::new(), unwind_entries: OnceCell::new() }
    }

    /// For code with no debug information. The optimiser's copy of a function, such as `f.cold`, is that function.
    pub fn identity(&self, address: u64) -> Identity {
        let Some(symbol) = self.symbol(address).and(self.symbol_before(address)) else {
            return Identity::default();
        };
        let original = demangle::original(symbol.name());
        let is_copy_of_global = original != symbol.name()
            && self.symbols.iter().any(|other| !other.is_local && other.name() == original);
        Identity {
            file: symbol.file.filter(|_| !is_copy_of_global).map(String::from),
            signature: Some(demangle::signature(original)),
            ..Identity::default()
        }
    }

    /// The function that a stub in the PLT leads to.
    fn behind_stub(&self, address: u64, section: &SectionHeader) -> Option<&'a str> {
        let size = if section.sh_entsize == 8 { 8 } else { plt::STUB_BYTES as u64 };
        let start = address - (address - section.sh_addr) % size;
        let bytes =
            self.binary.bytes.get(section.file_range()?)?.get((start - section.sh_addr) as usize..)?;
        let slot = plt::x86_64_slot(start, bytes).or_else(|| plt::aarch64_slot(start, bytes))?;
        let slots = self.slots.get_or_init(|| {
            let elf = self.binary.elf();
            let name = |relocation: &Reloc| match relocation.r_sym {
                // The function is this binary's own, and has a version for each kind of CPU.
                0 => self.symbol(relocation.r_addend? as u64),
                symbol => elf.dynstrtab.get_at(elf.dynsyms.get(symbol)?.st_name),
            };
            let to_symbols = elf.dynrelas.iter().filter(|relocation| relocation.r_sym != 0);
            let relocations = elf.pltrelocs.iter().chain(to_symbols);
            relocations.filter_map(|relocation| Some((relocation.r_offset, name(&relocation)?))).collect()
        });
        slots.get(&slot).copied()
    }

    /// Never a neighbour's: stripped code lies between the symbols that remain.
    pub fn symbol(&self, address: u64) -> Option<&'a str> {
        let symbol @ Symbol { range, .. } = self.symbol_before(address)?;
        // Assembly often gives its symbols no size.
        (range.contains(&address) || range.is_empty() && self.start(address) == Some(range.start))
            .then(|| symbol.name())
    }

    /// A name for code with no symbol, the same for the whole function.
    pub fn stand_in(&self, address: u64, module: &Module) -> String {
        let start = self.start(address);
        if start.is_some() && start == module.main {
            "main".into()
        } else if let Some((_, section)) =
            self.binary.section_at(address).filter(|(name, _)| name.starts_with(".plt"))
        {
            let target = self.behind_stub(address, section).map(demangle::readable);
            target.map_or(PLT.into(), |target| format!("{target} {PLT}"))
        } else {
            super::offset_name(&super::module_name(module), start.unwrap_or(address))
        }
    }

    fn start(&self, address: u64) -> Option<u64> {
        self.unwind_entry(address).map(|entry| entry.start)
    }

    /// The function that holds an address.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let symbol = self.symbol_before(address).map(|symbol| symbol.range.clone());
        symbol.filter(|range| range.contains(&address)).or_else(|| self.unwind_entry(address))
    }

    fn symbol_before(&self, address: u64) -> Option<&Symbol<'a>> {
        self.symbols[..self.symbols.partition_point(|symbol| symbol.range.start <= address)].last()
    }

    fn unwind_entry(&self, address: u64) -> Option<Range<u64>> {
        let entries = self.unwind_entries.get_or_init(|| unwind_entries(self.binary).unwrap_or_default());
        let entry = entries[..entries.partition_point(|entry| entry.start <= address)].last()?;
        entry.contains(&address).then(|| entry.clone())
    }
}

fn unwind_entries(binary: &Binary) -> Option<Vec<Range<u64>>> {
    let bytes = binary.section(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(binary.header(".eh_frame")?.sh_addr);
    let section = EhFrame::new(&bytes, LittleEndian);
    let mut entries = section.entries(&bases);
    let mut ranges = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry {
            ranges.extend(
                partial.parse(EhFrame::cie_from_offset).map(|fde| fde.initial_address()..fde.end_address()),
            );
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    Some(ranges)
}
