/* Prints the nanoseconds that one MPI call takes, on one rank that sends to itself.
 *
 * "calls tight" gives the best of many batches, and "calls mean" their mean.
 * "calls spaced" puts computation between the
 * exchanges, which leaves caches cold, and gives the median. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 300, TIGHT = 1000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    static volatile char work[1 << 20];
    double out = 1, in = 0, times[BATCHES];
    int spaced = argc > 1 && !strcmp(argv[1], "spaced"), rounds = spaced ? 1 : TIGHT;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    for (int batch = 0; batch < BATCHES; batch++) {
        for (size_t at = 0; spaced && at < sizeof work; at++) work[at]++;
        double start = now();
        for (int round = 0; round < rounds; round++) {
            MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        times[batch] = (now() - start) / (3 * rounds);
    }
    qsort(times, BATCHES, sizeof *times, rising);
    double mean = 0;
    for (int batch = 0; batch < BATCHES; batch++) mean += times[batch] / BATCHES;
    printf("result %f\n", argc > 1 && !strcmp(argv[1], "mean") ? mean : times[spaced ? BATCHES / 2 : 0]);
    return MPI_Finalize();
}
