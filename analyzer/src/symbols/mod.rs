//! Names and lines for addresses, from the binaries and their debug files.

mod binary;
mod body;
mod clashes;
mod demangle;
mod dwarf;
mod functions;
pub(crate) mod python;

use std::path::Path;

use indexmap::IndexSet;
use rankscope_format::records::{Module, SourceFrame, Symbols};
use rayon::prelude::*;

use crate::model::{Code, Place, Profile, Source, VDSO, module_name, offset_name};
pub use binary::Binary;
pub use body::{Body, with_hottest_body};
use clashes::Identity;
pub(crate) use demangle::readable;
use functions::Functions;

/// A function's name, and the line in it.
#[derive(Default)]
struct Named {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    identity: Identity,
}

/// Names every address in the profile, and returns the names that had to be looked up.
pub(crate) fn name_addresses(profile: &mut Profile) -> Vec<Symbols> {
    let copies =
        if profile.path.is_dir() { &profile.path } else { profile.path.parent().unwrap_or(Path::new(".")) };
    let code = &mut profile.code;
    // Offsets that are stored already are looked up again if the binary's symbols have been installed since.
    let has_new_names = |module, addresses: &[u64]| {
        addresses.iter().any(|&address| code.sources(Place::Code(module, address)).is_empty())
            || Binary::matching(code.module(module)).is_ok_and(|binary| binary.debug_file().is_some())
    };
    let wanted =
        code.addresses(|place| code.shows_as_offset(place)).into_par_iter().filter(|(module, addresses)| {
            module_name(code.module(*module)) != VDSO && has_new_names(*module, addresses)
        });
    let results: Vec<_> = wanted
        .map(|(module, addresses)| (module, look_up(code.module(module), &addresses, copies)))
        .collect();
    let mut found = Vec::new();
    for (module, result) in results {
        match result {
            Ok(symbols) => found.push(symbols),
            Err(reason) => profile.unnamed.push((module, reason)),
        }
    }
    found.extend(python::look_up(code));
    for symbols in found.iter() {
        apply(symbols, code);
    }
    python::name_all(code);
    let constructs = profile.jobs.iter().flat_map(|job| &job.ranks).flat_map(|rank| &rank.constructs);
    for name in constructs.filter_map(|(_, tally)| tally.function.as_ref()) {
        code.add_function(name, "");
    }
    code.name_the_rest();
    // LLVM's runtime opens a region of its own, for helper threads.
    for rank in profile.jobs.iter_mut().flat_map(|job| &mut job.ranks) {
        rank.constructs
            .retain(|(site, tally)| tally.is_task || !code.frames(*site).any(|frame| code.is_openmp(frame)));
    }
    found
}

pub(crate) fn apply(symbols: &Symbols, code: &mut Code) {
    let module_name = module_name(&symbols.module);
    let module = code.add_module(symbols.module.clone());
    let string = |index: u32| symbols.strings.get(index as usize);
    for (address, frames) in &symbols.addresses {
        let source = |frame: &SourceFrame| {
            let function = code.add_function(string(frame.function)?, &module_name);
            Some(Source {
                function,
                file: frame.file.and_then(string).map(|file| code.add_text(file)),
                line: frame.line,
            })
        };
        let sources = frames.iter().filter_map(source).collect();
        code.name_place(Place::Code(module, *address), sources);
    }
}

/// Nearly every stack passes through it, and unpacking its lines would take half of the time after a program's end.
/// So its debug file gives only the names of its functions.
fn is_c_library(module: &Module) -> bool {
    let name = module_name(module);
    ["libc.so", "ld-linux"].iter().any(|start| name.starts_with(start))
}

/// `copies` is the profile's directory. The error says why the binary cannot be used.
fn look_up(module: &Module, addresses: &[u64], copies: &Path) -> Result<Symbols, String> {
    let binary = Binary::matching(module).or_else(|reason| Binary::copy_of(module, copies).ok_or(reason))?;
    let debug = binary.debug_file();
    let functions = Functions::of(&binary, debug.as_ref());
    let with_lines = debug.as_ref().filter(|_| !is_c_library(module));
    let mut all = dwarf::frames(with_lines.unwrap_or(&binary), addresses);
    for (&address, frames) in addresses.iter().zip(&mut all) {
        name_outermost(frames, address, &functions, module);
    }
    clashes::tell_apart(all.iter_mut().flatten());

    let mut strings = IndexSet::new();
    let mut index = |string: String| strings.insert_full(string).0 as u32;
    let mut stored = |frame: Named| {
        Some(SourceFrame {
            function: index(frame.function?),
            file: frame.file.map(&mut index),
            line: frame.line,
        })
    };
    let named = all.into_iter().map(|frames| frames.into_iter().filter_map(&mut stored).collect());
    let addresses = addresses.iter().copied().zip(named).collect();
    Ok(Symbols { module: module.clone(), strings: strings.into_iter().collect(), addresses })
}

/// The symbol has the namespaces that debug information leaves out of a static function's name.
fn name_outermost(frames: &mut Vec<Named>, address: u64, functions: &Functions, module: &Module) {
    if frames.is_empty() {
        frames.push(Named::default());
    }
    let from_debug = frames[0].function.take();
    if from_debug.is_none() {
        frames[0].identity = functions.identity(address);
    }
    let name = match (functions.symbol(address), from_debug) {
        (Some(symbol), Some(name)) if demangle::is_fortran_form_of(symbol, &name) => name,
        (Some(symbol), _) => demangle::readable(symbol),
        (None, Some(name)) => name,
        (None, None) => functions.stand_in(address, module),
    };
    // glibc inlines `__GI___libc_read` into `read`, which are one function to its users.
    let has_alias =
        |inner: &Named| inner.function.as_ref().is_some_and(|inner| demangle::is_alias_of(inner, &name));
    if frames.get(1).is_some_and(has_alias) {
        frames[0].identity = frames.remove(0).identity;
    }
    frames[0].function = Some(name);
}
