/* Plants one kind of wait, of 10 x 30 ms, for a trace to find. The rank that causes it is in `delay`.
 *
 * Build: mpicc -O2 -g waits.c
 * Try:   rankscope run --trace -- mpirun -np 2 ./a.out sender; rankscope report waits
 *
 * Known answers: rank 0 prints how long it waited, by the clock of the one host.
 *   sender      rank 0 waits in MPI_Recv for rank 1
 *   receiver    rank 0 waits in MPI_Ssend for rank 1
 *   collective  all wait in MPI_Allreduce for rank 1; and so for "broadcast" and "reduce"
 *   chain       on 3 ranks, rank 0 waits for rank 2, which is itself waiting for rank 1
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noipa)) static void delay(void) {
    for (double until = now(CLOCK_THREAD_CPUTIME_ID) + 0.03; now(CLOCK_THREAD_CPUTIME_ID) < until;)
        for (volatile int turn = 0; turn < 1000000; turn++) {}
}

int main(int count, char **words) {
    const char *kind = count > 1 ? words[1] : "sender";
    int rank, value = 0, sum;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double entered[10], late[10], waited = 0;
    for (int turn = 0; turn < 10; turn++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1) delay();
        entered[turn] = late[turn] = now(CLOCK_MONOTONIC);
        if (!strcmp(kind, "collective")) {
            MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        } else if (!strcmp(kind, "broadcast")) {
            MPI_Bcast(&value, 1, MPI_INT, 1, MPI_COMM_WORLD);
        } else if (!strcmp(kind, "reduce")) {
            MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
        } else if (!strcmp(kind, "receiver")) {
            if (rank == 0) MPI_Ssend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            int is_chain = !strcmp(kind, "chain");
            if (rank == 0 || (rank == 2 && is_chain)) MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1 || (rank == 2 && is_chain)) MPI_Send(&value, 1, MPI_INT, rank == 1 && is_chain ? 2 : 0, 0, MPI_COMM_WORLD);
        }
    }
    MPI_Bcast(late, 10, MPI_DOUBLE, 1, MPI_COMM_WORLD);
    for (int turn = 0; turn < 10; turn++) waited += late[turn] > entered[turn] ? late[turn] - entered[turn] : 0;
    if (rank == 0) printf("%f\n", waited);
    return MPI_Finalize();
}
