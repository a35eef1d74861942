/* A program with its own layer over MPI. */
#include <mpi.h>

static void layer(void) {
    MPI_Barrier(MPI_COMM_WORLD);
}

static void solve(void) {
    layer();
}

static void output(void) {
    layer();
}

int main(void) {
    MPI_Init(0, 0);
    for (int i = 0; i < 3; i++)
        solve();
    output();
    return MPI_Finalize();
}
