//! Lines and inlined functions, from DWARF.

use std::borrow::Cow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Context, Frame, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{
    AttributeValue, DebugLineOffset, Dwarf, DwarfSections, EndianSlice, LittleEndian, SectionId, UnitOffset,
    UnitRef,
};
use rayon::prelude::*;
use typed_arena::Arena;

use super::binary::Binary;
use super::clashes::Identity;
use super::{Named, demangle};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'u, 'a> = UnitRef<'u, Reader<'a>>;

/// An inlined copy refers to its function, and that perhaps to its declaration.
const MOST_REFERENCES: usize = 4;

/// For each address, its function and then those inlined there. Empty where DWARF says nothing.
pub fn frames(file: &Binary, addresses: &[u64]) -> Vec<Vec<Named>> {
    let supplement = file.supplement();
    let own = sections(file);
    let shared = supplement.as_ref().map(sections);
    let split_sections = Arena::new();
    let dwarf = own.borrow_with_sup(shared.as_ref(), |bytes| Reader::new(bytes, LittleEndian));
    let lookup = Context::from_dwarf(dwarf).ok().map(|context| Lookup {
        context,
        file,
        split_sections: &split_sections,
    });
    addresses
        .iter()
        .map(|&address| lookup.as_ref().and_then(|lookup| lookup.at(address)).unwrap_or_default())
        .collect()
}

fn sections(file: &Binary) -> DwarfSections<Cow<'_, [u8]>> {
    use SectionId::*;
    // Where variables live is much of the bulk, and is not needed. The rest is unpacked on all cores.
    let needed = [
        DebugInfo,
        DebugLine,
        DebugAbbrev,
        DebugStr,
        DebugRngLists,
        DebugRanges,
        DebugAranges,
        DebugLineStr,
        DebugAddr,
        DebugStrOffsets,
    ];
    let mut unpacked: HashMap<_, _> =
        needed.into_par_iter().filter_map(|id| Some((id, file.section(id.name())?))).collect();
    let load = |id| Ok::<_, Infallible>(unpacked.remove(&id).unwrap_or_default());
    let Ok(sections) = DwarfSections::load(load);
    sections
}

struct Lookup<'a> {
    context: Context<Reader<'a>>,
    file: &'a Binary,
    /// Holds the contents of the `.dwo` files that have been read.
    split_sections: &'a Arena<Vec<u8>>,
}

impl<'a> Lookup<'a> {
    fn at(&self, address: u64) -> Option<Vec<Named>> {
        let mut found = self.finish(self.context.find_frames(address)).ok()?;
        let unit = self.finish(self.context.find_dwarf_and_unit(address));
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let location = frame.location.as_ref();
            let entry = unit.zip(frame.dw_die_offset);
            frames.push(Named {
                function: name(&frame, entry),
                file: location.and_then(|location| location.file).map(str::to_owned),
                line: location.and_then(|location| location.line),
                identity: entry
                    .and_then(|(unit, offset)| identity(unit, offset, is_fortran(&frame)))
                    .unwrap_or_default(),
            });
        }
        frames.reverse();
        Some(frames)
    }

    fn finish<L: LookupContinuation<Buf = Reader<'a>>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_file(&load))
                }
            }
        }
    }

    /// A `.dwo` file lies where the compiler wrote it, or has been moved with the binary.
    fn split_file(&self, wanted: &SplitDwarfLoad<Reader<'a>>) -> Option<Arc<Dwarf<Reader<'a>>>> {
        let name = Path::new(wanted.path?.to_string().ok()?);
        let compiled_in =
            Path::new(wanted.comp_dir.and_then(|directory| directory.to_string().ok()).unwrap_or("."));
        let paths = [compiled_in.join(name), self.file.directory()?.join(name.file_name()?)];
        paths.iter().find_map(|path| {
            let file = Binary::open(path).ok()?;
            let load = |id: SectionId| {
                let bytes = id.dwo_name().and_then(|name| file.section(name)).unwrap_or_default();
                Ok::<_, Infallible>(Reader::new(self.split_sections.alloc(bytes.into_owned()), LittleEndian))
            };
            let Ok(mut dwarf) = Dwarf::load(load);
            dwarf.make_dwo(&wanted.parent);
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            (unit.dwo_id == Some(wanted.dwo_id)).then(|| Arc::new(dwarf))
        })
    }
}

fn is_fortran(frame: &Frame<Reader>) -> bool {
    let language = frame.function.as_ref().and_then(|function| function.language?.static_string());
    language.is_some_and(|name| name.contains("Fortran"))
}

fn name(frame: &Frame<Reader>, entry: Option<(Unit, UnitOffset)>) -> Option<String> {
    let raw = frame.function.as_ref()?.raw_name().ok()?;
    if raw == demangle::FORTRAN_MAIN {
        // The program's own name is in the entry, beside the name that the linker sees.
        return Some(entry.and_then(|(unit, offset)| written_name(unit, offset)).unwrap_or(raw.into_owned()));
    }
    Some(demangle::readable(raw.strip_suffix('_').filter(|_| is_fortran(frame)).unwrap_or(&raw)))
}

fn written_name(unit: Unit, offset: UnitOffset) -> Option<String> {
    let name = unit.entry(offset).ok()?.attr_value(gimli::DW_AT_name)?;
    Some(unit.attr_string(name).ok()?.to_string_lossy().into_owned())
}

/// `None` where the function is described in another unit, as after link-time optimisation.
fn identity(unit: Unit, mut offset: UnitOffset, is_fortran: bool) -> Option<Identity> {
    for _ in 0..MOST_REFERENCES {
        let entry = unit.entry(offset).ok()?;
        match entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification))
        {
            Some(AttributeValue::UnitRef(origin)) => offset = origin,
            Some(_) => return None,
            None => {
                let is_contained = is_fortran && entry.attr_value(gimli::DW_AT_external).is_none();
                let host = if is_contained { holder(unit, offset, gimli::DW_TAG_subprogram) } else { None };
                // GCC says where a lambda is written only for its class.
                let declared = match entry.attr_value(gimli::DW_AT_decl_line) {
                    Some(_) => entry,
                    None => unit.entry(holder(unit, offset, gimli::DW_TAG_structure_type)?).ok()?,
                };
                let AttributeValue::FileIndex(file) = declared.attr_value(gimli::DW_AT_decl_file)? else {
                    return None;
                };
                return Some(Identity {
                    host: host.and_then(|host| written_name(unit, host)),
                    file: file_path(unit, file),
                    line: declared.attr_value(gimli::DW_AT_decl_line)?.udata_value().map(|line| line as u32),
                    signature: None,
                });
            }
        }
    }
    None
}

/// Without `..`, so that a header has one path whichever file includes it.
fn file_path(unit: Unit, index: u64) -> Option<String> {
    // A `.dwo` file has one list of files, which its unit does not point to.
    let of_split_file =
        || unit.dwarf.debug_line.program(DebugLineOffset(0), unit.encoding().address_size, None, None).ok();
    let split = unit.line_program.is_none().then(of_split_file).flatten();
    let header = unit.line_program.as_ref().or(split.as_ref())?.header();
    let file = header.file(index)?;
    let text = |value| Some(unit.attr_string(value).ok()?.to_string_lossy().into_owned());
    let parts = [
        unit.comp_dir.map(|directory| directory.to_string_lossy().into_owned()),
        file.directory(header).filter(|_| file.directory_index() != 0).and_then(text),
        text(file.path_name()),
    ];
    let path: std::path::PathBuf = parts.into_iter().flatten().collect();
    Some(path_clean::clean(path).to_string_lossy().into_owned())
}

/// The innermost entry of a kind that holds this one.
fn holder(unit: Unit, inner: UnitOffset, kind: gimli::DwTag) -> Option<UnitOffset> {
    let mut cursor = unit.entries();
    cursor.next_dfs().ok()??;
    let mut found = None;
    // Each round goes down a level, into the last entry that starts before the one looked for.
    loop {
        cursor.next_dfs().ok()??;
        let mut last = cursor.clone();
        while cursor.current()?.offset() <= inner {
            last = cursor.clone();
            if cursor.next_sibling().ok()?.is_none() {
                break;
            }
        }
        let entry = last.current()?;
        if entry.offset() >= inner {
            return found;
        }
        if entry.tag() == kind {
            found = Some(entry.offset());
        }
        cursor = last;
    }
}
