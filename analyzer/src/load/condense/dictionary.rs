//! The stacks of all the writers of a file, which it then defines only once.

use std::hash::{BuildHasher, RandomState};

use rankscope_format::chunk;
use rankscope_format::records::{Defined, Record, SharedFrames};
use rustc_hash::FxHashMap;

use crate::load::stacks::Stacks;
use crate::model::Code;

/// More would lose too much to one damaged byte. A reader passes over the second copy, unless it needs it.
const MOST_WRITERS_ON_ONE_COPY: usize = 8;

pub struct Dictionary {
    /// The id of the writer that defines them.
    writer: u64,
    code: Code,
    /// Those of a file that has been condensed before, by their writers.
    pub earlier: FxHashMap<u64, Stacks>,
}

impl Dictionary {
    pub fn with_new_id() -> Dictionary {
        Dictionary {
            writer: RandomState::new().hash_one(()),
            code: Code::default(),
            earlier: FxHashMap::default(),
        }
    }

    /// Takes a record that defines some of a writer's stacks. `None` if it is malformed.
    pub fn add(&mut self, record: Record, stacks: &mut Stacks) -> Option<()> {
        match record {
            Record::SharedFrames(shared) => stacks.borrow(shared.ids, self.earlier.get(&shared.writer)?),
            record => stacks.define(record, &mut self.code)?,
        }
        Some(())
    }

    /// They go before the references of so many writers.
    pub fn chunks(&self, writers: usize) -> Vec<u8> {
        let mut out = Vec::new();
        chunk::Writer::new(self.writer).append_all(&self.code.as_records(), &mut out);
        out.repeat(if writers > MOST_WRITERS_ON_ONE_COPY { 2 } else { 1 })
    }

    /// What a writer has in place of its own definitions.
    pub fn references(&self, stacks: &Stacks) -> Vec<Record> {
        let runs = stacks.all().map(|stack| stack.index() as u32).into_runs().into_iter();
        let shared = |(first, items)| SharedFrames { writer: self.writer, ids: Defined { first, items } };
        runs.map(shared).map(Record::SharedFrames).collect()
    }
}
