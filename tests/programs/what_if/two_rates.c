/* Bursts of about 3 ms on the emulated machine, between calls of a stand-in for MPI. The first half of each is all user
 * instructions, and the second is mostly the kernel's. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int MPI_Init(int *, char ***), MPI_Send(void *, int, int, int, int, int), MPI_Finalize(void);

static inline __attribute__((always_inline)) double now(void) {
    uint64_t ticks, rate;
    __asm__ volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(ticks), "=r"(rate));
    return (double)ticks / rate;
}

__attribute__((noipa)) static void compute(double until) {
    while (now() < until)
        for (volatile int step = 0; step < 1000; step++) continue;
}

__attribute__((noipa)) static void ask_kernel(double until) {
    while (now() < until)
        for (int step = 0; step < 20; step++) syscall(SYS_getppid);
}

int main(void) {
    int sum;
    MPI_Init(0, 0);
    for (int burst = 0; burst < 500; burst++) {
        double length = 2.9e-3 + 0.2e-3 * drand48(), began = now();
        compute(began + length / 2);
        ask_kernel(began + length);
        MPI_Send(&sum, 1, 2, 3, 4, 5);
    }
    return MPI_Finalize();
}
