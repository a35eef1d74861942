//! The program's code: its binaries, the stacks seen in it, and the names of their frames.
//! Each is stored once for all ranks.

use std::hash::Hash;

use indexmap::IndexSet;
use rankscope_format::records::{self, Defined, Mark, Module, Record};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::base::text;

type Set<T> = IndexSet<T, FxBuildHasher>;

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}
ids!(TextId, ModuleId, DefinitionId, FunctionId, StackId);

impl StackId {
    #[inline]
    pub(crate) fn at(index: usize) -> StackId {
        StackId(index as u32)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Code(ModuleId, u64),
    /// In a function that is in no binary. The line is 0 if it has none.
    Line(DefinitionId, u32),
    Routine(TextId),
    Mark(Mark),
    /// The frame's definition was in a damaged chunk.
    Lost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: TextId,
    /// The file name of its binary; `MPI` for a routine; empty for what is not code.
    pub module: TextId,
}

/// Whose code a Python function is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    User,
    Package,
    /// The standard library's.
    Python,
}

impl Owner {
    pub fn of(path: &str) -> Owner {
        const PACKAGES: [&str; 2] = ["/site-packages/", "/dist-packages/"];
        const STANDARD: [&str; 2] = ["/lib/python3.", "/lib64/python3."];
        if PACKAGES.iter().any(|folder| path.contains(folder)) {
            Owner::Package
        } else if path.starts_with("<frozen ") || STANDARD.iter().any(|folder| path.contains(folder)) {
            Owner::Python
        } else {
            Owner::User
        }
    }
}

/// A function, and the line in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source {
    pub function: FunctionId,
    pub file: Option<TextId>,
    pub line: Option<u32>,
}

impl Source {
    /// With no line.
    pub fn of(function: FunctionId) -> Source {
        Source { function, file: None, line: None }
    }
}

#[derive(Default)]
pub struct Code {
    texts: Set<Box<str>>,
    modules: Set<Module>,
    /// Those of the functions that are in no binary.
    definitions: Set<records::Function>,
    functions: Set<Function>,
    owners: FxHashMap<FunctionId, Owner>,
    /// The names of the binaries that come with Python or with its packages.
    packaged: FxHashSet<TextId>,
    stacks: Set<(Option<StackId>, Place)>,
    /// A place's function, then those inlined there.
    sources: FxHashMap<Place, Box<[Source]>>,
}

/// What one `Code`'s ids have become in another.
pub struct Renumbering {
    texts: Vec<TextId>,
    stacks: Vec<StackId>,
}

impl Renumbering {
    pub fn text(&self, id: TextId) -> TextId {
        self.texts[id.index()]
    }

    pub fn stack(&self, id: StackId) -> StackId {
        self.stacks[id.index()]
    }
}

pub fn module_name(module: &Module) -> String {
    text::file_name(&String::from_utf8_lossy(&module.path)).to_owned()
}

/// The name of code that has no symbol.
pub fn offset_name(module: &str, address: u64) -> String {
    if module == VDSO { module.to_owned() } else { format!("{module}+{address:#x}") }
}

/// The kernel's own code in each process, which is in no file.
pub const VDSO: &str = "[vdso]";

/// Ends the name of a stub through which one binary calls another.
pub const PLT: &str = "(PLT)";

fn intern<T: Hash + Eq>(set: &mut Set<T>, item: T) -> u32 {
    set.insert_full(item).0 as u32
}

impl Code {
    pub const OFF_CPU: &str = "(off CPU)";
    pub const UNSAMPLED: &str = "(unsampled)";
    const MINOR: &str = "(minor functions)";
    const OPENMP: &str = "(OpenMP runtime)";

    pub fn add_text(&mut self, text: &str) -> TextId {
        TextId(
            self.texts
                .get_index_of(text)
                .map_or_else(|| intern(&mut self.texts, text.into()), |index| index as u32),
        )
    }

    pub fn add_module(&mut self, module: Module) -> ModuleId {
        ModuleId(intern(&mut self.modules, module))
    }

    pub fn find_module(&self, module: &Module) -> Option<ModuleId> {
        self.modules.get_index_of(module).map(|index| ModuleId(index as u32))
    }

    pub fn add_definition(&mut self, function: records::Function) -> DefinitionId {
        DefinitionId(intern(&mut self.definitions, function))
    }

    pub fn definitions(&self) -> impl Iterator<Item = &records::Function> {
        self.definitions.iter()
    }

    /// Each definition in order, with its name, its module and, if it is Python, its owner.
    pub fn name_definitions(&mut self, names: Vec<(String, String, Option<Owner>)>) {
        let mut sources = Vec::new();
        for (index, (name, module, owner)) in names.into_iter().enumerate() {
            let function = self.add_function(&name, &module);
            self.owners.extend(owner.map(|owner| (function, owner)));
            let file = self.definitions[index].file.clone();
            sources.push(Source { function, file: owner.map(|_| self.add_text(&file)), line: None });
        }
        for &(_, place) in &self.stacks {
            if let Place::Line(definition, line) = place {
                let source = Source { line: (line > 0).then_some(line), ..sources[definition.index()] };
                self.sources.insert(place, [source].into());
            }
        }
    }

    /// `None` unless it is a Python function.
    pub fn owner(&self, function: FunctionId) -> Option<Owner> {
        self.owners.get(&function).copied()
    }

    /// Under Python, native code is the user's only if it has lines, and does not come with a package.
    pub fn is_users_extension(&self, frame: Source) -> bool {
        frame.line.is_some() && !self.packaged.contains(&self.functions[frame.function.index()].module)
    }

    pub fn has_python(&self) -> bool {
        !self.owners.is_empty()
    }

    pub fn add_function(&mut self, name: &str, module: &str) -> FunctionId {
        let function = Function { name: self.add_text(name), module: self.add_text(module) };
        FunctionId(intern(&mut self.functions, function))
    }

    pub fn add_stack(&mut self, caller: Option<StackId>, place: Place) -> StackId {
        StackId(intern(&mut self.stacks, (caller, place)))
    }

    /// Adds the stacks of another, which has no names yet.
    pub fn absorb(&mut self, other: Code) -> Renumbering {
        let modules: Vec<ModuleId> =
            other.modules.into_iter().map(|module| self.add_module(module)).collect();
        let definitions: Vec<DefinitionId> =
            other.definitions.into_iter().map(|function| self.add_definition(function)).collect();
        let mut ids = Renumbering {
            texts: other.texts.iter().map(|text| self.add_text(text)).collect(),
            stacks: Vec::new(),
        };
        self.stacks.reserve(other.stacks.len().saturating_sub(self.stacks.len()));
        for (caller, place) in other.stacks {
            let place = match place {
                Place::Code(module, address) => Place::Code(modules[module.index()], address),
                Place::Routine(name) => Place::Routine(ids.text(name)),
                Place::Line(definition, line) => Place::Line(definitions[definition.index()], line),
                other => other,
            };
            ids.stacks.push(self.add_stack(caller.map(|caller| ids.stack(caller)), place));
        }
        ids
    }

    /// The records that define all its stacks, each with its index for an id.
    pub(crate) fn as_records(&self) -> [Record; 3] {
        let frame = |(id, &(caller, place)): (u32, &(Option<StackId>, Place))| records::Frame {
            caller: caller.map_or(0, |caller| id - caller.0),
            place: match place {
                Place::Code(module, address) => records::Place::Code { module: module.0, address },
                Place::Line(definition, line) => records::Place::Line { function: definition.0, line },
                Place::Routine(name) => records::Place::Routine(self.text(name).into()),
                Place::Mark(mark) => records::Place::Mark(mark),
                Place::Lost => records::Place::Code { module: u32::MAX, address: 0 },
            },
        };
        [
            Record::Modules((0..).zip(self.modules.iter().cloned()).collect()),
            Record::Functions((0..).zip(self.definitions.iter().cloned()).collect()),
            Record::Frames(Defined { first: 0, items: (0..).zip(&self.stacks).map(frame).collect() }),
        ]
    }

    pub fn name_place(&mut self, place: Place, sources: Box<[Source]>) {
        if !sources.is_empty() {
            self.sources.insert(place, sources);
        }
    }

    /// Whether it has no name, or one that [`offset_name`] made.
    pub fn shows_as_offset(&self, place: Place) -> bool {
        self.sources(place).first().is_none_or(|source| self.is_offset(source.function))
    }

    pub fn is_offset(&self, function: FunctionId) -> bool {
        self.name(function)
            .strip_prefix(self.module_name(function))
            .is_some_and(|rest| rest.starts_with("+0x"))
    }

    /// The addresses in stacks, by binary.
    pub fn addresses(&self, is_wanted: impl Fn(Place) -> bool) -> Vec<(ModuleId, Vec<u64>)> {
        let mut addresses = vec![std::collections::BTreeSet::new(); self.modules.len()];
        for &(_, place) in &self.stacks {
            if let Place::Code(module, address) = place
                && is_wanted(place)
            {
                addresses[module.index()].insert(address);
            }
        }
        let by_module = (0..).map(ModuleId).zip(addresses).filter(|(_, addresses)| !addresses.is_empty());
        by_module.map(|(module, addresses)| (module, addresses.into_iter().collect())).collect()
    }

    /// Gives a name to every place that still lacks one, so that `sources` always has an answer.
    pub fn name_the_rest(&mut self) {
        self.add_function(Code::MINOR, "");
        self.add_function(Code::OPENMP, "");
        for index in (0..self.modules.len()).filter(|_| self.has_python()).collect::<Vec<_>>() {
            let module = module_name(&self.modules[index]);
            let whole = self.add_function(&module, &module);
            if Owner::of(&String::from_utf8_lossy(&self.modules[index].path)) != Owner::User {
                self.packaged.insert(self.functions[whole.index()].module);
            }
        }
        for index in 0..self.stacks.len() {
            let place = self.stacks[index].1;
            if !self.sources.contains_key(&place) {
                let (name, module) = self.default_name(place);
                let function = self.add_function(&name, &module);
                self.name_place(place, [Source::of(function)].into());
            }
        }
    }

    fn default_name(&self, place: Place) -> (String, String) {
        let name = match place {
            Place::Code(module, address) => {
                let module = module_name(self.module(module));
                return (offset_name(&module, address), module);
            }
            Place::Line(definition, _) => &self.definitions[definition.index()].name,
            Place::Routine(name) => return (self.text(name).into(), "MPI".into()),
            Place::Lost => "(lost)",
            Place::Mark(Mark::Cut) => "(callers unknown)",
            Place::Mark(Mark::Anonymous) => "(generated code)",
            Place::Mark(Mark::Collector) => "(rankscope)",
            Place::Mark(Mark::Paused) => "(paused)",
            Place::Mark(Mark::Dropped) => "(dropped)",
            Place::Mark(Mark::System) => "(system)",
            Place::Mark(Mark::Team) => "(worker thread)",
        };
        (name.into(), String::new())
    }

    pub fn text(&self, id: TextId) -> &str {
        &self.texts[id.index()]
    }

    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }

    /// What stands for the functions below `--min-share`.
    pub fn minor_functions(&self) -> Option<FunctionId> {
        self.stand_in(Code::MINOR)
    }

    /// What stands for all the functions of an OpenMP runtime.
    pub fn openmp_runtime(&self) -> Option<FunctionId> {
        self.stand_in(Code::OPENMP)
    }

    pub fn is_openmp(&self, frame: Source) -> bool {
        ["libgomp", "libomp", "libiomp"]
            .iter()
            .any(|runtime| self.module_name(frame.function).starts_with(runtime))
    }

    /// If a stack ends inside an OpenMP runtime, or in what that spins and sleeps with: how many frames lie below the runtime's.
    pub fn below_openmp(&self, innermost_first: impl Iterator<Item = Source>) -> Option<usize> {
        const WAITING: [&str; 8] =
            ["syscall", "sched_yield", "futex", "pthread_", "[vdso]", "clock_gettime", "(rankscope)", PLT];
        let is_waiting = |frame: &Source| WAITING.iter().any(|name| self.name(frame.function).contains(name));
        innermost_first
            .enumerate()
            .find(|(_, frame)| self.is_openmp(*frame) || !is_waiting(frame))
            .filter(|(_, frame)| self.is_openmp(*frame))
            .map(|(below, _)| below)
    }

    /// What stands for all the nameless functions of this one's binary, under Python.
    pub fn whole_binary(&self, function: FunctionId) -> Option<FunctionId> {
        let module = self.functions[function.index()].module;
        self.functions.get_index_of(&Function { name: module, module }).map(|index| FunctionId(index as u32))
    }

    /// A function of no module.
    pub(crate) fn stand_in(&self, name: &str) -> Option<FunctionId> {
        let text = |text| self.texts.get_index_of(text).map(|index| TextId(index as u32));
        let function = Function { name: text(name)?, module: text("")? };
        self.functions.get_index_of(&function).map(|index| FunctionId(index as u32))
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn functions(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.functions.len() as u32).map(FunctionId)
    }

    pub fn name(&self, function: FunctionId) -> &str {
        self.text(self.functions[function.index()].name)
    }

    pub fn module_name(&self, function: FunctionId) -> &str {
        self.text(self.functions[function.index()].module)
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> + use<> {
        (0..self.stacks.len() as u32).map(StackId)
    }

    /// Where an MPI routine was called.
    pub fn caller(&self, site: StackId) -> Option<Source> {
        self.frames(site).nth(1)
    }

    /// The innermost frame's name, which for a call site is the routine's.
    pub fn innermost(&self, stack: StackId) -> &str {
        self.frames(stack).next().map_or("", |frame| self.name(frame.function))
    }

    /// Whether a frame is the program's own to change.
    pub fn is_programs(&self, frame: Source) -> bool {
        const SYSTEM: [&str; 18] = [
            "libmpi",
            "libopen-",
            "mca_",
            "libc.",
            "libc-",
            "libm.",
            "libm-",
            "libmvec",
            "ld-",
            "[vdso]",
            "libstdc++",
            "libgomp",
            "libomp",
            "libgfortran",
            "libjemalloc",
            "libtcmalloc",
            "libmimalloc",
            "libtbbmalloc",
        ];
        let name = self.name(frame.function);
        let module = self.module_name(frame.function);
        if let Some(owner) = self.owner(frame.function) {
            return owner != Owner::Python;
        }
        !module.is_empty()
            && !SYSTEM.iter().any(|system| module.starts_with(system))
            && !["std::", "core::", "alloc::", "<alloc::", "__rustc::", "__rust_", "__gnu_cxx::"]
                .iter()
                .any(|start| name.starts_with(start))
            && !name.ends_with(PLT)
    }

    /// The innermost frame that is the program's own to change. `None` inside MPI or OpenMP.
    pub fn blame(&self, stack: StackId) -> Option<Source> {
        if !self.places(stack).all(|place| !matches!(place, Place::Routine(_))) {
            return None;
        }
        if self.below_openmp(self.frames(stack)).is_some() {
            return None;
        }
        self.frames(stack).find(|&frame| self.is_programs(frame)).or_else(|| self.frames(stack).next())
    }

    pub fn is_in_collector(&self, stack: StackId) -> bool {
        self.places(stack).next() == Some(Place::Mark(Mark::Collector))
    }

    /// The function of a system library that the program called, or else the program's innermost. `None` if it has no name.
    pub fn hot_function(&self, stack: StackId) -> Option<FunctionId> {
        let called = self.frames(stack).take_while(|&frame| !self.is_programs(frame)).last();
        let function = called.or_else(|| self.frames(stack).next())?.function;
        (!self.is_offset(function) && !self.name(function).ends_with(PLT)).then_some(function)
    }

    /// A stack, then the stacks of its callers.
    pub fn callers(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(stack), |stack| self.stacks[stack.index()].0)
    }

    /// Innermost first.
    pub fn places(&self, stack: StackId) -> impl Iterator<Item = Place> {
        let node = |stack: StackId| self.stacks[stack.index()];
        std::iter::successors(Some(node(stack)), move |&(caller, _)| caller.map(node)).map(|(_, place)| place)
    }

    /// The function at a place, then those inlined there. Never empty for a place in a stack.
    pub fn sources(&self, place: Place) -> &[Source] {
        self.sources.get(&place).map_or(&[], |sources| sources)
    }

    /// Innermost first, with inlined functions.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = Source> {
        self.places(stack).flat_map(|place| self.sources(place).iter().rev().copied())
    }

    /// `solve (solver.c:88)`, or the function alone where there is no line.
    pub fn describe(&self, source: Source) -> String {
        let function = self.name(source.function);
        self.position(source)
            .map_or_else(|| function.to_owned(), |position| format!("{function} ({position})"))
    }

    pub fn file(&self, source: Source) -> Option<&str> {
        source.file.map(|file| self.text(file))
    }

    /// `solver.c:88`.
    pub fn position(&self, source: Source) -> Option<String> {
        Some(format!("{}:{}", text::file_name(self.text(source.file?)), source.line?))
    }
}
