/* 0.3 s of CPU time on the main thread and 0.2 s on another, 0.3 s asleep, and 64 MiB of memory. */
#include "common.h"

KEEP static void *worker(void *unused) {
    SPIN(0.2);
    return unused;
}

KEEP static void *idle(void *unused) {
    pause();
    return unused;
}

KEEP static void compute(void) {
    SPIN(0.3);
}

int main(void) {
    pthread_t threads[2];
    char *volatile memory = malloc(64 << 20);
    memset(memory, 1, 64 << 20);
    free(memory);
    CHECK(pthread_create(&threads[0], NULL, worker, NULL) == 0 && pthread_create(&threads[1], NULL, idle, NULL) == 0);
    compute();
    usleep(300000);
    return pthread_join(threads[0], NULL);
}
