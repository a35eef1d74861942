/* One thread runs a task for 0.5 s. The other works for 0.1 s and then waits for it, by an undeferred task or, with
   an argument, by taskwait. */
#include "../harm/common.h"

#include <omp.h>

static void work_for(double seconds) {
    for (const double until = omp_get_wtime() + seconds; omp_get_wtime() < until;) usleep(1000);
}

int main(int count, char **words) {
    volatile int has_started = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp task depend(out : words)
        has_started = 1, work_for(0.5);
        while (!has_started) usleep(100);
        work_for(0.1);
        if (count > 1) {
#pragma omp taskwait depend(in : words)
        } else {
#pragma omp task if (0) depend(in : words)
            has_started = 0;
        }
    }
    return 0;
}
