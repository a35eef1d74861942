// Computes, then communicates, then writes, for a second each.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static char data[1 << 20], other[1 << 20];

__attribute__((noinline)) void compute(double until) {
    while (MPI_Wtime() < until)
        for (volatile int turn = 0; turn < 10000; turn++) {}
}

__attribute__((noinline)) void communicate(double until, int peer) {
    for (int goes_on = 1; goes_on;) {
        MPI_Sendrecv(data, sizeof data, MPI_CHAR, peer, 0, other, sizeof other, MPI_CHAR, peer, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        goes_on = MPI_Wtime() < until;
        MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

__attribute__((noinline)) int output(double until, int rank) {
    int file = open(rank ? "out1" : "out0", O_WRONLY | O_CREAT, 0600);
    while (MPI_Wtime() < until)
        if (pwrite(file, data, sizeof data, 0) < 0) return 1;
    return close(file);
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double start = MPI_Wtime();
    compute(start + 1);
    communicate(start + 2, 1 - rank);
    return output(start + 3, rank) + MPI_Finalize();
}
