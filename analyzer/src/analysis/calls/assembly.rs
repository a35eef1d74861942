//! A function's instructions, with the samples on each.

use std::collections::BTreeMap;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, IntelFormatter};
use itertools::Itertools;

use super::Paths;
use super::source::{Listing, Row};
use crate::analysis::Scope;
use crate::model::{FunctionId, ModuleId, Place, module_name};
use crate::symbols::{self, Body};

/// Own and total weight, by address.
type Sampled = BTreeMap<u64, (u64, u64)>;

fn sampled(scope: &Scope, function: FunctionId) -> BTreeMap<ModuleId, Sampled> {
    let code = scope.code();
    let paths = Paths::of(scope);
    let stacks = scope
        .ranks
        .iter()
        .flat_map(|rank| paths.samples(scope, rank))
        .map(|(_, sample)| (sample.stack, sample.weight));
    let mut modules: BTreeMap<ModuleId, Sampled> = BTreeMap::new();
    for (stack, weight) in stacks.into_grouping_map().sum() {
        for (depth, place) in code.places(stack).enumerate().unique_by(|&(_, place)| place) {
            if let Place::Code(module, address) = place
                && code.sources(place).iter().any(|source| source.function == function)
            {
                let (own, total) = modules.entry(module).or_default().entry(address).or_default();
                *own += if depth == 0 { weight } else { 0 };
                *total += weight;
            }
        }
    }
    modules
}

/// Of a function that was inlined or copied, the body in which it took longest. The error says
/// why there is none.
pub fn assembly(scope: &Scope, function: FunctionId) -> Result<Listing, String> {
    let total = |sampled: &Sampled| sampled.values().map(|weights| weights.1).sum::<u64>();
    let (module, sampled) = sampled(scope, function)
        .into_iter()
        .max_by_key(|(_, sampled)| total(sampled))
        .ok_or("it has no code of its own")?;
    let module = scope.code().module(module);
    let weights = sampled.iter().map(|(&address, weights)| (address, weights.1));
    let rows = symbols::with_hottest_body(module, weights, |body| rows(body, &sampled))
        .map_err(|reason| format!("{} cannot be shown: {reason}", String::from_utf8_lossy(&module.path)))?;
    Ok(Listing { title: module_name(module), warning: None, rows })
}

fn rows(body: &Body, sampled: &Sampled) -> Vec<Row> {
    let instructions =
        Decoder::with_ip(64, body.bytes, body.range.start, DecoderOptions::NONE).into_iter().collect_vec();
    let positions = body.positions(&instructions.iter().map(|instruction| instruction.ip()).collect_vec());
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let row = |(at, instruction): (usize, &iced_x86::Instruction)| {
        let mut text = String::new();
        formatter.format(instruction, &mut text);
        if let Some(callee) = (instruction.flow_control() == FlowControl::Call)
            .then(|| body.name_at(instruction.near_branch_target()))
            .flatten()
        {
            text += &format!(" <{callee}>");
        }
        // A caller's address lies inside its call instruction.
        let weights = sampled.range(instruction.ip()..instruction.next_ip()).map(|(_, weights)| weights);
        let (own, total) = weights.fold((0, 0), |sum, weights| (sum.0 + weights.0, sum.1 + weights.1));
        let changed = at == 0 || positions[at] != positions[at - 1];
        let position = if changed { positions[at].clone() } else { String::new() };
        Row { label: format!("{:x}", instruction.ip()), own, total, text, position }
    };
    instructions.iter().enumerate().map(row).collect()
}
