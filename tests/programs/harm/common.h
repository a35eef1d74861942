#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s (%m)\n", __LINE__, #condition), _exit(99)))
/* Keeps a function whole, under its own name, and on the stack of those it calls. */
#define KEEP __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Uses this much of the thread's CPU time, almost all of it in the function that it is written in. */
#define SPIN(seconds) \
    for (const double until_ = cpu_seconds() + (seconds); cpu_seconds() < until_;) \
        for (volatile int i_ = 0; i_ < 200000; i_++)
