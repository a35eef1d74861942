/* Uses 0.2 s in each of generated code, a coroutine and a function whose stack is garbage. */
#include "common.h"
#include <sys/mman.h>
#include <ucontext.h>

KEEP void in_coroutine(void) { SPIN(0.2); }

KEEP void on_garbage(void) { SPIN(0.002); }
KEEP void scramble(void) {
    volatile long *frame = __builtin_frame_address(0), saved[32];
    for (int at = 0; at < 32; at++) saved[at] = frame[at], frame[at] = (long)random() << random() % 33;
    on_garbage();
    for (int at = 0; at < 32; at++) frame[at] = saved[at];
}
KEEP void roomy(void) {
    volatile char room[512];
    room[0] = 0, scramble(), room[1] = room[0];
}

int main(void) {
#ifdef __x86_64__
    const unsigned char count_down[] = {0x48, 0xFF, 0xCF, 0x75, 0xFB, 0xC3};
#else
    const unsigned count_down[] = {0xF1000400, 0x54FFFFE1, 0xD65F03C0};
#endif
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, count_down, sizeof count_down), __builtin___clear_cache(code, (char *)code + 64);
    for (double until = cpu_seconds() + 0.2; cpu_seconds() < until;) ((void (*)(long))code)(1000000);

    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, there.uc_link = &here;
    makecontext(&there, in_coroutine, 0), swapcontext(&here, &there);

    for (double until = cpu_seconds() + 0.2; cpu_seconds() < until;) roomy();
}
