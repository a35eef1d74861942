use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use crate::memory::Memory;
use crate::unwind::Registers;

/// DWARF register numbers.
pub const REGISTERS: usize = 32;
pub const STACK_POINTER: u16 = 31;
pub const RETURN_ADDRESS: u16 = 30;
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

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
pub fn user_read_request() -> u64 {
    u64::from(rankscope_format::settings::arm_user_access()) << 1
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
pub fn leave_signal_frame(registers: &Registers, memory: &mut Memory) -> Option<Registers> {
    if memory.word(registers.pc)? != 0xD400_0001_D280_1168 {
        return None;
    }
    let offset = size_of::<libc::siginfo_t>()
        + offset_of!(libc::ucontext_t, uc_mcontext)
        + offset_of!(libc::mcontext_t, regs);
    let saved = registers.stack_pointer().checked_add(offset as u64)?;
    let mut values = [0; REGISTERS];
    for (index, value) in values.iter_mut().enumerate() {
        *value = memory.word(saved + 8 * index as u64)?;
    }
    Some(Registers { pc: memory.word(saved + 8 * REGISTERS as u64)?, values })
}

/// # Safety
/// `top` must be the 16-byte aligned end of a stack that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: usize, function: extern "C" fn(usize), top: usize) {
    naked_asm!(
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        "ret",
    )
}
