/* Traffic of a known shape: PATTERN BYTES ROUNDS. Rank 0 prints the seconds that the slowest rank took. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 16, SHIFT = 2 };

static int rank, size, bytes;
static char *sent, *received;
static MPI_Status statuses[MOST_RANKS];

/* Rank r sends r times the bytes, so the link is shared by ever fewer. */
static void incast(void) {
    MPI_Request requests[MOST_RANKS];
    if (rank > 0) {
        MPI_Send(sent, rank * bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        return;
    }
    for (int from = 1; from < size; from++)
        MPI_Irecv(received + from * size * bytes, from * bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, &requests[from - 1]);
    MPI_Waitall(size - 1, requests, statuses);
}

static void shift(int by) {
    MPI_Sendrecv(sent, bytes, MPI_BYTE, (rank + by) % size, 0, received, bytes, MPI_BYTE, (rank + size - by) % size, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* An exchange with both neighbours, a broadcast and a reduction, with no work between. */
static void chatter(void) {
    MPI_Request requests[4];
    int peers[2] = {(rank + 1) % size, (rank + size - 1) % size};
    for (int side = 0; side < 2; side++) {
        MPI_Irecv(received + side * bytes, bytes, MPI_BYTE, peers[side], side, MPI_COMM_WORLD, &requests[side]);
        MPI_Isend(sent, bytes, MPI_BYTE, peers[1 - side], side, MPI_COMM_WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, statuses);
    MPI_Bcast(received, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Allreduce(sent, received, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bytes = atoi(argv[2]);
    sent = calloc(size * size, bytes);
    received = calloc(size * size, bytes);
    double began = MPI_Wtime();
    for (int round = atoi(argv[3]); round > 0; round--) {
        if (!strcmp(argv[1], "incast")) incast();
        if (!strcmp(argv[1], "shift")) shift(size > SHIFT ? SHIFT : 1);
        if (!strcmp(argv[1], "alltoall")) MPI_Alltoall(sent, bytes, MPI_BYTE, received, bytes, MPI_BYTE, MPI_COMM_WORLD);
        if (!strcmp(argv[1], "chatter")) chatter();
    }
    double own = MPI_Wtime() - began, longest;
    MPI_Reduce(&own, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%f\n", longest);
    return MPI_Finalize();
}
