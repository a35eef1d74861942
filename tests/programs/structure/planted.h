/* The helpers that every function of a generated program shares. Work is timed by the clock, so that a slow core
   changes nothing. */
#include "../harm/common.h"
#include <mpi.h>

enum manner { COMPUTE, SLEEP, LOCK, REDUCE };

static int rank, size, step;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t handed_over;
static double held_for;

static void *holder(void *unused) {
    for (;;) {
        pthread_barrier_wait(&handed_over);
        pthread_mutex_lock(&lock);
        pthread_barrier_wait(&handed_over);
        usleep(held_for * 1e6);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

KEEP void kernel(enum manner manner, double seconds) {
    double one = 1, sum;
    if (manner == SLEEP) {
        usleep(seconds * 1e6);
    } else if (manner == LOCK) {
        held_for = seconds;
        pthread_barrier_wait(&handed_over);
        pthread_barrier_wait(&handed_over);
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    } else if (manner == REDUCE) {
        for (int call = 0; call < seconds * 2e6; call++) MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else {
        for (const double until = MPI_Wtime() + seconds; MPI_Wtime() < until;)
            for (volatile int i = 0; i < 5000; i++) {}
    }
}

KEEP void smooth(enum manner manner, double seconds) { kernel(manner, seconds); }
KEEP void relax(enum manner manner, double seconds) { smooth(manner, seconds); }

/* Each rank works only once the one before it has. */
KEEP void in_turn(double seconds) {
    int token = 0;
    if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    relax(COMPUTE, seconds);
    if (rank + 1 < size) MPI_Send(&token, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
}

static void run(int steps, void (*advance)(void)) {
    pthread_t thread;
    double one = 1, sum;
    MPI_Init(NULL, NULL), MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    pthread_barrier_init(&handed_over, NULL, 2);
    pthread_create(&thread, NULL, holder, NULL);
    for (step = 0; step < steps; step++) {
        advance();
        MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
