/* 200 steps of 1 ms. All but each tenth start with a short burst, and each tenth does extra work, of two
 * lengths by turns. */
#include <mpi.h>

static void spin(double seconds) {
    for (double until = MPI_Wtime() + seconds; MPI_Wtime() < until;) {}
}

int main(void) {
    MPI_Init(NULL, NULL);
    for (int step = 1; step <= 200; step++) {
        if (step % 10) {
            spin(1e-4);
            MPI_Barrier(MPI_COMM_WORLD);
        } else {
            MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD);
            spin(step % 20 ? 2e-3 : 1e-2);
        }
        spin(1e-3);
        MPI_Allreduce(MPI_IN_PLACE, &step, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
