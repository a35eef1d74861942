/* More sites, communicators and threads than a fixed table would hold. One rank. */
#include "expect.h"
#include <pthread.h>

#define TEN(x) x x x x x x x x x x

static void *one_call(void *unused) {
    CALL(Barrier, MPI_COMM_SELF);
    return unused;
}

int main(void) {
    static MPI_Comm comms[1500];
    char out = 0, in;
    begin(MPI_THREAD_SERIALIZED);
    TEN(TEN(TEN(TEN(MPI_Barrier(MPI_COMM_SELF);))))
    expect("MPI_Barrier", 10000, 0, 0);
    for (int i = 0; i < 1500; i++) {
        CALL(Comm_dup, MPI_COMM_WORLD, &comms[i]);
        expect_message(0, 1), MOVE(1, 1, Sendrecv, &out, 1, MPI_BYTE, 0, 0, &in, 1, MPI_BYTE, 0, 0, comms[i], MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 1500; i++) {
        pthread_t thread;
        CALL(Comm_free, &comms[i]);
        pthread_create(&thread, NULL, one_call, NULL);
        pthread_join(thread, NULL);
    }
    return end();
}
