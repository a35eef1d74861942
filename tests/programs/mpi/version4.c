/* What MPI 4 added to point-to-point calls, and large counts. Two ranks. */
#include "expect.h"
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD

int main(void) {
    begin(MPI_THREAD_SINGLE);
    const int other = 1 - rank;
    int out[64] = {0}, in[64];
    MPI_Request r[2];

    CALL(Psend_init, out, 4, 3, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &r[0]);
    CALL(Precv_init, in, 4, 3, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &r[1]);
    for (int round = 0; round < 2; round++) {
        expect_message(other, 48);
        MOVE(48, 48, Startall, 2, r);
        CALL(Pready, 0, r[0]);
        CALL(Pready_range, 1, 3, r[0]);
        CALL(Waitall, 2, r, MPI_STATUSES_IGNORE);
    }
    CALL(Request_free, &r[0]), CALL(Request_free, &r[1]);

    expect_message(other, 20), expect_message(other, 24);
    MOVE(20, 20, Isendrecv, out, 5, MPI_INT, other, 0, in, 5, MPI_INT, other, 0, WORLD, &r[0]);
    CALL(Wait, &r[0], MPI_STATUS_IGNORE);
    MOVE(24, 24, Isendrecv_replace, in, 6, MPI_INT, other, 0, other, 0, WORLD, &r[0]);
    CALL(Wait, &r[0], MPI_STATUS_IGNORE);

#ifdef MPICH_VERSION
    const MPI_Count huge = (1L << 32) + 5, counts[2] = {1, 2};
    const MPI_Aint offsets[2] = {0, 1};
    void *untouched = mmap(NULL, huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    expect("MPI_Bcast", 1, huge, 0), MPI_Bcast_c(untouched, huge, MPI_BYTE, 0, MPI_COMM_SELF);
    expect("MPI_Allgatherv", 1, 4 + 4 * rank, 12), MPI_Allgatherv_c(out, 1 + rank, MPI_INT, in, counts, offsets, MPI_INT, WORLD);
    expect("MPI_Sendrecv", 1, 28, 28), expect_message(other, 28);
    MPI_Sendrecv_c(out, 7, MPI_INT, other, 0, in, 64, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
#endif
    return end();
}
