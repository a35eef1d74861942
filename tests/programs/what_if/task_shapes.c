/* Tasks in the shape that the argument names. A unit of work is 10 ms. */
#include <omp.h>
#include <string.h>

static void work(int units) {
    for (double until = omp_get_wtime() + 0.01 * units; omp_get_wtime() < until;) continue;
}

/* 14 tasks, 15 units in all, and 4 in a chain. */
static void tree(int depth) {
    if (depth > 0) {
#pragma omp task
        tree(depth - 1);
#pragma omp task
        tree(depth - 1);
#pragma omp taskwait
    }
    work(1);
}

static void loop(void) {
#pragma omp taskloop num_tasks(8)
    for (int turn = 0; turn < 8; turn++) work(1);
    work(1);
}

/* The group waits for a grandchild. */
static void group(void) {
#pragma omp taskgroup
    {
#pragma omp task
        {
#pragma omp task
            work(4);
            work(1);
        }
    }
#pragma omp task
    work(2);
}

static void undeferred(void) {
    for (int turn = 0; turn < 4; turn++) {
#pragma omp task if (0)
        work(1);
    }
}

/* GCC copies an array with a function of its own. Three long tasks are in a chain, and three short ones are free. */
static void copied(void) {
    static int cells[6];
    int units[2] = {1, 3};
    for (int turn = 0; turn < 6; turn++) {
#pragma omp task firstprivate(units) depend(inout : cells[turn < 3 ? 0 : turn])
        work(units[turn < 3]);
    }
}

/* As tasks that call a threaded library do. */
static void nested(void) {
    for (int turn = 0; turn < 3; turn++) {
#pragma omp task
        {
#pragma omp parallel
            work(1);
            work(2);
        }
    }
}

static void final(void) {
#pragma omp task final(1)
    tree(2);
}

int main(int argc, char **argv) {
#pragma omp parallel
#pragma omp single
    {
        if (!strcmp(argv[argc - 1], "tree")) tree(3);
        if (!strcmp(argv[argc - 1], "loop")) loop();
        if (!strcmp(argv[argc - 1], "group")) group();
        if (!strcmp(argv[argc - 1], "final")) final();
        if (!strcmp(argv[argc - 1], "copied")) copied();
        if (!strcmp(argv[argc - 1], "nested")) nested();
        if (!strcmp(argv[argc - 1], "undeferred")) undeferred();
    }
}
