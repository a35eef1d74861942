// 100 steps, each of which takes a buffer of 2 MiB in make_buffer. The argument says what becomes of it:
// "leak", "free", or "late", which frees them all at the end. With "lopsided", rank 1 also holds 300 MiB.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 100, BYTES = 2 << 20 };
char *buffers[STEPS], *table;

__attribute__((noinline)) char *make_buffer(void) {
    char *buffer = malloc(BYTES);
    for (int at = 0; at < BYTES; at += 4096) ((volatile char *)buffer)[at] = 1;
    return buffer;
}

__attribute__((noinline)) void load_table(void) {
    table = malloc(300 << 20);
    for (int at = 0; at < 300 << 20; at += 4096) ((volatile char *)table)[at] = 1;
}

__attribute__((noinline)) void solve(double until) {
    while (MPI_Wtime() < until)
        for (volatile int turn = 0; turn < 10000; turn++) {}
}

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(words[1], "lopsided") && rank == 1) load_table();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int step = 0; step < STEPS; step++) {
        double until = MPI_Wtime() + 0.03;
        buffers[step] = make_buffer();
        solve(until);
        if (strcmp(words[1], "leak") && strcmp(words[1], "late")) free(buffers[step]);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int step = 0; step < STEPS && !strcmp(words[1], "late"); step++) free(buffers[step]);
    return MPI_Finalize();
}
