/* After 100 barriers and 2 s, rank 1 ends in the way that the argument names, while rank 0 waits for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int turn = 0; turn < 100; turn++) MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sleep(2);
    if (!strcmp(words[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 5);
    if (!strcmp(words[1], "crash")) *(volatile int *)8 = 0;
    if (!strcmp(words[1], "kill")) raise(SIGKILL);
    fclose(fopen("hung", "w"));
    pause();
}
