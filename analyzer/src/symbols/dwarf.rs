//! Lines and inlined functions, from DWARF.

use std::borrow::Cow;
use std::collections::HashMap;
use std::convert::Infallible;

use addr2line::{Context, Frame};
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use rayon::prelude::*;

use super::binary::Binary;
use super::{Named, demangle};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// For each address, its function and then those inlined there. Empty where DWARF says nothing.
pub fn frames(file: &Binary, addresses: &[u64]) -> Vec<Vec<Named>> {
    let supplement = file.supplement();
    let own = sections(file);
    let shared = supplement.as_ref().map(sections);
    let context =
        Context::from_dwarf(own.borrow_with_sup(shared.as_ref(), |bytes| Reader::new(bytes, LittleEndian)))
            .ok();
    addresses
        .iter()
        .map(|&address| context.as_ref().and_then(|context| at(context, address)).unwrap_or_default())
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

/// Split DWARF's `.dwo` files are not read, which leaves lines but no inlined functions.
fn at(context: &Context<Reader>, address: u64) -> Option<Vec<Named>> {
    let mut found = context.find_frames(address).skip_all_loads().ok()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next().ok()? {
        let location = frame.location.as_ref();
        frames.push(Named {
            function: name(context, address, &frame),
            file: location.and_then(|location| location.file).map(str::to_owned),
            line: location.and_then(|location| location.line),
        });
    }
    frames.reverse();
    Some(frames)
}

fn name(context: &Context<Reader>, address: u64, frame: &Frame<Reader>) -> Option<String> {
    let function = frame.function.as_ref()?;
    let raw = function.raw_name().ok()?;
    let is_fortran = function
        .language
        .and_then(|language| language.static_string())
        .is_some_and(|name| name.contains("Fortran"));
    if raw == demangle::FORTRAN_MAIN {
        // The program's own name is in the entry, beside the name that the linker sees.
        let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
        let written =
            unit.entry(frame.dw_die_offset?).ok().and_then(|entry| entry.attr_value(gimli::DW_AT_name));
        return Some(
            written
                .and_then(|name| unit.attr_string(name).ok())
                .map_or(raw, |name| name.to_string_lossy())
                .into_owned(),
        );
    }
    Some(demangle::readable(raw.strip_suffix('_').filter(|_| is_fortran).unwrap_or(&raw)))
}
