//! The definitions that all locations share, as they are in the file.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::codes::{self, global, group, paradigm, value};
use super::records::Fields;

type Ordered<K, V> = IndexMap<K, V, FxBuildHasher>;

#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub ticks_per_second: u64,
    pub first_tick: u64,
}

/// A thread, or something else that has events.
#[derive(Clone, Copy)]
pub struct Location {
    pub kind: u8,
    pub events: u64,
    pub process: u32,
}

#[derive(Clone, Copy)]
pub struct Region {
    pub name: u32,
    pub symbol: u32,
    pub paradigm: u8,
}

#[derive(Default)]
pub struct Group {
    /// By their ranks in `MPI_COMM_WORLD`. `MPI_COMM_SELF` has none.
    pub members: Vec<u64>,
    pub is_self: bool,
    pub has_world_ranks: bool,
}

#[derive(Clone, Copy)]
pub struct Context {
    pub region: u32,
    pub line: u32,
    pub caller: u32,
}

#[derive(Default)]
pub struct Definitions {
    pub clock: Clock,
    strings: FxHashMap<u32, String>,
    /// The name of each node, and the node of each process.
    nodes: FxHashMap<u32, u32>,
    pub processes: Ordered<u32, u32>,
    pub locations: Ordered<u64, Location>,
    pub regions: Ordered<u32, Region>,
    /// By rank, the location that initialised MPI.
    pub world: Option<Vec<u64>>,
    pub groups: FxHashMap<u32, Group>,
    /// Each with its group, and an inter-communicator with its second.
    pub communicators: FxHashMap<u32, (u32, Option<u32>)>,
    /// The names of those metrics that count up.
    pub counters: Ordered<u32, u32>,
    pub metric_classes: FxHashMap<u32, Vec<u32>>,
    /// Each with its file and number.
    pub lines: FxHashMap<u32, (u32, u32)>,
    pub contexts: Ordered<u32, Context>,
}

impl Definitions {
    pub fn string(&self, id: u32) -> &str {
        self.strings.get(&id).map_or("", String::as_str)
    }

    pub fn host(&self, process: u32) -> Option<&str> {
        let name = self.string(*self.nodes.get(self.processes.get(&process)?)?);
        (!name.is_empty()).then_some(name)
    }

    pub fn take(&mut self, kind: u8, mut fields: Fields) -> Option<()> {
        match kind {
            global::CLOCK => {
                self.clock = Clock { ticks_per_second: fields.number()?, first_tick: fields.number()? }
            }
            global::STRING => {
                self.strings.insert(fields.id()?, fields.text()?);
            }
            global::SYSTEM_NODE => {
                self.nodes.insert(fields.id()?, fields.id()?);
            }
            global::PROCESS => {
                let (id, _name, _kind) = (fields.id()?, fields.id()?, fields.byte()?);
                self.processes.insert(id, fields.id()?);
            }
            global::LOCATION => {
                let (id, _name) = (fields.number()?, fields.id()?);
                let location =
                    Location { kind: fields.byte()?, events: fields.number()?, process: fields.id()? };
                self.locations.insert(id, location);
            }
            global::REGION => self.add_region(fields)?,
            global::GROUP => self.add_group(fields)?,
            global::COMMUNICATOR | global::INTER_COMMUNICATOR => {
                let (id, _name, first) = (fields.id()?, fields.id()?, fields.id()?);
                let second = if kind == global::INTER_COMMUNICATOR { Some(fields.id()?) } else { None };
                self.communicators.insert(id, (first, second));
            }
            global::METRIC_MEMBER => {
                let (id, name, _description, _source) =
                    (fields.id()?, fields.id()?, fields.id()?, fields.byte()?);
                let (mode, form, _base, exponent) =
                    (fields.byte()?, fields.byte()?, fields.byte()?, fields.number()?);
                if mode == codes::ACCUMULATED && matches!(form, value::UINT64 | value::INT64) && exponent == 0
                {
                    self.counters.insert(id, name);
                }
            }
            global::METRIC_CLASS => {
                let id = fields.id()?;
                let members = (0..fields.byte()?).map(|_| fields.id()).collect::<Option<_>>()?;
                self.metric_classes.insert(id, members);
            }
            global::SOURCE_LINE => {
                self.lines.insert(fields.id()?, (fields.id()?, fields.id()?));
            }
            global::CALLING_CONTEXT => {
                let id = fields.id()?;
                self.contexts
                    .insert(id, Context { region: fields.id()?, line: fields.id()?, caller: fields.id()? });
            }
            _ => {}
        }
        Some(())
    }

    fn add_region(&mut self, mut fields: Fields) -> Option<()> {
        let (id, name, _description, _old_role) = (fields.id()?, fields.id()?, fields.id()?, fields.byte()?);
        let (_file, _first_line, _last_line) = (fields.id()?, fields.id()?, fields.id()?);
        let (symbol, _role, paradigm) = (fields.id()?, fields.byte()?, fields.byte()?);
        self.regions.insert(id, Region { name, symbol, paradigm });
        Some(())
    }

    fn add_group(&mut self, mut fields: Fields) -> Option<()> {
        let (id, _name, _old_kind) = (fields.id()?, fields.id()?, fields.byte()?);
        let members = (0..fields.id()?).map(|_| fields.number()).collect::<Option<_>>()?;
        let (kind, paradigm, flags) = (fields.byte()?, fields.byte()?, fields.id()?);
        match (paradigm, kind) {
            (paradigm::MPI, group::LOCATIONS) => self.world = Some(members),
            (paradigm::MPI, group::RANKS | group::SELF) => {
                let has_world_ranks = flags & group::GLOBAL_MEMBERS != 0;
                self.groups.insert(id, Group { members, is_self: kind == group::SELF, has_world_ranks });
            }
            _ => {}
        }
        Some(())
    }
}
