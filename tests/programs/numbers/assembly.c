/* Spends 0.2 s in each of five kernels whose unwind tables are missing or wrong. Each has a caller of its own. */
#include "../harm/common.h"

#define KERNEL(name, body) __asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" body ".size " #name ", .-" #name "\n")
#define LOOP "mov $2000000, %ecx\n1: dec %ecx\njnz 1b\n"

KERNEL(bare, LOOP "ret\n");
/* As OpenBLAS does: it takes over the frame pointer, and puts a buffer that it never writes on an aligned stack. */
KERNEL(realigned, "push %rbx\npush %rbp\nmov %rsp, %rbx\nsub $30000, %rsp\nand $-4096, %rsp\nxor %ebp, %ebp\n" LOOP
                  "mov %rbx, %rsp\npop %rbp\npop %rbx\nret\n");
KERNEL(mistaken, ".cfi_startproc\npush $0\npush $1\npush $2\n" LOOP "add $24, %rsp\nret\n.cfi_endproc\n");
KERNEL(roomy, "sub $4104, %rsp\n" LOOP "add $4104, %rsp\nret\n");
KERNEL(outer, "sub $8, %rsp\ncall roomy\nadd $8, %rsp\nret\n");
void bare(void), realigned(void), mistaken(void), roomy(void), outer(void);

/* Leaves return addresses where the buffer will be. */
KEEP void litter(int depth) {
    void (*volatile again)(int) = litter;
    if (depth) again(depth - 1);
}

#define CALLER(name, kernel) \
    KEEP void name(void) { \
        void (*volatile through_pointer)(void) = kernel; \
        for (const double until = cpu_seconds() + 0.2; cpu_seconds() < until;) litter(1000), kernel(), through_pointer(); \
    }
CALLER(calls_bare, bare)
CALLER(calls_realigned, realigned)
CALLER(calls_mistaken, mistaken)

/* Nothing marks the top of this kernel's frame, so only a direct call tells its caller. */
KEEP void calls_roomy(void) {
    for (const double until = cpu_seconds() + 0.2; cpu_seconds() < until;) litter(1000), roomy();
}

KEEP void calls_outer(void) {
    for (const double until = cpu_seconds() + 0.2; cpu_seconds() < until;) litter(1000), outer();
}

KEEP int main(void) {
    calls_roomy();
    calls_outer();
    calls_bare();
    calls_realigned();
    calls_mistaken();
    return 0;
}
