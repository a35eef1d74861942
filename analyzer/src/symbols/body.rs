//! The machine code of one function.

use std::ops::Range;

use itertools::Itertools;
use rankscope_format::records::Module;

use super::{Binary, Functions, demangle, dwarf};
use crate::base::text;

pub struct Body<'a> {
    pub range: Range<u64>,
    pub bytes: &'a [u8],
    functions: &'a Functions<'a>,
    debug: &'a Binary,
}

impl Body<'_> {
    /// `solver.c:88` for each address, or nothing.
    pub fn positions(&self, addresses: &[u64]) -> Vec<String> {
        let position =
            |named: &super::Named| Some(format!("{}:{}", text::file_name(named.file.as_ref()?), named.line?));
        dwarf::frames(self.debug, addresses)
            .iter()
            .map(|frames| frames.last().and_then(position).unwrap_or_default())
            .collect()
    }

    pub fn name_at(&self, address: u64) -> Option<String> {
        self.functions.symbol(address).map(demangle::readable)
    }
}

/// Reads the function that holds the greatest sum of these weights, which are by address.
/// The error says why the binary cannot be used.
pub fn with_hottest_body<T>(
    module: &Module,
    weights: impl Iterator<Item = (u64, u64)>,
    read: impl FnOnce(&Body) -> T,
) -> Result<T, String> {
    let binary = Binary::matching(module)?;
    if binary.headers().header.e_machine != goblin::elf::header::EM_X86_64 {
        return Err("only x86-64 code is disassembled".into());
    }
    let debug = binary.debug_file();
    let functions = Functions::of(&binary, debug.as_ref());
    let sums = weights
        .filter_map(|(address, weight)| Some((functions.extent(address)?, weight)))
        .into_grouping_map()
        .sum();
    let (range, _) = sums
        .into_iter()
        .max_by_key(|(range, sum)| (*sum, range.start))
        .ok_or("nothing marks where the function ends")?;
    let bytes = binary.code(&range).ok_or("the function lies outside the file")?;
    Ok(read(&Body { range, bytes, functions: &functions, debug: debug.as_ref().unwrap_or(&binary) }))
}
