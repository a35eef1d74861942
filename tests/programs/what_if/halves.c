/* Bursts of about 1 ms, for so many seconds. Each does 30% of its steps in pack and then the rest in solve. */
#include <mpi.h>
#include <stdlib.h>

/* Each step needs the last one's result, so all take as long wherever the code lies. */
#define STEPS(count, value) \
    for (long step = 0; step < (count); step++) value = value * 0.999 + 1

__attribute__((noipa)) static double pack(long count, double value) {
    STEPS(count, value);
    return value;
}

__attribute__((noipa)) static double solve(long count, double value) {
    STEPS(count, value);
    return value;
}

int main(int argc, char **argv) {
    enum { TRIAL = 10000000 };
    MPI_Init(&argc, &argv);
    double began = MPI_Wtime(), value = solve(TRIAL, 0);
    double in_a_millisecond = TRIAL * 1e-3 / (MPI_Wtime() - began);
    for (int burst = 0; burst < 1000 * atof(argv[1]); burst++) {
        /* One of exactly 1 ms would keep in step with the kernel's tick. */
        double steps = in_a_millisecond * (0.95 + 0.1 * drand48());
        value = solve(0.7 * steps, pack(0.3 * steps, value));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
