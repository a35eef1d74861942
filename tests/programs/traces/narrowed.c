/* Rank 0 sends 1, 2, 3, 4 and 5 bytes. The first and the last are outside trace_start and trace_stop,
 * and the third is sent while rank 0 alone is paused. Then come 300,000 polls, and as many barriers as the
 * argument says. */
#include <mpi.h>
#include <mpitrace.h>
#include <rankscope.h>
#include <stdlib.h>

int main(int count, char **words) {
    char data[8] = {0};
    int rank, flag;
    MPI_Init(&count, &words), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int bytes = 1; bytes <= 5; bytes++) {
        if (bytes == 2) trace_start();
        if (bytes == 5) trace_stop();
        if (rank == 0) MPI_Pcontrol(bytes != 3);
        rankscope_begin("exchange");
        if (rank == 0) MPI_Send(data, bytes, MPI_BYTE, 1, 7, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(data, 8, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        rankscope_end("exchange");
    }
    trace_start();
    for (int turn = 0; turn < 300000; turn++) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    for (int turn = atoi(words[1]); turn > 0; turn--) MPI_Barrier(MPI_COMM_SELF);
    return MPI_Finalize();
}
