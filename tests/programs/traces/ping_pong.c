/* Prints the latency and the bandwidth that it measures, over rounds like those that the trace is to predict.
   A round in which a rank was late or lost its core says nothing of the network, so the far slower ones are left out. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 1001, LARGE = 1 << 20, FAR_SLOWER = 2 };

static int by_value(const void *one, const void *other) {
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static double one_way(int rank, int bytes) {
    static char data[LARGE];
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = MPI_Wtime();
        for (int sender = 0; sender < 2; sender++)
            if (sender == rank)
                MPI_Send(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        times[round] = (MPI_Wtime() - start) / 2;
    }
    qsort(times, ROUNDS, sizeof *times, by_value);
    double sum = 0;
    int usual = 0;
    while (usual < ROUNDS && times[usual] <= FAR_SLOWER * times[ROUNDS / 2]) sum += times[usual++];
    return sum / usual;
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double latency = one_way(rank, 0), large = one_way(rank, LARGE);
    for (volatile int turn = 0; turn < 100000000; turn++) {}
    if (rank == 0) printf("--latency %.0fns --bandwidth %.0fB/s\n", latency * 1e9, LARGE / (large - latency));
    return MPI_Finalize();
}
