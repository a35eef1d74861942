/* Two threads meet in a wait loop of their own. One has three times the other's work. */
#include "../harm/common.h"
#include <stdatomic.h>

static atomic_int arrivals;

KEEP void work(double seconds) { SPIN(seconds); }
KEEP void extra(double seconds) { SPIN(seconds); }

KEEP void meet(int step) {
    for (arrivals++; arrivals < 2 * (step + 1);) {
#ifdef __x86_64__
        __asm__ volatile("pause");
#else
        __asm__ volatile("yield");
#endif
    }
}

KEEP void *worker(void *has_more) {
    for (int step = 0; step < 20; step++) {
        work(0.02);
        if (has_more) extra(0.04);
        meet(step);
    }
    return NULL;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, worker, "more");
    worker(NULL);
    return pthread_join(other, NULL);
}
