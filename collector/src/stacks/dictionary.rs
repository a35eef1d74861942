//! Gives each stack its id in the profile. All stacks form one tree, and a stack's id is its innermost frame's.

use rankscope_format::records::{Frame, Function, Mark, Place, Record};
use rustc_hash::{FxHashMap, FxHashSet};

use super::modules::{self, Module};
use super::sites::Caller;
use super::word::Word;
use super::{functions, generated};
use crate::state::process::RoutineNames;
use crate::store::definitions::{Definitions, unless_empty};

/// Past this many frames the dictionary starts afresh and defines stacks again, which bounds
/// memory however long the run is.
const MOST_REMEMBERED_FRAMES: usize = 100_000;

pub struct Dictionary {
    routine_name: RoutineNames,
    /// By the id of its caller and its own word.
    frame_ids: FxHashMap<(Option<u32>, Word), u32>,
    caller_ids: FxHashMap<Caller, u32>,
    frames: Definitions<Frame>,
    module_ids: FxHashSet<u32>,
    new_module_ids: Vec<u32>,
    function_ids: FxHashSet<u32>,
    new_functions: Vec<(u32, Function)>,
    generated: generated::Map,
}

impl Dictionary {
    pub fn new(routine_name: RoutineNames) -> Dictionary {
        Dictionary {
            routine_name,
            frame_ids: FxHashMap::default(),
            caller_ids: FxHashMap::default(),
            frames: Definitions::default(),
            module_ids: FxHashSet::default(),
            new_module_ids: Vec::new(),
            function_ids: FxHashSet::default(),
            new_functions: Vec::new(),
            generated: generated::Map::default(),
        }
    }

    /// `stack` runs outermost first, and is not empty.
    pub fn id(&mut self, stack: &[Word]) -> u32 {
        let mut caller = None;
        for (depth, &word) in stack.iter().enumerate() {
            let word = match word.as_generated().map(|address| self.generated.function_at(address)) {
                None => word,
                Some(Some(function)) => function,
                Some(None) if depth + 1 == stack.len() => Word::mark(Mark::Anonymous),
                Some(None) => continue,
            };
            let known = self.frame_ids.get(&(caller, word)).copied();
            caller = Some(known.unwrap_or_else(|| self.define(caller, word)));
        }
        caller.expect("a stack has a frame")
    }

    #[inline(always)]
    pub fn id_of_caller(&mut self, caller: Caller) -> u32 {
        match self.caller_ids.get(&caller) {
            Some(&id) => id,
            None => self.define_caller(caller),
        }
    }

    #[cold]
    fn define_caller(&mut self, caller: Caller) -> u32 {
        let id = self.id(&caller.stack());
        self.caller_ids.insert(caller, id);
        id
    }

    fn define(&mut self, caller: Option<u32>, word: Word) -> u32 {
        let place = word.place(self.routine_name);
        if let Place::Code { module, .. } = place
            && self.module_ids.insert(module)
        {
            self.new_module_ids.push(module);
        }
        if let Place::Line { function: id, .. } = place
            && self.function_ids.insert(id)
        {
            self.new_functions.extend(functions::with_id(id).map(|function| (id, function.describe())));
        }
        let distance = caller.map_or(0, |caller| self.frames.next_id() - caller);
        let id = self.frames.define(Frame { caller: distance, place });
        self.frame_ids.insert((caller, word), id);
        id
    }

    /// The binaries, functions and frames that were first used since the last time. `used` gains those binaries.
    pub fn take_records(&mut self, used: &mut Vec<&'static Module>) -> impl Iterator<Item = Record> + use<> {
        if self.frame_ids.len() > MOST_REMEMBERED_FRAMES {
            self.frame_ids.clear();
        }
        let new_ids = std::mem::take(&mut self.new_module_ids);
        let new: Vec<_> = modules::seen().filter(|module| new_ids.contains(&module.id)).collect();
        let described = unless_empty(new.iter().map(|module| (module.id, module.describe())).collect());
        used.extend(new);
        self.generated.close();
        let functions = unless_empty(std::mem::take(&mut self.new_functions));
        [
            described.map(Record::Modules),
            functions.map(Record::Functions),
            self.frames.take().map(Record::Frames),
        ]
        .into_iter()
        .flatten()
    }
}
