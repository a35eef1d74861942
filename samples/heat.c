/* Heat spreading through a plate, by Jacobi's method. Each rank has a strip of rows, and swaps its
 * edge rows with its neighbours at every step.
 *
 * Usage: heat [STEPS]
 *
 * Known answer: each rank sends each neighbour one row of 1024 doubles a step, so over the default
 * 400 steps the matrix holds 400 messages and 3,276,800 bytes for every pair of neighbours. The
 * edges are insulated, so the total heat stays 1000.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 1024, ROWS = 1024, CHECK_EVERY = 20 };
typedef double Row[COLUMNS];

/* Rows 0 and ROWS + 1 hold the neighbours' edges, or at the plate's end a copy of its own. */
__attribute__((noinline)) static void exchange_edges(Row *strip, int above, int below) {
    for (int j = 0; j < COLUMNS; j++) {
        strip[0][j] = strip[1][j];
        strip[ROWS + 1][j] = strip[ROWS][j];
    }
    MPI_Sendrecv(strip[1], COLUMNS, MPI_DOUBLE, above, 0, strip[ROWS + 1], COLUMNS, MPI_DOUBLE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(strip[ROWS], COLUMNS, MPI_DOUBLE, below, 1, strip[0], COLUMNS, MPI_DOUBLE, above, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

__attribute__((noinline)) static void relax(Row *old, Row *new) {
    for (int i = 1; i <= ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) {
            const double left = old[i][j > 0 ? j - 1 : j], right = old[i][j < COLUMNS - 1 ? j + 1 : j];
            new[i][j] = 0.2 * (old[i][j] + old[i - 1][j] + old[i + 1][j] + left + right);
        }
}

__attribute__((noinline)) static double total_heat(Row *strip) {
    double own = 0, all;
    for (int i = 1; i <= ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            own += strip[i][j];
    MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return all;
}

int main(int argc, char **argv) {
    static Row strips[2][ROWS + 2];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 400;
    const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

    if (rank == 0)
        strips[0][ROWS][COLUMNS / 2] = 1000;
    double heat = 0;
    for (long step = 0; step < steps; step++) {
        Row *old = strips[step % 2], *new = strips[1 - step % 2];
        exchange_edges(old, above, below);
        relax(old, new);
        if (step % CHECK_EVERY == 0)
            heat = total_heat(new);
    }

    if (rank == 0)
        printf("total heat after %ld steps: %.3f\n", steps, heat);
    MPI_Finalize();
    return 0;
}
