/* With 300 threads alive, each in a region, prints how many files it can open and its locked memory. */
#include "../harm/common.h"
#include <fcntl.h>
#include <rankscope.h>

enum { THREADS = 300 };
static pthread_barrier_t barrier;

static void *wait_twice(void *unused) {
    rankscope_begin("crowd");
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    rankscope_end("crowd");
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, wait_twice, NULL) == 0);
    pthread_barrier_wait(&barrier);
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[200]; fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmLck", 5) || !strncmp(line, "VmPin", 5)) fputs(line, stdout);
    int files = 0;
    while (open("/dev/null", O_RDONLY) >= 0) files++;
    printf("%d files\n", files);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
