/* Two messages with one tag are sent in two communicators, and received in the other order. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, data[3] = {0};
    MPI_Comm copy;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int round = 0; round < 20000; round++) {
        if (rank == 0) {
            MPI_Issend(data, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Issend(data + 1, 2, MPI_INT, 1, 0, copy, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        } else {
            MPI_Recv(data, 2, MPI_INT, 0, 0, copy, MPI_STATUS_IGNORE);
            MPI_Recv(data, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
