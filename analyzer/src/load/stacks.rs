//! One writer's stacks, by its own ids.

use rankscope_format::records::{self, Defined, Record};
use rustc_hash::FxHashMap;

use super::ids::ById;
use crate::model::{Code, DefinitionId, ModuleId, Place, StackId};

/// Deeper stacks and regions than the collector ever writes.
pub const MAX_DEPTH: u16 = 4096;

#[derive(Default, Clone)]
pub struct Stacks {
    modules: FxHashMap<u32, ModuleId>,
    definitions: FxHashMap<u32, DefinitionId>,
    /// Each with its depth.
    stacks: ById<(StackId, u16)>,
}

impl Stacks {
    /// Takes a record of modules, functions or frames. `None` if they nest too deeply.
    pub fn define(&mut self, record: Record, code: &mut Code) -> Option<()> {
        match record {
            Record::Modules(modules) => {
                self.modules.extend(modules.into_iter().map(|(id, module)| (id, code.add_module(module))))
            }
            Record::Functions(functions) => self
                .definitions
                .extend(functions.into_iter().map(|(id, function)| (id, code.add_definition(function)))),
            Record::Frames(frames) => {
                for (id, frame) in (frames.first..=u32::MAX).zip(frames.items) {
                    self.define_frame(id, frame, code)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn define_frame(&mut self, id: u32, frame: records::Frame, code: &mut Code) -> Option<()> {
        let caller = (frame.caller != 0).then(|| id.wrapping_sub(frame.caller));
        let depth = caller.and_then(|caller| self.stacks.get(caller)).map_or(1, |caller| caller.1 + 1);
        if depth > MAX_DEPTH {
            return None;
        }
        let caller = caller.map(|caller| self.or_lost(caller, code));
        let place = match frame.place {
            records::Place::Code { module, address } => self
                .modules
                .get(&module)
                .filter(|_| address < 1 << 62)
                .map_or(Place::Lost, |&module| Place::Code(module, address)),
            records::Place::Routine(name) => Place::Routine(code.add_text(&name)),
            records::Place::Mark(mark) => Place::Mark(mark),
            records::Place::Line { function, line } => {
                self.definitions.get(&function).map_or(Place::Lost, |&function| Place::Line(function, line))
            }
        };
        self.stacks.define(id, (code.add_stack(caller, place), depth));
        Some(())
    }

    /// Defines each id as one of another writer's.
    pub fn borrow(&mut self, ids: Defined<u32>, other: &Stacks) {
        self.stacks.define_all(ids.first, ids.items.iter().map_while(|&id| other.stacks.get(id).copied()));
    }

    pub fn get(&self, id: u32) -> Option<StackId> {
        self.stacks.get(id).map(|&(stack, _)| stack)
    }

    pub fn or_lost(&self, id: u32, code: &mut Code) -> StackId {
        self.get(id).unwrap_or_else(|| code.add_stack(None, Place::Lost))
    }

    pub fn all(&self) -> ById<StackId> {
        self.stacks.map(|&(stack, _)| stack)
    }
}
