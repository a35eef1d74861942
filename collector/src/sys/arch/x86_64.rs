use std::arch::x86_64::{__cpuid, _rdtsc};
use std::arch::{asm, naked_asm};

use super::{Call, Instruction, Registers};
use crate::sys::checked::Memory;

/// DWARF register numbers.
pub const REGISTERS: usize = 17;
pub const FRAME_POINTER: u16 = 6;
pub const STACK_POINTER: u16 = 7;
pub const RETURN_ADDRESS: u16 = 16;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// What a seccomp filter is told of this architecture.
pub const AUDIT_ARCHITECTURE: u32 = 0xC000_003E;

pub fn cycle_counter_is_invariant() -> bool {
    __cpuid(0x8000_0007).edx & 1 << 8 != 0
}

#[inline(always)]
pub fn cycle_counter() -> u64 {
    // SAFETY: every x86-64 has the instruction.
    unsafe { _rdtsc() }
}

/// What an event's second word of configuration needs for `hardware_counter` to work.
pub fn user_read_request(_: rankscope_format::machine::Read) -> u64 {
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
pub fn leave_signal_frame(_: &Registers, _read: impl FnMut(u64) -> Option<u64>) -> Option<Registers> {
    None
}

/// How far up the stack a return address is looked for. BLAS kernels keep buffers of up to half this there.
pub const LARGEST_FRAME: u64 = 128 << 10;

/// The caller's registers, if the `word` at `slot` on the stack is a frame's return address.
pub fn caller_if_returning(frame: &Registers, slot: u64, word: u64) -> Registers {
    let mut values = frame.values;
    values[STACK_POINTER as usize] = slot + 8;
    values[RETURN_ADDRESS as usize] = word;
    Registers { pc: word, values }
}

/// The call that ends at `address`, if the bytes before that can be read as one.
pub fn call_before(address: u64, memory: &mut Memory) -> Option<Call> {
    const LONGEST: usize = 7;
    let bytes = memory.bytes(address.checked_sub(LONGEST as u64)?, LONGEST)?;
    if let [_, _, 0xE8, a, b, c, d] = *bytes {
        return Some(Call::To(address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())));
    }
    let is_call = |start: usize| indirect_call_length(&bytes[start..]) == Some(LONGEST - start);
    (0..LONGEST).any(is_call).then_some(Call::Indirect)
}

pub fn instruction_before(address: u64, memory: &mut Memory) -> Instruction {
    match memory.bytes(address.wrapping_sub(2), 2) {
        Some([0x0F, 0x05]) => Instruction::SystemCall,
        Some([0xF3, 0x90]) => Instruction::SpinHint,
        _ => Instruction::Other,
    }
}

/// Such a call is 0xFF and a ModRM byte with 2 in its middle field, which says what follows.
fn indirect_call_length(bytes: &[u8]) -> Option<usize> {
    let &[0xFF, form, ref rest @ ..] = bytes else { return None };
    if form >> 3 & 7 != 2 {
        return None;
    }
    let has_index = form & 7 == 4;
    let base = if has_index { rest.first().map(|index| index & 7) } else { Some(form & 7) };
    let displacement = match form >> 6 {
        0 if base == Some(5) => 4,
        0 => 0,
        1 => 1,
        2 => 4,
        _ => return Some(2),
    };
    Some(2 + usize::from(has_index) + displacement)
}

/// Where the code at `address` leads, if it is a stub of the PLT.
pub fn behind_stub(address: u64, memory: &mut Memory) -> Option<u64> {
    let bytes = memory.bytes(address, rankscope_format::plt::STUB_BYTES)?;
    memory.word(rankscope_format::plt::x86_64_slot(address, bytes)?)
}

/// # Safety
/// The arguments must be what the call takes.
#[inline(always)]
pub unsafe fn system_call(number: usize, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: passed on to the caller.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}

/// Where a handler returns to. Unwinders and debuggers know a signal's frame by these very bytes.
pub fn signal_restorer() -> usize {
    #[unsafe(naked)]
    unsafe extern "C" fn restore() {
        // They look up the byte before a return address, which must not be another function's.
        naked_asm!("nop", ".byte 0x48, 0xC7, 0xC0, 0x0F, 0, 0, 0", "syscall")
    }
    restore as *const () as usize + 1
}

/// False once a runtime has replaced the thread pointer, as Go does in a program with no C code. glibc's points
/// to a block that holds its own address twice.
#[inline(always)]
pub fn has_thread_locals() -> bool {
    let first: usize;
    let second: usize;
    // SAFETY: the thread pointer is glibc's, or points into a larger structure of the runtime's.
    unsafe {
        asm!("mov {}, fs:0", "mov {}, fs:16", out(reg) first, out(reg) second, options(nostack, readonly))
    };
    first != 0 && first == second
}

/// On a real processor these instructions do nothing, and the answer is 0.
#[inline(always)]
pub fn valgrind_request(request: usize, arguments: [usize; 2]) -> usize {
    let words = [request, arguments[0], arguments[1], 0, 0, 0];
    let answer;
    // SAFETY: the rotations add up to two full turns.
    unsafe {
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inlateout("rdx") 0usize => answer, options(nostack, readonly),
        );
    }
    answer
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
        ".irp register, rbp, rbx, r12, r13, r14, r15, rax",
        "push \\register",
        ".endr",
        "mov [rcx], rsp",
        "mov rbp, rsp",
        "test rdx, rdx",
        "cmovnz rsp, rdx",
        "call rsi",
        "mov rsp, rbp",
        ".irp register, rax, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".endr",
        "mov eax, 1",
        "ret",
    )
}

/// Makes `call_on_stack` return false.
///
/// # Safety
/// `saved` must be what a call that has not yet returned stored, on this thread.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_stack(saved: usize) -> ! {
    naked_asm!(
        "mov rsp, rdi",
        ".irp register, rax, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".endr",
        "xor eax, eax",
        "ret",
    )
}
