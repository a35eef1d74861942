//! All that differs between x86-64 and AArch64.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;
pub(crate) use native::*;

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
