//! What a trace says of the program's code: the callers of MPI, samples, and user functions.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_format::records::{GroupCount, Mark, Module, RegionTotals};

use super::codes::*;
use super::names::Names;
use super::records::{Callers, Site, Thread};
use crate::model::timeline::{Span, TimedSample};
use crate::model::{Code, Place, Region, Source, StackId};
use crate::symbols;

/// User functions inside more than this many others count as part of the last.
const DEEPEST: usize = 256;

/// `kinds` are the event types of the innermost function and of its line.
fn stack_of(callers: &Callers, kinds: (u64, u64), names: &Names, code: &mut Code) -> Option<StackId> {
    let module = code.add_module(Module::default());
    let unknown_binary = if kinds.0 == SAMPLED_FUNCTION { "(unknown)" } else { "" };
    let mut stack = None;
    for (level, &(function, line)) in callers.iter().enumerate().rev().filter(|(_, caller)| caller.0 != 0) {
        let name = names.whole(kinds.0 + level as u64, function);
        let name = name.filter(|name| !["Unresolved", "_NOT_Found"].contains(name));
        // A sample in unknown code is no sample of its caller's own.
        let Some(name) = name.or((kinds.0 == SAMPLED_FUNCTION && level == 0).then_some("(unresolved)"))
        else {
            continue;
        };
        // A line reads `71 (balance.F90, epoch2d)`.
        let position = names
            .whole(kinds.1 + level as u64, line)
            .and_then(|text| text.strip_suffix(')')?.split_once(" ("));
        let (file, binary) = position.map(|(_, place)| place.split_once(", ").unwrap_or((place, ""))).unzip();
        let line_number = position.and_then(|(number, _)| number.parse().ok()).filter(|&number| number > 0);
        let source = Source {
            function: code.add_function(
                &symbols::readable(name),
                binary.filter(|name| !name.is_empty()).unwrap_or(unknown_binary),
            ),
            file: line_number.and(file).map(|file| code.add_text(file)),
            line: line_number,
        };
        // Samples number their functions apart from MPI's callers.
        let place = Place::Code(module, u64::from(kinds.0 == SAMPLED_FUNCTION) << 63 ^ function << 32 ^ line);
        code.name_place(place, [source].into());
        stack = Some(code.add_stack(stack, place));
    }
    stack
}

pub fn call_site(site: &Site, names: &Names, code: &mut Code) -> StackId {
    let callers = stack_of(&site.callers, (CALLER + 1, CALLER_LINE + 1), names, code);
    let routine =
        names.values.get(&site.call).cloned().unwrap_or_else(|| format!("MPI call {}", site.call.1));
    let routine = Place::Routine(code.add_text(&routine));
    code.add_stack(callers, routine)
}

pub fn sampled_stack(callers: &Callers, names: &Names, code: &mut Code) -> StackId {
    let stack = stack_of(callers, (SAMPLED_FUNCTION, SAMPLED_LINE), names, code);
    stack.unwrap_or_else(|| code.add_stack(None, Place::Mark(Mark::Cut)))
}

pub fn samples(thread: &Thread, stacks: &[StackId]) -> Vec<TimedSample> {
    let in_order = thread.samples.iter().copied().sorted().collect_vec();
    let weight = crate::load::imported::sampling_period(in_order.iter().map(|&(at, _)| at));
    in_order
        .into_iter()
        .map(|(at, stack)| TimedSample { at, stack: stacks[stack as usize], weight })
        .collect()
}

struct Open {
    path: Arc<str>,
    begin: u64,
    in_others: u64,
}

/// The user functions of a thread, as regions. One that is not left by `end` is still open.
pub fn regions(thread: &Thread, names: &Names, end: u64) -> (Vec<Region>, Vec<Span>) {
    let mut totals: IndexMap<Arc<str>, RegionTotals> = IndexMap::new();
    let mut spans = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut too_deep = 0;
    let edges =
        thread.user_functions.iter().sorted_by_key(|edge| edge.0).map(|&(at, function)| (at, Some(function)));
    for (at, function) in edges.chain(std::iter::repeat_n((end, None), DEEPEST)) {
        match function {
            Some(1..) if open.len() == DEEPEST => too_deep += 1,
            Some(0) if too_deep > 0 => too_deep -= 1,
            Some(function @ 1..) => {
                let name =
                    names.whole(USER_FUNCTION, function).map_or(function.to_string(), symbols::readable);
                let path: Arc<str> = Region::path(open.last().map(|parent| &*parent.path), &name).into();
                // It has the first group of counts, which a trace leaves empty.
                let first = || RegionTotals {
                    span: (at, at),
                    counts: vec![GroupCount::default()],
                    ..RegionTotals::default()
                };
                totals.entry(path.clone()).or_insert_with(first);
                open.push(Open { path, begin: at, in_others: 0 });
            }
            Some(0) | None => {
                let Some(left) = open.pop() else { continue };
                let time = at - left.begin;
                let sums = &mut totals[&left.path];
                if function.is_some() {
                    sums.calls += 1;
                    sums.time += time;
                } else {
                    sums.open = Some(time);
                }
                sums.own_time += time - left.in_others;
                sums.span.1 = at;
                if let Some(parent) = open.last_mut() {
                    parent.in_others += time;
                }
                spans.push(Span { begin: left.begin, end: at, region: left.path });
            }
        }
    }
    spans.sort_by_key(|span| (span.begin, std::cmp::Reverse(span.end)));
    (totals.into_iter().map(|(path, totals)| Region { path, totals }).collect(), spans)
}
