/* Bursts of about 1 ms, for so many seconds. Each spends its first 30% in pack and the rest in solve. */
#include <mpi.h>
#include <stdlib.h>
#include <time.h>

static inline __attribute__((always_inline)) double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static volatile double sink;

__attribute__((noipa)) static void pack(double until) {
    while (now() < until)
        for (int step = 0; step < 200; step++) sink += 1;
}

__attribute__((noipa)) static void solve(double until) {
    while (now() < until)
        for (int step = 0; step < 200; step++) sink *= 0.5;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int burst = 0; burst < 1000 * atof(argv[1]); burst++) {
        /* One of exactly 1 ms would keep in step with the kernel's tick. */
        double length = 0.95e-3 + 0.1e-3 * drand48(), began = now();
        pack(began + 0.3 * length);
        solve(began + length);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
