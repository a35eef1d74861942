/* Has the fault that its argument names, or none. With "all" it uses each kind of construct and checks the results. */
#include "../harm/common.h"
#include <omp.h>

#define APART __attribute__((noinline))

APART void work(double seconds) { SPIN(seconds); }

APART void even(void) {
#pragma omp parallel num_threads(2)
    work(0.4);
    __asm__ volatile("");
}

APART void locked(void) {
#pragma omp parallel num_threads(2)
    {
#pragma omp barrier
#pragma omp critical
        work(0.3);
    }
}

APART void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    for (int task = 0; task < 20; task++) {
#pragma omp task
        work(0.01);
    }
}

APART long loops(void) {
    long sum = 0;
#pragma omp parallel for num_threads(2) schedule(dynamic) reduction(+ : sum)
    for (int i = 0; i < 100; i++) sum += i;
#pragma omp parallel for num_threads(2) schedule(guided)
    for (int i = 0; i < 100; i++) __atomic_add_fetch(&sum, i, __ATOMIC_RELAXED);
#pragma omp parallel sections num_threads(2)
    {
        __atomic_add_fetch(&sum, 50, __ATOMIC_RELAXED);
#pragma omp section
#pragma omp parallel num_threads(2)
#pragma omp master
        __atomic_add_fetch(&sum, 50, __ATOMIC_RELAXED);
    }
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp taskloop num_tasks(4) shared(sum)
    for (int i = 0; i < 100; i++) __atomic_add_fetch(&sum, 1, __ATOMIC_RELAXED);
    return sum;
}

APART void small(void) {
    for (int turn = 0; turn < 200000; turn++) {
#pragma omp parallel num_threads(2)
        __asm__ volatile("");
    }
}

int main(int count, char **words) {
    const char *kind = count > 1 ? words[1] : "all";
    if (!strcmp(kind, "all")) {
        for (int turn = 0; turn < 7; turn++) CHECK(loops() == 10100);
        tasks();
    } else if (!strcmp(kind, "thread_locks")) {
        locked();
    } else if (!strcmp(kind, "small_regions")) {
        small();
    } else {
        even();
    }
    return 0;
}
