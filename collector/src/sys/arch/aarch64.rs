use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use rankscope_format::machine;

use super::{Call, Instruction, Registers};
use crate::sys::checked::Memory;

/// DWARF register numbers.
pub const REGISTERS: usize = 32;
pub const FRAME_POINTER: u16 = 29;
pub const STACK_POINTER: u16 = 31;
pub const RETURN_ADDRESS: u16 = 30;
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// What a seccomp filter is told of this architecture.
pub const AUDIT_ARCHITECTURE: u32 = 0xC000_00B7;

pub fn cycle_counter_is_invariant() -> bool {
    true
}

#[inline(always)]
pub fn cycle_counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets user space read the virtual timer.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}

/// What an event's second word of configuration needs for `hardware_counter` to work.
pub fn user_read_request(read: machine::Read) -> u64 {
    u64::from(machine::arm_user_access(read)) << 1
}

/// Only for a counter that the kernel's page of an event names.
#[inline]
pub fn hardware_counter(index: u32) -> Option<u64> {
    let count;
    macro_rules! read {
        ($($counter:literal)*) => {
            match index {
                $($counter => asm!(concat!("mrs {}, pmevcntr", $counter, "_el0"), out(reg) count, options(nostack)),)*
                31 => asm!("mrs {}, pmccntr_el0", out(reg) count, options(nostack)),
                _ => return None,
            }
        };
    }
    // SAFETY: the kernel allows these reads while the event is on a counter.
    unsafe { read!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30) };
    Some(count)
}

pub fn interrupted_registers(context: &libc::ucontext_t) -> Registers {
    let machine = &context.uc_mcontext;
    let mut values = [machine.sp; REGISTERS];
    values[..31].copy_from_slice(&machine.regs);
    Registers { pc: machine.pc, values }
}

/// The registers that unwinding from here needs: those that callees preserve.
#[inline(always)]
pub fn current_registers() -> Registers {
    let mut values = [0; REGISTERS];
    let pc;
    // SAFETY: writes only within `values`.
    unsafe {
        asm!(
            "stp x19, x20, [x0, 19*8]", "stp x21, x22, [x0, 21*8]", "stp x23, x24, [x0, 23*8]",
            "stp x25, x26, [x0, 25*8]", "stp x27, x28, [x0, 27*8]", "stp x29, x30, [x0, 29*8]",
            "mov x1, sp", "str x1, [x0, 31*8]", "adr x1, .",
            in("x0") values.as_mut_ptr(), out("x1") pc, options(nostack),
        );
    }
    Registers { pc, values }
}

/// Removes pointer authentication from a return address.
pub fn plain_address(mut address: u64) -> u64 {
    // SAFETY: this is XPACLRI, which changes only x30 and does nothing on older CPUs.
    unsafe { asm!("hint #7", inout("lr") address, options(pure, nomem, nostack)) };
    address
}

/// The kernel's signal trampoline has no unwind rules, so it is known by its two instructions,
/// `mov x8, #139` and `svc #0`. The stack then holds a `siginfo_t` and a `ucontext_t`.
pub fn leave_signal_frame(
    registers: &Registers,
    mut read: impl FnMut(u64) -> Option<u64>,
) -> Option<Registers> {
    if read(registers.pc)? != 0xD400_0001_D280_1168 {
        return None;
    }
    let offset = size_of::<libc::siginfo_t>()
        + offset_of!(libc::ucontext_t, uc_mcontext)
        + offset_of!(libc::mcontext_t, regs);
    let saved = registers.stack_pointer().checked_add(offset as u64)?;
    let mut values = [0; REGISTERS];
    for (index, value) in values.iter_mut().enumerate() {
        *value = read(saved + 8 * index as u64)?;
    }
    Some(Registers { pc: read(saved + 8 * REGISTERS as u64)?, values })
}

/// Each size of frame up to this takes a trial, as nothing on the stack marks its end.
pub const LARGEST_FRAME: u64 = 256;

/// The caller's registers, if a frame ends at `slot` on the stack. Assembly keeps its return address in its register.
pub fn caller_if_returning(frame: &Registers, slot: u64, _word: u64) -> Registers {
    let mut values = frame.values;
    values[STACK_POINTER as usize] = slot.next_multiple_of(16);
    Registers { pc: plain_address(values[RETURN_ADDRESS as usize]), values }
}

/// The call that ends at `address`, if there is one.
pub fn call_before(address: u64, memory: &mut Memory) -> Option<Call> {
    const BL: u32 = 0b10_0101;
    /// `blr`, and its forms that check a signed pointer.
    const BLR: (u32, u32) = (0xFEFF_F000, 0xD63F_0000);
    let start = address.checked_sub(4)?;
    let instruction = u32::from_le_bytes(memory.bytes(start, 4)?.try_into().ok()?);
    if instruction >> 26 == BL {
        let distance = (instruction << 6) as i32 >> 4;
        return Some(Call::To(start.wrapping_add_signed(distance.into())));
    }
    (instruction & BLR.0 == BLR.1).then_some(Call::Indirect)
}

pub fn instruction_before(address: u64, memory: &mut Memory) -> Instruction {
    const SVC: u32 = 0xD400_0001;
    const YIELD: u32 = 0xD503_203F;
    const WFE: u32 = 0xD503_205F;
    const ISB: u32 = 0xD503_3FDF;
    let bytes = memory.bytes(address.wrapping_sub(4), 4).and_then(|bytes| bytes.try_into().ok());
    match bytes.map(u32::from_le_bytes) {
        Some(SVC) => Instruction::SystemCall,
        Some(YIELD | WFE | ISB) => Instruction::SpinHint,
        _ => Instruction::Other,
    }
}

/// Where the code at `address` leads, if it is a stub of the PLT.
pub fn behind_stub(address: u64, memory: &mut Memory) -> Option<u64> {
    let bytes = memory.bytes(address, rankscope_format::plt::STUB_BYTES)?;
    memory.word(rankscope_format::plt::aarch64_slot(address, bytes)?)
}

/// # Safety
/// The arguments must be what the call takes.
#[inline(always)]
pub unsafe fn system_call(number: usize, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: passed on to the caller.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number, inlateout("x0") arguments[0] => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
            in("x4") arguments[4], in("x5") arguments[5], options(nostack),
        );
    }
    result
}

/// The kernel has its own way back from a handler here.
pub fn signal_restorer() -> usize {
    0
}

/// Runtimes keep their own state in other registers here.
#[inline(always)]
pub fn has_thread_locals() -> bool {
    true
}

/// On a real processor these instructions do nothing, and the answer is 0.
#[inline(always)]
pub fn valgrind_request(request: usize, arguments: [usize; 2]) -> usize {
    let words = [request, arguments[0], arguments[1], 0, 0, 0];
    let answer;
    // SAFETY: the rotations add up to two full turns.
    unsafe {
        asm!(
            "ror x12, x12, 3", "ror x12, x12, 13", "ror x12, x12, 51", "ror x12, x12, 61", "orr x10, x10, x10",
            in("x4") words.as_ptr(), inlateout("x3") 0usize => answer, options(nostack, readonly),
        );
    }
    answer
}

/// Restores what `call_on_stack` saved, from the stack pointer on, and returns.
macro_rules! restore_and_return {
    () => {
        "ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]; ldp x25, x26, [sp, 64]
         ldp x27, x28, [sp, 80]; ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]
         ldp d14, d15, [sp, 144]; ldp x29, x30, [sp], 160; ret"
    };
}

/// Calls `function` on the stack that ends at `top`, or on this one if that is 0, and returns true.
/// It stores in `saved` what `return_from_stack` needs.
///
/// # Safety
/// `top` must be 16-byte aligned, and nothing else may use that stack.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: usize,
    function: extern "C-unwind" fn(usize),
    top: usize,
    saved: *mut usize,
) -> bool {
    naked_asm!(
        "stp x29, x30, [sp, -160]!",
        "stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]; stp x25, x26, [sp, 64]",
        "stp x27, x28, [sp, 80]; stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]",
        "stp d14, d15, [sp, 144]",
        "mov x29, sp",
        "str x29, [x3]",
        "cmp x2, 0",
        "csel x2, x2, x29, ne",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "mov w0, 1",
        restore_and_return!(),
    )
}

/// Makes `call_on_stack` return false.
///
/// # Safety
/// `saved` must be what a call that has not yet returned stored, on this thread.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_stack(saved: usize) -> ! {
    naked_asm!("mov sp, x0", "mov w0, 0", restore_and_return!())
}
