//! The stacks of all the writers of a file, which it then defines only once.

use std::hash::{DefaultHasher, Hash, Hasher};

use rankscope_format::chunk;
use rankscope_format::records::{Defined, Record, SharedFrames};
use rustc_hash::FxHashMap;

use crate::load::files::Contents;
use crate::load::stacks::Stacks;
use crate::model::Code;

/// Fewer gain little from sharing, and each keeps its own stacks.
const FEWEST_WRITERS: usize = 9;

pub struct Dictionary {
    /// The id of the writer that defines them.
    writer: u64,
    code: Code,
    /// Those of a file that has been condensed before, by their writers.
    pub earlier: FxHashMap<u64, Stacks>,
}

/// It follows from the file, so that whoever condenses that writes the same bytes.
fn id_for(file: &Contents) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (id, writer) in &file.writers {
        (id, writer.next_sequence).hash(&mut hasher);
    }
    hasher.finish()
}

impl Dictionary {
    /// An empty one.
    pub fn if_worthwhile(file: &Contents) -> Option<Dictionary> {
        let is_worthwhile = file.writers.len() >= FEWEST_WRITERS || !file.shared_stacks.is_empty();
        is_worthwhile.then(|| Dictionary {
            writer: id_for(file),
            code: Code::default(),
            earlier: FxHashMap::default(),
        })
    }

    /// Takes a record that defines some of a writer's stacks. `None` if it is malformed.
    pub fn add(&mut self, record: Record, stacks: &mut Stacks) -> Option<()> {
        match record {
            Record::SharedFrames(shared) => stacks.borrow(shared.ids, self.earlier.get(&shared.writer)?),
            record => stacks.define(record, &mut self.code)?,
        }
        Some(())
    }

    /// They go before the writers' references, and twice, since one damaged byte would else cost them all their calls.
    pub fn chunks(&self) -> Vec<u8> {
        let mut out = Vec::new();
        chunk::Writer::new(self.writer).append_all(&self.code.as_records(), &mut out);
        out.repeat(2)
    }

    /// What a writer has in place of its own definitions.
    pub fn references(&self, stacks: &Stacks) -> Vec<Record> {
        let runs = stacks.all().map(|stack| stack.index() as u32).into_runs().into_iter();
        let shared = |(first, items)| SharedFrames { writer: self.writer, ids: Defined { first, items } };
        runs.map(shared).map(Record::SharedFrames).collect()
    }
}
