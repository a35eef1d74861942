//! Gives the trace's regions and calling contexts their places in the profile's code.

use rankscope_format::records::Module;
use rustc_hash::FxHashMap;

use super::codes::{UNDEFINED, paradigm};
use super::definitions::{self, Definitions};
use crate::model::timeline::Kind;
use crate::model::{Code, Place, Source, StackId};
use crate::symbols;

/// Regions and contexts inside more than so many others count as part of the last.
pub const DEEPEST: usize = 256;
/// A trace does not say which binary a function is in.
const BINARY: &str = "(unknown)";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Function,
    /// A region that the user has marked.
    Marked,
    Init,
    Finalize,
    Mpi(Kind),
}

impl Role {
    pub fn is_mpi(self) -> bool {
        !matches!(self, Role::Function | Role::Marked)
    }
}

#[derive(Clone, Copy)]
pub struct Named {
    pub place: Place,
    pub role: Role,
}

#[derive(Clone, Copy)]
pub struct Context {
    pub stack: StackId,
    pub role: Role,
    depth: usize,
}

pub struct Names {
    pub regions: FxHashMap<u32, Named>,
    pub contexts: FxHashMap<u32, Context>,
    /// These stand for the time in no region, that in which measuring was off, and that in which the tracer wrote.
    pub outside: StackId,
    pub paused: StackId,
    pub flush: StackId,
}

/// EZTrace gives its MPI regions no paradigm, and those from Fortran the names of the binding's symbols.
fn routine(name: &str, paradigm: u8) -> Option<String> {
    let rest = name.get(..4).filter(|start| start.eq_ignore_ascii_case("MPI_")).map(|_| &name[4..])?;
    let is_users_function =
        matches!(paradigm, paradigm::COMPILER | paradigm::SAMPLING) && !name.starts_with("MPI_");
    let (first, rest) = rest.trim_end_matches('_').split_at_checked(1).filter(|_| !is_users_function)?;
    Some(format!("MPI_{}{rest}", first.to_uppercase()))
}

fn role_of(routine: &str) -> Role {
    match routine {
        "MPI_Init" | "MPI_Init_thread" => Role::Init,
        "MPI_Finalize" => Role::Finalize,
        _ => Role::Mpi(Kind::of_routine(routine)),
    }
}

/// `line` is the id of a source line.
fn name(
    definitions: &Definitions,
    id: u32,
    region: definitions::Region,
    line: u32,
    code: &mut Code,
) -> Named {
    let name = definitions.string(region.name);
    if let Some(routine) = routine(name, region.paradigm) {
        return Named { place: Place::Routine(code.add_text(&routine)), role: role_of(&routine) };
    }
    let symbol = definitions.string(region.symbol);
    let is_compiled = region.paradigm == paradigm::COMPILER && !symbol.is_empty();
    let function =
        code.add_function(&if is_compiled { symbols::readable(symbol) } else { name.into() }, BINARY);
    let position = definitions.lines.get(&line).filter(|&&(_, number)| number > 0);
    let file = position.map(|&(file, _)| code.add_text(definitions.string(file)));
    let place = Place::Code(code.add_module(Module::default()), u64::from(id) << 32 | u64::from(line));
    code.name_place(place, [Source { function, file, line: position.map(|&(_, number)| number) }].into());
    Named { place, role: if region.paradigm == paradigm::USER { Role::Marked } else { Role::Function } }
}

fn pseudo_function(name: &str, address: u64, code: &mut Code) -> StackId {
    let place = Place::Code(code.add_module(Module::default()), address);
    let function = code.add_function(name, "");
    code.name_place(place, [Source::of(function)].into());
    code.add_stack(None, place)
}

impl Names {
    /// `None` if a context refers to something that is not defined before it.
    pub fn new(definitions: &Definitions, code: &mut Code) -> Option<Names> {
        let regions = definitions.regions.iter();
        let regions =
            regions.map(|(&id, &region)| (id, name(definitions, id, region, UNDEFINED, code))).collect();
        let mut contexts = FxHashMap::<u32, Context>::default();
        for (&id, context) in &definitions.contexts {
            let caller =
                if context.caller == UNDEFINED { None } else { Some(*contexts.get(&context.caller)?) };
            let region = *definitions.regions.get(&context.region)?;
            let Named { place, role } = name(definitions, context.region, region, context.line, code);
            let own = match caller {
                Some(caller) if caller.role.is_mpi() || caller.depth >= DEEPEST && !role.is_mpi() => caller,
                _ => {
                    let stack = code.add_stack(caller.map(|caller| caller.stack), place);
                    Context { stack, role, depth: caller.map_or(0, |caller| caller.depth + 1) }
                }
            };
            contexts.insert(id, own);
        }
        let flush = Place::Routine(code.add_text("(buffer flush)"));
        Some(Names {
            regions,
            contexts,
            outside: pseudo_function("(outside all regions)", u64::MAX, code),
            paused: code.add_stack(None, Place::Mark(rankscope_format::records::Mark::Paused)),
            flush: code.add_stack(None, flush),
        })
    }
}
