/* Each rank exchanges a megabyte with the one half the job away, and 8 bytes with the next.
 * It prints where it runs. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    static char data[1000000];
    char host[256];
    int rank, size;
    MPI_Init(NULL, NULL), MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    int far = (rank + size / 2) % size, next = rank ^ 1;
    MPI_Sendrecv_replace(data, sizeof data, MPI_BYTE, far, 0, far, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(data, 8, MPI_BYTE, next, 0, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    gethostname(host, sizeof host);
    printf("%d %s %d\n", rank, host, sched_getcpu());
    return MPI_Finalize();
}
