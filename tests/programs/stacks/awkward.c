/* Each function uses 0.2 s below a frame that is hard to unwind, or in the kernel. */
#include "../harm/common.h"
#include <alloca.h>
#include <fcntl.h>

KEEP void below_megabyte(void) { SPIN(0.2); }
KEEP void megabyte(void) {
    volatile char frame[1 << 20];
    frame[0] = 1, below_megabyte(), frame[1] = frame[0];
}

KEEP void below_realigned(void) { SPIN(0.2); }
KEEP void realigned(int size) {
    _Alignas(64) volatile char aligned[64];
    volatile char *more = alloca(size);
    aligned[0] = more[0] = 1, below_realigned(), more[0] = aligned[0];
}

KEEP void below_recursion(void) { SPIN(0.2); }
KEEP void recurse(int depth) { depth ? recurse(depth - 1) : below_recursion(); }

KEEP void handler(int signal) {
    (void)signal;
    SPIN(0.1);
}

KEEP void in_kernel(void) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    for (double until = cpu_seconds() + 0.2; cpu_seconds() < until;)
        CHECK(read(zeros, buffer, sizeof buffer) > 0);
}

KEEP void *idle(void *unused) { return pause(), unused; }

KEEP int main(void) {
    pthread_t helper;
    pthread_create(&helper, NULL, idle, NULL);
    megabyte(), realigned(100), recurse(500), in_kernel();
    signal(SIGUSR1, handler), raise(SIGUSR1);
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL), raise(SIGUSR1);
}
