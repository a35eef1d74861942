/* Rank 0 computes for 0.6 s of CPU time. Rank 1 computes for 0.15 s, and spins in barriers. */
#include "../harm/common.h"
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 3; step++) {
        SPIN(rank == 0 ? 0.2 : 0.05);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
