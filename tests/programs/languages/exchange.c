/* The same exchange is here in C, Fortran and Python. Two ranks. */
#include <mpi.h>

int main(int argc, char **argv) {
    double out[100] = {0}, in[100];
    int rank, provided, counts[2] = {3, 3}, offsets[2] = {0, 3};
    MPI_Request requests[2];
    MPI_Comm reversed;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    for (int i = 1; i <= 3; i++) {
        MPI_Irecv(in, 100, MPI_DOUBLE, MPI_ANY_SOURCE, 0, reversed, &requests[0]);
        MPI_Isend(out, 10 * i + rank, MPI_DOUBLE, rank, 0, reversed, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Waitall(0, requests, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(out, 5, MPI_DOUBLE, 1 - rank, 0, in, 100, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, out, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Alltoallv(out, counts, offsets, MPI_DOUBLE, in, counts, offsets, MPI_DOUBLE, MPI_COMM_WORLD);
    MPI_Bcast(out, 7, MPI_DOUBLE, 1, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&reversed);
    MPI_Finalize();
    return 0;
}
