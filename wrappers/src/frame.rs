//! Calls of any signature. Every MPI argument is an integer or a pointer, so a stub stores the
//! argument registers beside the arguments already on the stack, and Rust sees machine words.

/// Defines a function that passes `(index, frame)` to `$handler`, having been jumped to with the
/// index in a scratch register. With `then jump`, the handler returns an address, which is jumped to with the
/// arguments as the handler left them.
macro_rules! entry {
    ($name:ident, $handler:path) => {
        entry!($name, $handler, [], ["ret"], [], ["ret"]);
    };
    ($name:ident, $handler:path, then jump) => {
        entry!(
            $name, $handler,
            ["mov rdi, [rsp + 8]", "mov rsi, [rsp + 16]", "mov rdx, [rsp + 24]",
             "mov rcx, [rsp + 32]", "mov r8, [rsp + 40]", "mov r9, [rsp + 48]"],
            ["jmp rax"],
            ["mov x16, x0",
             "ldp x0, x1, [sp, 16]", "ldp x2, x3, [sp, 32]", "ldp x4, x5, [sp, 48]", "ldp x6, x7, [sp, 64]"],
            ["br x16"]
        );
    };
    ($name:ident, $handler:path, [$($x86:literal),*], [$x86_exit:literal], [$($arm:literal),*], [$arm_exit:literal]) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 56",
                ".cfi_def_cfa_offset 64",
                "mov [rsp + 8], rdi", "mov [rsp + 16], rsi", "mov [rsp + 24], rdx",
                "mov [rsp + 32], rcx", "mov [rsp + 40], r8", "mov [rsp + 48], r9",
                "mov edi, r11d",
                "lea rsi, [rsp + 8]",
                "call {handler}",
                $($x86,)*
                "add rsp, 56",
                ".cfi_def_cfa_offset 8",
                $x86_exit,
                ".cfi_endproc",
                handler = sym $handler,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80", ".cfi_offset x29, -80", ".cfi_offset x30, -72",
                "mov x29, sp",
                "stp x0, x1, [sp, 16]", "stp x2, x3, [sp, 32]", "stp x4, x5, [sp, 48]", "stp x6, x7, [sp, 64]",
                "mov w0, w9",
                "add x1, sp, 16",
                "bl {handler}",
                $($arm,)*
                "ldp x29, x30, [sp], 80",
                ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
                $arm_exit,
                ".cfi_endproc",
                handler = sym $handler,
            );
        }
    };
}

/// The body of a naked function that jumps to an `entry!` with an index.
macro_rules! jump_with_index {
    ($entry:path, $index:expr) => {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!(".cfi_startproc", "mov r11d, {}", "jmp {}", ".cfi_endproc", const $index, sym $entry);
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(".cfi_startproc", "mov w9, {}", "b {}", ".cfi_endproc", const $index, sym $entry);
    };
}

pub const TRAMPOLINE_SIZE: usize = 16;

/// Defines `$count` trampolines in a row, each of which jumps to an `entry!` with its own index.
macro_rules! trampolines {
    ($name:ident, $count:expr, $entry:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                ".cfi_startproc", ".set .Lslot, 0", ".rept {slots}",
                // `mov r11d, slot` and `jmp entry`, spelt out so that each is 16 bytes with its padding.
                ".byte 0x41, 0xBB", ".long .Lslot", ".byte 0xE9", ".long {entry} - . - 4", ".fill 5, 1, 0xCC",
                ".set .Lslot, .Lslot + 1", ".endr", ".cfi_endproc",
                slots = const $count, entry = sym $entry,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                ".cfi_startproc", ".set .Lslot, 0", ".rept {slots}",
                "mov w9, .Lslot", "b {entry}", "nop", "nop",
                ".set .Lslot, .Lslot + 1", ".endr", ".cfi_endproc",
                slots = const $count, entry = sym $entry,
            );
        }
    };
}

/// On x86-64 the return address lies between the six stored registers and the stack's arguments.
#[cfg(target_arch = "x86_64")]
const RETURN_ADDRESS: isize = 6;
#[cfg(target_arch = "aarch64")]
const RETURN_ADDRESS: isize = -1;

/// The arguments of a call that came through an `entry!`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*mut usize);

impl Frame {
    pub fn address(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: the entry has just stored it there.
        unsafe { *self.0.offset(RETURN_ADDRESS) }
    }

    /// # Safety
    /// The function must have that many arguments, unless the argument is one of the first six.
    #[inline(always)]
    pub unsafe fn argument(self, index: usize) -> *mut usize {
        // SAFETY: passed on to the caller.
        unsafe { self.0.add(index + usize::from(cfg!(target_arch = "x86_64") && index >= 6)) }
    }

    /// Calls `target` with the same arguments.
    ///
    /// # Safety
    /// `target` must be a function of `arity` integer arguments, at most 14.
    #[inline(always)]
    pub unsafe fn forward(self, target: usize, arity: u8) -> usize {
        macro_rules! call {
            ($($always:literal)*; $($maybe:literal)*) => {{
                type Target = unsafe extern "C-unwind" fn($(word!($always),)* $(word!($maybe),)*) -> usize;
                std::mem::transmute::<usize, Target>(target)(
                    $(*self.argument($always),)*
                    $(if $maybe < arity { *self.argument($maybe) } else { 0 },)*
                )
            }};
        }
        macro_rules! word {
            ($index:literal) => {
                usize
            };
        }
        // SAFETY: a callee ignores arguments beyond its own, and no more are read than were passed.
        unsafe {
            match arity {
                ..=6 => call!(0 1 2 3 4 5;),
                7..=8 => call!(0 1 2 3 4 5 6; 7),
                _ => call!(0 1 2 3 4 5 6 7 8; 9 10 11 12 13),
            }
        }
    }
}
