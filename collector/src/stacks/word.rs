//! A stack frame in one machine word, as the sampler and the tallies keep it.

use rankscope_format::records::{Mark, Place};

use crate::state::process::RoutineNames;

const ADDRESS_BITS: u32 = 44;
const ROUTINE: u64 = (1 << (64 - ADDRESS_BITS)) - 1;
const MARK: u64 = ROUTINE - 1;
const OPENER: u64 = ROUTINE - 2;
/// Module ids stay below this.
pub const MODULE_LIMIT: u32 = OPENER as u32;
const MARKS: [Mark; 7] =
    [Mark::Cut, Mark::Anonymous, Mark::Collector, Mark::Paused, Mark::Dropped, Mark::System, Mark::Team];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Word(pub u64);

impl Word {
    pub fn code(module: u32, address: u64) -> Word {
        Word(u64::from(module) << ADDRESS_BITS | address & ((1 << ADDRESS_BITS) - 1))
    }

    pub fn routine(routine: u16) -> Word {
        Word(ROUTINE << ADDRESS_BITS | u64::from(routine))
    }

    pub fn mark(mark: Mark) -> Word {
        Word(MARK << ADDRESS_BITS | mark as u64)
    }

    /// Stands for a whole stack, by its number, until the recorder spells that out.
    pub fn opener(index: u64) -> Word {
        Word(OPENER << ADDRESS_BITS | index)
    }

    pub fn as_opener(self) -> Option<u64> {
        (self.0 >> ADDRESS_BITS == OPENER).then_some(self.0 & ((1 << ADDRESS_BITS) - 1))
    }

    pub fn place(self, routine_name: RoutineNames) -> Place {
        let low = self.0 & ((1 << ADDRESS_BITS) - 1);
        match self.0 >> ADDRESS_BITS {
            ROUTINE => Place::Routine(routine_name(low as u16).to_owned()),
            MARK => Place::Mark(MARKS[low as usize]),
            module => Place::Code { module: module as u32, address: low },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_frame_comes_back_from_its_word() {
        let names = |routine| ["a", "b"][usize::from(routine)];
        for mark in MARKS {
            assert_eq!(Word::mark(mark).place(names), Place::Mark(mark));
        }
        assert_eq!(Word::routine(1).place(names), Place::Routine("b".into()));
        let (module, address) = (MODULE_LIMIT - 1, 0xFFF_FFFF_FFFF);
        assert_eq!(Word::code(module, address).place(names), Place::Code { module, address });
    }
}
