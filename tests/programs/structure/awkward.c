/* Rank 1 computes for 1 s and rank 0 for 0.2 s. They meet in the way that the argument names. */
#include "../harm/common.h"
#include <mpi.h>

static int rank, polls;

KEEP void solve(double seconds) { SPIN(seconds); }

KEEP void *step_through(void *unused) {
    for (int step = 0; step < 40; step++) {
        MPI_Request request;
        int is_done = 0;
        solve(rank ? 0.025 : 0.005);
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        while (polls && !is_done) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return unused;
}

int main(int count, char **words) {
    pthread_t worker;
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    polls = !strcmp(words[count - 1], "by-polling");
    if (polls) step_through(NULL);
    else pthread_create(&worker, NULL, step_through, NULL), pthread_join(worker, NULL);
    return MPI_Finalize();
}
