/* Prints the latency and the bandwidth that it measures, over rounds like those that the trace is to predict. */
#include <mpi.h>
#include <stdio.h>

static double one_way(int rank, int bytes, int rounds) {
    static char data[1 << 20];
    double start = MPI_Wtime();
    for (int half = 0; half < 2 * rounds; half++)
        if (half % 2 == rank)
            MPI_Send(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return (MPI_Wtime() - start) / (2 * rounds);
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double latency = one_way(rank, 0, 2000), large = one_way(rank, 1 << 20, 1000);
    for (volatile int turn = 0; turn < 100000000; turn++) {}
    if (rank == 0) printf("--latency %.0fns --bandwidth %.0fB/s\n", latency * 1e9, (1 << 20) / (large - latency));
    return MPI_Finalize();
}
