// Four ranks as a 2 x 2 grid. One helper makes its rows and its columns, and a handle is freed and used again.
#include <mpi.h>

__attribute__((noinline)) MPI_Comm split(int colour) {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &part);
    return part;
}

__attribute__((noinline)) void sum(MPI_Comm comm, int times) {
    double values[10] = {0};
    for (int turn = 0; turn < times; turn++) MPI_Allreduce(MPI_IN_PLACE, values, 10, MPI_DOUBLE, MPI_SUM, comm);
}

int main(void) {
    int rank, mine = 0, theirs;
    MPI_Request request;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm row = split(rank / 2), column = split(rank % 2);
    MPI_Comm_set_name(row, "rows");
    sum(row, 3);
    sum(column, 5);
    sum(MPI_COMM_WORLD, 7);
    MPI_Irecv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, 0, row, &request);
    MPI_Send(&mine, 1, MPI_INT, 1 - rank % 2, 0, row);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&column);
    for (int step = 0; step < 11; step++) {
        MPI_Comm copy;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        sum(copy, 1);
        MPI_Comm_free(&copy);
    }
    return MPI_Finalize();
}
