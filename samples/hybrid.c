/* MPI and OpenMP with two planted faults. In each of ten steps, `prepare` takes 20 ms on one thread,
 * and then the loop in `sweep` gives one thread 20 ms of work and the other 60.
 *
 * Build: mpicc -O2 -g -fopenmp hybrid.c
 * Try:   rankscope run -- mpirun -np 2 --bind-to none ./a.out; rankscope report efficiency openmp
 *
 * Known answers, for a step of 80 ms in which the two threads work for 40 and 60 ms:
 *   OpenMP load balance 50/60, communication efficiency 60/80, parallel efficiency 50/80,
 *   serial share 20/80, and a balance of 40/60 in the loop.
 */
#include <mpi.h>
#include <omp.h>
#include <sched.h>

/* It goes by the clock and yields, so the answers also hold with fewer cores than threads. */
__attribute__((noinline)) static void work(double seconds) {
    for (double until = omp_get_wtime() + seconds; omp_get_wtime() < until; sched_yield())
        for (volatile int turn = 0; turn < 50000; turn++) {}
}

__attribute__((noinline)) void prepare(void) {
    for (int part = 0; part < 2; part++) work(0.01);
}

__attribute__((noinline)) void sweep(void) {
#pragma omp parallel for num_threads(2) schedule(static)
    for (int row = 0; row < 4; row++) work(row < 2 ? 0.01 : 0.03);
}

int main(int count, char **words) {
    int provided;
    MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &provided);
    for (int step = 0; step < 10; step++) {
        prepare();
        sweep();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
