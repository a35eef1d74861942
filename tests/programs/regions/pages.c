/* On each of 4 threads, touches 100 fresh pages in "outer" and, in two calls, 2 x 1000 in "inner".
 * It spins in both, so that samples land there. */
#include "../harm/common.h"
#include <rankscope.h>
#include <sys/mman.h>

KEEP static char *touch(char *memory, int pages, double seconds) {
    for (int page = 0; page < pages; page++, memory += getpagesize()) *memory = 1;
    SPIN(seconds);
    return memory;
}

static void *work(void *unused) {
    const size_t size = 2100ul * getpagesize();
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && madvise(memory, size, MADV_NOHUGEPAGE) == 0);
    rankscope_begin("warm");
    touch(memory, 0, 0.001);
    rankscope_end("warm");

    rankscope_begin("outer");
    memory = touch(memory, 100, 0.03);
    for (int call = 0; call < 2; call++) {
        rankscope_begin("inner");
        memory = touch(memory, 1000, 0.03);
        rankscope_end("inner");
    }
    rankscope_end("outer");
    return unused;
}

int main(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    work(NULL);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}
