use std::arch::x86_64::{__cpuid, _rdtsc};
use std::arch::{asm, naked_asm};

use crate::memory::Memory;
use crate::unwind::Registers;

/// DWARF register numbers.
pub const REGISTERS: usize = 17;
pub const STACK_POINTER: u16 = 7;
pub const RETURN_ADDRESS: u16 = 16;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;

pub fn cycle_counter_is_invariant() -> bool {
    __cpuid(0x8000_0007).edx & 1 << 8 != 0
}

#[inline(always)]
pub fn cycle_counter() -> u64 {
    // SAFETY: every x86-64 has the instruction.
    unsafe { _rdtsc() }
}

/// What an event's second word of configuration needs for `hardware_counter` to work.
pub fn user_read_request() -> u64 {
    0
}

/// Only for a counter that the kernel's page of an event names.
#[inline]
pub fn hardware_counter(index: u32) -> Option<u64> {
    let (low, high): (u32, u32);
    // SAFETY: the kernel allows the instruction while that page is mapped.
    unsafe { asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") high, options(nostack)) };
    Some(u64::from(high) << 32 | u64::from(low))
}

pub fn interrupted_registers(context: &libc::ucontext_t) -> Registers {
    use libc::*;
    let by_dwarf_number = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9, REG_R10,
        REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ];
    let values = by_dwarf_number.map(|register| context.uc_mcontext.gregs[register as usize] as u64);
    Registers { pc: values[16], values }
}

/// The registers that unwinding from here needs: those that callees preserve.
#[inline(always)]
pub fn current_registers() -> Registers {
    let mut values = [0; REGISTERS];
    // SAFETY: writes only within `values`.
    unsafe {
        asm!(
            "mov [rdi + 3*8], rbx", "mov [rdi + 6*8], rbp", "mov [rdi + 7*8], rsp",
            "mov [rdi + 12*8], r12", "mov [rdi + 13*8], r13", "mov [rdi + 14*8], r14", "mov [rdi + 15*8], r15",
            "lea rax, [rip]", "mov [rdi + 16*8], rax",
            in("rdi") values.as_mut_ptr(), out("rax") _, options(nostack),
        );
    }
    Registers { pc: values[16], values }
}

pub fn plain_address(address: u64) -> u64 {
    address
}

/// glibc's signal trampoline has unwind rules here, so it needs no special case.
pub fn leave_signal_frame(_: &Registers, _: &mut Memory) -> Option<Registers> {
    None
}

/// # Safety
/// `top` must be the 16-byte aligned end of a stack that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: usize, function: extern "C" fn(usize), top: usize) {
    naked_asm!("push rbp", "mov rbp, rsp", "mov rsp, rdx", "call rsi", "leave", "ret")
}
