//! Where a binary's functions begin and end, from its symbol tables and its unwind entries.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use goblin::elf::sym::{STB_LOCAL, STT_FILE, STT_FUNC, STT_GNU_IFUNC};
use goblin::elf::{Reloc, SectionHeader, Symtab};
use goblin::strtab::Strtab;
use rankscope_format::plt;
use rankscope_format::records::Module;
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::clashes::Identity;
use super::demangle;
use crate::model::PLT;

/// Where a string lies. Few are ever looked up.
#[derive(Clone, Copy)]
struct Name {
    table: usize,
    offset: usize,
}

#[derive(Default)]
struct Strings<'a>(Vec<Strtab<'a>>);

impl<'a> Strings<'a> {
    fn get(&self, name: Name) -> &'a str {
        self.0[name.table].get_at(name.offset).unwrap_or_default()
    }

    /// A symbol's name may end in a version, as `memcpy@GLIBC_2.14` does.
    fn name_of(&self, symbol: &Symbol) -> &'a str {
        let versioned = self.get(symbol.name);
        versioned.split_once('@').map_or(versioned, |(name, _)| name)
    }

    /// Among aliases, `malloc` reads better than `__libc_malloc`, and `MPI_Send` than `PMPI_Send`.
    fn obscurity(&self, symbol: &Symbol) -> impl Ord + use<'a> {
        let name = self.name_of(symbol);
        (symbol.range.is_empty(), symbol.is_local, name.starts_with('_'), name.len(), name)
    }
}

struct Symbol {
    range: Range<u64>,
    name: Name,
    is_local: bool,
    /// The source file that the table lists a local symbol under.
    file: Option<Name>,
}

/// `strings` is the number of the table that holds their names.
fn add_functions(table: &Symtab, strings: usize, symbols: &mut Vec<Symbol>) {
    let mut file = None;
    for symbol in table.iter() {
        let name = (symbol.st_name != 0).then_some(Name { table: strings, offset: symbol.st_name });
        match (symbol.st_type(), name) {
            (STT_FILE, _) => file = name,
            (STT_FUNC | STT_GNU_IFUNC, Some(name)) if symbol.st_shndx != 0 => {
                let range = symbol.st_value..symbol.st_value.saturating_add(symbol.st_size);
                let is_local = symbol.st_bind() == STB_LOCAL;
                symbols.push(Symbol { range, name, is_local, file: file.filter(|_| is_local) });
            }
            _ => {}
        }
    }
}

pub struct Functions<'a> {
    binary: &'a Binary,
    strings: Strings<'a>,
    /// Sorted by start.
    symbols: Vec<Symbol>,
    /// By address in the GOT: the function that a stub leads to.
    slots: OnceCell<FxHashMap<u64, &'a str>>,
    /// Sorted by start. Even stripped code has one for each function.
    unwind_entries: OnceCell<Vec<Range<u64>>>,
}

impl<'a> Functions<'a> {
    pub fn of(binary: &'a Binary, debug: Option<&'a Binary>) -> Functions<'a> {
        let mut strings = Strings::default();
        let mut symbols = Vec::new();
        for elf in std::iter::once(binary).chain(debug).filter_map(Binary::tables) {
            for (table, names) in [(elf.syms, elf.strtab), (elf.dynsyms, elf.dynstrtab)] {
                add_functions(&table, strings.0.len(), &mut symbols);
                strings.0.push(names);
            }
        }
        symbols.sort_unstable_by_key(|symbol| symbol.range.start);
        Functions { binary, strings, symbols, slots: OnceCell::new(), unwind_entries: OnceCell::new() }
    }

    /// For code with no debug information. The optimiser's copy of a function, such as `f.cold`, is that function.
    pub fn identity(&self, address: u64) -> Identity {
        let Some(symbol) = self.symbol(address).and(self.symbol_before(address)) else {
            return Identity::default();
        };
        let name = self.strings.name_of(symbol);
        let original = demangle::original(name);
        let is_copy_of_global = original != name
            && self.symbols.iter().any(|other| !other.is_local && self.strings.name_of(other) == original);
        Identity {
            file: symbol.file.filter(|_| !is_copy_of_global).map(|file| self.strings.get(file).into()),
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
            let Some(elf) = self.binary.tables() else { return FxHashMap::default() };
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
            .then(|| self.strings.name_of(symbol))
            .filter(|name| !name.is_empty())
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

    /// The one with the best name, where several start there.
    fn symbol_before(&self, address: u64) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.range.start <= address)];
        let aliases = before.chunk_by(|one, other| one.range.start == other.range.start).next_back()?;
        aliases.iter().min_by_key(|alias| self.strings.obscurity(alias))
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
