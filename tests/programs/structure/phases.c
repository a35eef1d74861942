/* 30 iterations of the phases that the argument names, each ended by the same barrier where there is MPI.
 *   three  20, 12 and 8 ms      one  20 ms      twins  two of 12 ms
 * With -DAPART, each phase has a barrier of its own. */
#include "../harm/common.h"
#ifdef SERIAL
#define STRETCH 10
#define MPI_Init(...)
#define MPI_Barrier(...)
#define MPI_Finalize() 0
#else
#define STRETCH 1
#include <mpi.h>
#endif

KEEP void first(double seconds) { SPIN(seconds); }
KEEP void second(double seconds) { SPIN(seconds); }
KEEP void third(double seconds) { SPIN(seconds); }

int main(int count, char **words) {
    void (*const work[])(double) = {first, second, third};
    const double three[] = {0.020, 0.012, 0.008}, twins[] = {0.012, 0.012};
    volatile int phases = !strcmp(words[count - 1], "three") ? 3 : !strcmp(words[count - 1], "twins") ? 2 : 1;
    MPI_Init(NULL, NULL);
    for (int turn = 0; turn < (STRETCH > 1 ? 5 : 30) * phases; turn++) {
        work[turn % phases](STRETCH * (phases == 2 ? twins : three)[turn % phases]);
#ifdef APART
        int in = 0, out;
        if (turn % phases == 0) MPI_Barrier(MPI_COMM_WORLD);
        if (turn % phases == 1) MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (turn % phases == 2) MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, (int[2]){0}, 1, MPI_INT, MPI_COMM_WORLD);
#else
        MPI_Barrier(MPI_COMM_WORLD);
#endif
    }
    return MPI_Finalize();
}
