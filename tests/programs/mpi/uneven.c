/* Rank 1 computes for much longer than rank 0. Each makes 1,000 broadcasts, 20 barriers and 3 reductions. */
#include <mpi.h>
#include <time.h>

static volatile double sink;

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) void culprit(void) {
    for (double until = cpu_seconds() + 0.04; cpu_seconds() < until;)
        for (int turn = 0; turn < 1000000; turn++) sink += turn;
}

int main(int argc, char **argv) {
    int rank, one = 1, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 1000; round++) MPI_Bcast(&one, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int step = 0; step < 20; step++) {
        if (rank == 1) culprit();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int round = 0; round < 3; round++) MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
