/* Lets a test program keep its own tally, by arithmetic, for the profile to be compared with.
 * Each rank writes expected.RANK as it exits. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 16, MOST_ROUTINES = 256 };
static int rank, size;
static struct { const char *name; long calls, sent, received; } routines[MOST_ROUTINES];
static struct { long messages, bytes; } peers[MOST_RANKS];

static inline void expect(const char *name, long calls, long sent, long received) {
    int i = 0;
    while (routines[i].name && strcmp(routines[i].name, name) != 0)
        i++;
    routines[i].name = name;
    routines[i].calls += calls;
    routines[i].sent += sent;
    routines[i].received += received;
}

static inline void expect_message(int world_rank, long bytes) {
    peers[world_rank].messages++;
    peers[world_rank].bytes += bytes;
}

/* Makes a call that should count with these bytes. */
#define MOVE(sent, received, routine, ...) (expect("MPI_" #routine, 1, sent, received), MPI_##routine(__VA_ARGS__))
#define CALL(routine, ...) (expect("MPI_" #routine, 1, 0, 0), MPI_##routine(__VA_ARGS__))
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

static inline void write_expected(void) {
    char name[32];
    snprintf(name, sizeof name, "expected.%d", rank);
    FILE *file = fopen(name, "w");
    CHECK(file);
    for (int i = 0; routines[i].name; i++)
        fprintf(file, "mpi %d %s %ld %ld %ld\n", rank, routines[i].name, routines[i].calls, routines[i].sent, routines[i].received);
    for (int peer = 0; peer < MOST_RANKS; peer++)
        if (peers[peer].messages)
            fprintf(file, "matrix %d %d %ld %ld\n", rank, peer, peers[peer].messages, peers[peer].bytes);
    fclose(file);
}

static inline void begin(int thread_level) {
    int provided;
    CALL(Init_thread, NULL, NULL, thread_level, &provided);
    CHECK(provided >= thread_level);
    CALL(Comm_rank, MPI_COMM_WORLD, &rank);
    CALL(Comm_size, MPI_COMM_WORLD, &size);
    atexit(write_expected);
}

static inline int end(void) {
    expect("MPI_Finalize", 1, 0, 0);
    return MPI_Finalize();
}
