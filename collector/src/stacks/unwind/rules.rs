//! Finds the rule for one frame in `.eh_frame` and applies it.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, Evaluation, EvaluationResult,
    FrameDescriptionEntry, NativeEndian, Piece, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, UnwindTableRow, Value,
};

use crate::stacks::modules::Module;
use crate::sys::arch::{self, REGISTERS, RETURN_ADDRESS, Registers, STACK_POINTER};
use crate::sys::checked::Memory;

type Slice = EndianSlice<'static, NativeEndian>;
type Row = UnwindTableRow<usize, Fixed>;

/// gimli's working storage, on the stack.
struct Fixed;

impl gimli::UnwindContextStorage<usize> for Fixed {
    type Rules = [(Register, RegisterRule<usize>); 48];
    type Stack = [Row; 4];
}

impl gimli::EvaluationStorage<Slice> for Fixed {
    type Stack = [Value; 16];
    type ExpressionStack = [(Slice, Slice); 1];
    type Result = [Piece<Slice>; 1];
}

pub enum Step {
    Called(Registers),
    /// The frame was a signal's, and these registers are those it interrupted.
    Interrupted(Registers),
    Outermost,
}

/// The usual shape of a rule, small enough to cache: the frame's address is a register plus an
/// offset, and some registers were saved at offsets from it. It has no padding.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Simple {
    offset: i32,
    register: u16,
    count: u8,
    outermost: u8,
    saved: [[i16; 2]; 12],
}

impl Simple {
    fn of(row: &Row) -> Option<Simple> {
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let mut simple =
            Simple { offset: offset.try_into().ok()?, register: register.0, ..Simple::default() };
        for (register, rule) in row.registers().filter(|(register, _)| usize::from(register.0) < REGISTERS) {
            match *rule {
                RegisterRule::Offset(offset) => {
                    *simple.saved.get_mut(usize::from(simple.count))? =
                        [register.0 as i16, offset.try_into().ok()?];
                    simple.count += 1;
                }
                RegisterRule::Undefined if register.0 == RETURN_ADDRESS => simple.outermost = 1,
                RegisterRule::Undefined | RegisterRule::SameValue => {}
                _ => return None,
            }
        }
        Some(simple)
    }

    pub fn apply(&self, registers: &Registers, memory: &mut Memory) -> Option<Step> {
        if self.outermost != 0 {
            return Some(Step::Outermost);
        }
        let frame = registers.values.get(usize::from(self.register))?.wrapping_add_signed(self.offset.into());
        let mut values = registers.values;
        values[usize::from(STACK_POINTER)] = frame;
        for &[register, offset] in self.saved.get(..usize::from(self.count))? {
            *values.get_mut(register as usize)? = memory.word(frame.wrapping_add_signed(offset.into()))?;
        }
        Some(Step::Called(caller(values)))
    }
}

fn caller(values: [u64; REGISTERS]) -> Registers {
    Registers { pc: arch::plain_address(values[usize::from(RETURN_ADDRESS)]), values }
}

/// The rules of one function.
struct Entry {
    section: EhFrame<Slice>,
    bases: BaseAddresses,
    entry: FrameDescriptionEntry<Slice>,
}

impl Entry {
    fn around(module: &Module, address: u64) -> Option<Entry> {
        let index = &module.eh_frame_hdr;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.start);
        let bytes = module.image.bytes_from(index.start)?.get(..(index.end - index.start) as usize)?;
        let index = EhFrameHdr::new(bytes, NativeEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let bases = bases.set_eh_frame(start);
        let mut section = EhFrame::new(module.image.bytes_from(start)?, NativeEndian);
        section.set_vendor(arch::VENDOR);
        let entry =
            index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
        Some(Entry { section, bases, entry })
    }
}

/// `None` where the code has no rule.
pub fn function_around(module: &Module, address: u64) -> Option<std::ops::Range<u64>> {
    let entry = Entry::around(module, address)?.entry;
    Some(entry.initial_address()..entry.end_address())
}

/// `None` where the code has no rule, or the rule leads to unreadable memory.
pub fn step(
    module: &Module,
    address: u64,
    registers: &Registers,
    memory: &mut Memory,
    remember: impl FnOnce(Simple),
) -> Option<Step> {
    let Entry { section, bases, entry } = Entry::around(module, address)?;
    let mut context = UnwindContext::<usize, Fixed>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    if let Some(simple) = Simple::of(row).filter(|_| !entry.is_signal_trampoline()) {
        remember(simple);
        return simple.apply(registers, memory);
    }
    let mut general = General { section: &section, encoding: entry.cie().encoding(), registers, memory };
    let caller = general.apply(row)?;
    Some(if entry.is_signal_trampoline() { Step::Interrupted(caller) } else { Step::Called(caller) })
}

/// Applies any rule, such as those of signal frames, realigned stacks and the PLT.
struct General<'a> {
    section: &'a EhFrame<Slice>,
    encoding: Encoding,
    registers: &'a Registers,
    memory: &'a mut Memory,
}

impl General<'_> {
    fn apply(&mut self, row: &Row) -> Option<Registers> {
        let frame = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.value(register)?.wrapping_add_signed(offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None)?,
        };
        let mut values = self.registers.values;
        values[usize::from(STACK_POINTER)] = frame;
        for (register, rule) in row.registers() {
            let Some(value) = values.get_mut(usize::from(register.0)) else { continue };
            *value = match *rule {
                RegisterRule::Offset(offset) => self.memory.word(frame.wrapping_add_signed(offset))?,
                RegisterRule::ValOffset(offset) => frame.wrapping_add_signed(offset),
                RegisterRule::Register(other) => self.value(other)?,
                RegisterRule::Expression(expression) => {
                    let address = self.evaluate(expression, Some(frame))?;
                    self.memory.word(address)?
                }
                RegisterRule::ValExpression(expression) => self.evaluate(expression, Some(frame))?,
                RegisterRule::Undefined if register.0 == RETURN_ADDRESS => return None,
                _ => continue,
            };
        }
        Some(caller(values))
    }

    fn value(&self, register: Register) -> Option<u64> {
        self.registers.values.get(usize::from(register.0)).copied()
    }

    fn evaluate(&mut self, expression: UnwindExpression<usize>, frame: Option<u64>) -> Option<u64> {
        let mut evaluation =
            Evaluation::<Slice, Fixed>::new_in(expression.get(self.section).ok()?.0, self.encoding);
        evaluation.set_max_iterations(200);
        if let Some(frame) = frame {
            evaluation.set_initial_value(frame);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.value(register)?)).ok()?
                }
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let mut word = [0; 8];
                    word.get_mut(..size.into())?.copy_from_slice(self.memory.bytes(address, size.into())?);
                    evaluation.resume_with_memory(Value::Generic(u64::from_le_bytes(word))).ok()?
                }
                _ => return None,
            };
        }
    }
}
