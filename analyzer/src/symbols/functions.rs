//! Where a binary's functions begin and end, from its symbol tables and its unwind entries.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use goblin::elf::sym::{STB_LOCAL, STT_FUNC, STT_GNU_IFUNC};
use rankscope_format::records::Module;

use super::binary::Binary;

pub struct Functions<'a> {
    binary: &'a Binary,
    /// Sorted by start, with the best name of each.
    symbols: Vec<(Range<u64>, &'a str)>,
    /// Sorted by start. Even stripped code has one for each function.
    unwind_entries: OnceCell<Vec<Range<u64>>>,
}

impl<'a> Functions<'a> {
    pub fn of(binary: &'a Binary, debug: Option<&'a Binary>) -> Functions<'a> {
        let mut symbols = Vec::new();
        for elf in std::iter::once(binary).chain(debug).map(Binary::elf) {
            for (table, strings) in [(&elf.syms, &elf.strtab), (&elf.dynsyms, &elf.dynstrtab)] {
                let functions = table.iter().filter(|symbol| {
                    matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC) && symbol.st_shndx != 0
                });
                symbols.extend(functions.filter_map(|symbol| {
                    let name =
                        strings.get_at(symbol.st_name)?.split('@').next().filter(|name| !name.is_empty())?;
                    Some((
                        symbol.st_value..symbol.st_value.saturating_add(symbol.st_size),
                        name,
                        symbol.st_bind() == STB_LOCAL,
                    ))
                }));
            }
        }
        // Among aliases, `malloc` reads better than `__libc_malloc`, and `MPI_Send` than `PMPI_Send`.
        symbols.sort_unstable_by_key(|(range, name, local)| {
            (range.start, range.is_empty(), *local, name.starts_with('_'), name.len(), *name)
        });
        symbols.dedup_by_key(|(range, ..)| range.start);
        let symbols = symbols.into_iter().map(|(range, name, _)| (range, name)).collect();
        Functions { binary, symbols, unwind_entries: OnceCell::new() }
    }

    /// Never a neighbour's: stripped code lies between the symbols that remain.
    pub fn symbol(&self, address: u64) -> Option<&'a str> {
        let (range, name) = self.symbol_before(address)?;
        // Assembly often gives its symbols no size.
        (range.contains(&address) || range.is_empty() && self.start(address) == Some(range.start))
            .then_some(name)
    }

    /// A name for code with no symbol, the same for the whole function.
    pub fn stand_in(&self, address: u64, module: &Module) -> String {
        let start = self.start(address);
        if start.is_some() && start == module.main {
            "main".into()
        } else if self.binary.section_at(address).is_some_and(|section| section.starts_with(".plt")) {
            "(PLT)".into()
        } else {
            super::offset_name(&super::module_name(module), start.unwrap_or(address))
        }
    }

    fn start(&self, address: u64) -> Option<u64> {
        self.unwind_entry(address).map(|entry| entry.start)
    }

    /// The function that holds an address.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let symbol = self.symbol_before(address).map(|(range, _)| range.clone());
        symbol.filter(|range| range.contains(&address)).or_else(|| self.unwind_entry(address))
    }

    fn symbol_before(&self, address: u64) -> Option<&(Range<u64>, &'a str)> {
        self.symbols[..self.symbols.partition_point(|(range, _)| range.start <= address)].last()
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
