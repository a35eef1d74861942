/* Prints how many threads and descriptors it has after a while of work, and again in a child. */
#include "common.h"
#include <glob.h>
#include <sys/wait.h>

static void show(void) {
    glob_t threads, descriptors;
    SPIN(0.05);
    CHECK(!glob("/proc/self/task/*", 0, NULL, &threads) && !glob("/proc/self/fd/*", 0, NULL, &descriptors));
    printf("%zu threads, %zu descriptors\n", threads.gl_pathc, descriptors.gl_pathc), fflush(stdout);
}

int main(void) {
    show();
    if (!fork()) show();
    return wait(NULL), 0;
}
