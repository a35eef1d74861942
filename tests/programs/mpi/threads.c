/* Threads of one rank make calls at once, and each completes the receives that another posted. */
#include "expect.h"
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 20000, HANDED = 50 };
static MPI_Request handed[THREADS][HANDED];
static char handed_in[THREADS][HANDED][64], out[64];
static pthread_barrier_t barrier;

static void *work(void *argument) {
    const int thread = (int)(long)argument, bytes = 1 + 10 * thread;
    char in[64];
    for (int i = 0; i < HANDED; i++)
        MPI_Irecv(handed_in[thread][i], 64, MPI_BYTE, 0, 100 + thread, MPI_COMM_WORLD, &handed[thread][i]);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request r[2];
        MPI_Irecv(in, 64, MPI_BYTE, 0, thread, MPI_COMM_WORLD, &r[0]);
        MPI_Issend(out, bytes, MPI_BYTE, 0, thread, MPI_COMM_WORLD, &r[1]);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < HANDED; i++)
        MPI_Send(out, 3, MPI_BYTE, 0, 100 + thread, MPI_COMM_WORLD);
    pthread_barrier_wait(&barrier);
    MPI_Waitall(HANDED, handed[(thread + 1) % THREADS], MPI_STATUSES_IGNORE);
    return NULL;
}

int main(void) {
    begin(MPI_THREAD_MULTIPLE);
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (long thread = 0; thread < THREADS; thread++)
        pthread_create(&threads[thread], NULL, work, (void *)thread);
    for (int thread = 0; thread < THREADS; thread++) {
        pthread_join(threads[thread], NULL);
        const long bytes = ROUNDS * (1 + 10 * thread);
        expect("MPI_Irecv", ROUNDS + HANDED, 0, bytes + 3 * HANDED), expect("MPI_Issend", ROUNDS, bytes, 0);
        expect("MPI_Send", HANDED, 3 * HANDED, 0), expect("MPI_Waitall", ROUNDS + 1, 0, 0);
        peers[0].messages += ROUNDS + HANDED, peers[0].bytes += bytes + 3 * HANDED;
    }
    return end();
}
