//! All that differs between x86-64 and AArch64.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;
pub(crate) use native::*;

/// A thread's registers, indexed by DWARF register number.
#[derive(Clone, Copy)]
pub struct Registers {
    pub(crate) pc: u64,
    pub(crate) values: [u64; REGISTERS],
}

impl Registers {
    pub(crate) fn stack_pointer(&self) -> u64 {
        self.values[STACK_POINTER as usize]
    }

    /// The caller's, if the frame pointer leads to the caller's own and then to the return address.
    pub(crate) fn up_by_frame_pointer(
        mut self,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Option<Registers> {
        let record = self.values[FRAME_POINTER as usize];
        self.pc = plain_address(read(record.checked_add(8)?)?);
        self.values[RETURN_ADDRESS as usize] = self.pc;
        self.values[STACK_POINTER as usize] = record.checked_add(16)?;
        Some(self.with_frame_pointer(read(record)?))
    }

    pub(crate) fn with_frame_pointer(mut self, pointer: u64) -> Registers {
        self.values[FRAME_POINTER as usize] = pointer;
        self
    }
}

/// A call instruction.
#[derive(Clone, Copy)]
pub(crate) enum Call {
    To(u64),
    Indirect,
}

/// An interrupt comes after an instruction, and most often after a slow one. These two tell what the thread was doing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Instruction {
    SystemCall,
    /// It tells the processor that the loop around it only waits.
    SpinHint,
    Other,
}

/// Defines `fn $name() -> &'static $type`, a thread-local that starts as zero bytes.
///
/// `thread_local!` in a shared library goes through `__tls_get_addr`, which is slower and may call
/// `malloc` after a `dlopen`. This uses the initial-exec model, so a signal handler may read it.
/// Zero bytes must be a valid `$type`, and the type must not be `Sync`, which keeps the reference
/// on its own thread.
#[macro_export]
macro_rules! zeroed_thread_local {
    ($visibility:vis fn $name:ident() -> $type:ty, $symbol:literal) => {
        std::arch::global_asm!(
            ".pushsection .tbss,\"awT\",%nobits",
            ".balign {align}",
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!($symbol, ": .zero {size}"),
            ".popsection",
            align = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );

        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            let address: *const $type;
            // SAFETY: the instructions add the symbol's offset to the thread pointer, which gives
            // this thread's copy of the storage above.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                std::arch::asm!(
                    "mov {0}, fs:0",
                    concat!("add {0}, [rip + ", $symbol, "@GOTTPOFF]"),
                    out(reg) address,
                    options(pure, nomem, nostack),
                );
                #[cfg(target_arch = "aarch64")]
                std::arch::asm!(
                    concat!("adrp {0}, :gottprel:", $symbol),
                    concat!("ldr {0}, [{0}, :gottprel_lo12:", $symbol, "]"),
                    "mrs {1}, tpidr_el0",
                    "add {0}, {0}, {1}",
                    out(reg) address,
                    out(reg) _,
                    options(pure, nomem, nostack),
                );
                &*address
            }
        }
    };
}

/// The body of a naked function that calls `$hook`, then jumps to the address that it returns with
/// all its own arguments as they were, however many there are.
#[macro_export]
macro_rules! jump_after {
    ($hook:path) => {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".irp register, rax, rdi, rsi, rdx, rcx, r8, r9", "push \\register", ".cfi_adjust_cfa_offset 8", ".endr",
            "call {}",
            "mov r11, rax",
            ".irp register, r9, r8, rcx, rdx, rsi, rdi, rax", "pop \\register", ".cfi_adjust_cfa_offset -8", ".endr",
            "jmp r11",
            ".cfi_endproc",
            sym $hook,
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, -80]!",
            ".cfi_def_cfa_offset 80", ".cfi_offset x29, -80", ".cfi_offset x30, -72",
            "stp x0, x1, [sp, 16]", "stp x2, x3, [sp, 32]", "stp x4, x5, [sp, 48]", "stp x6, x7, [sp, 64]",
            "bl {}",
            "mov x16, x0",
            "ldp x0, x1, [sp, 16]", "ldp x2, x3, [sp, 32]", "ldp x4, x5, [sp, 48]", "ldp x6, x7, [sp, 64]",
            "ldp x29, x30, [sp], 80",
            ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
            "br x16",
            ".cfi_endproc",
            sym $hook,
        );
    };
}
