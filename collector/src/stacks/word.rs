//! A stack frame in one machine word, as the sampler and the tallies keep it.

use rankscope_format::records::{Mark, Place};

use crate::state::process::RoutineNames;

const ADDRESS_BITS: u32 = 44;
const ROUTINE: u64 = (1 << (64 - ADDRESS_BITS)) - 1;
const MARK: u64 = ROUTINE - 1;
const OPENER: u64 = ROUTINE - 2;
const FUNCTION: u64 = ROUTINE - 3;
/// Generated code has a whole address of 48 bits, and so takes sixteen of the values that tell the kinds apart.
const GENERATED: u64 = 0xFFFE;
const GENERATED_BITS: u32 = 48;
const LINE_BITS: u32 = 24;
/// Module ids stay below this.
pub const MODULE_LIMIT: u32 = (GENERATED << (GENERATED_BITS - ADDRESS_BITS)) as u32;
const MARKS: [Mark; 7] =
    [Mark::Cut, Mark::Anonymous, Mark::Collector, Mark::Paused, Mark::Dropped, Mark::System, Mark::Team];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Word(pub u64);

impl Word {
    pub fn code(module: u32, address: u64) -> Word {
        Word(u64::from(module) << ADDRESS_BITS | address & ((1 << ADDRESS_BITS) - 1))
    }

    /// A line of one of `functions`.
    pub fn function(id: u32, line: u32) -> Word {
        Word(
            FUNCTION << ADDRESS_BITS | u64::from(id) << LINE_BITS | u64::from(line).min((1 << LINE_BITS) - 1),
        )
    }

    /// Code in no binary, until the recorder names it.
    pub fn generated(address: u64) -> Word {
        Word(GENERATED << GENERATED_BITS | address & ((1 << GENERATED_BITS) - 1))
    }

    pub fn as_generated(self) -> Option<u64> {
        (self.0 >> GENERATED_BITS == GENERATED).then_some(self.0 & ((1 << GENERATED_BITS) - 1))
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
            FUNCTION => {
                Place::Line { function: (low >> LINE_BITS) as u32, line: low as u32 % (1 << LINE_BITS) }
            }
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
        assert_eq!(Word::function(99_999, 7).place(names), Place::Line { function: 99_999, line: 7 });
        assert_eq!(Word::generated(0xFFFF_0000_0001).as_generated(), Some(0xFFFF_0000_0001));
        let (module, address) = (MODULE_LIMIT - 1, 0xFFF_FFFF_FFFF);
        assert_eq!(Word::code(module, address).place(names), Place::Code { module, address });
    }
}
