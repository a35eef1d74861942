/* Each rank sends the next, round the ring, 21 messages of 1, 2, 4 ... 2^20 bytes.
 *
 * Known answer: each rank sends 2^21 - 1 bytes, a mean of 99,864.3 a message. With 32 ranks on
 * mesh:4x4x2 they go 1 hop, except at the end of a row (4 hops) and of a plane (7 hops).
 */
#include <mpi.h>
#include <stdio.h>

enum { LARGEST = 1 << 20 };

int main(int argc, char **argv) {
    static char out[LARGEST], in[LARGEST];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    for (int bytes = 1; bytes <= LARGEST; bytes *= 2) {
        MPI_Request receive;
        MPI_Irecv(in, bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &receive);
        MPI_Send(out, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
    }

    if (rank == 0)
        printf("passed 21 messages round a ring of %d\n", size);
    MPI_Finalize();
    return 0;
}
