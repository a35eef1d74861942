/* Prints the nanoseconds that one MPI call takes, on one rank that sends to itself.
 *
 * The argument names the calls: "exchange", "collective" or "polling". The result is the median of many batches, or
 * with "mean" as a second argument, their mean. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 300, ROUNDS = 1000, CALLS_IN_A_ROUND = 3 };

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The count of instructions is taken inside this function. */
__attribute__((noinline)) void batch(char kind, MPI_Request *never) {
    double out = 1, in = 0;
    int flag;
    MPI_Request requests[2];
    for (int round = 0; round < ROUNDS; round++) {
        if (kind == 'e') {
            MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        } else if (kind == 'c') {
            MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            MPI_Bcast(&out, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
            MPI_Barrier(MPI_COMM_WORLD);
        } else {
            MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
            MPI_Test(never, &flag, MPI_STATUS_IGNORE);
            MPI_Test(never, &flag, MPI_STATUS_IGNORE);
        }
    }
}

int main(int argc, char **argv) {
    double unused, mean = 0, times[BATCHES];
    MPI_Request never;
    MPI_Init(&argc, &argv);
    MPI_Irecv(&unused, 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, &never);
    for (int index = 0; index < BATCHES; index++) {
        double start = PMPI_Wtime();
        batch(argv[1][0], &never);
        times[index] = (PMPI_Wtime() - start) * 1e9 / (CALLS_IN_A_ROUND * ROUNDS);
        mean += times[index] / BATCHES;
    }
    MPI_Send(&mean, 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD);
    MPI_Wait(&never, MPI_STATUS_IGNORE);
    qsort(times, BATCHES, sizeof *times, rising);
    printf("result %f\n", argc > 2 && !strcmp(argv[2], "mean") ? mean : times[BATCHES / 2]);
    return MPI_Finalize();
}
