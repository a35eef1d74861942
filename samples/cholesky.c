/* A tiled Cholesky factorisation, with a task for each operation on a tile.
 *
 *     cc -O2 -g -fopenmp -o cholesky cholesky.c -lm
 *     OMP_NUM_THREADS=1 rankscope run --trace -- ./cholesky
 *     rankscope report tasks
 *     rankscope replay --cores 2,4,8
 *
 * With n tiles to a side there are n factorisations, n(n-1)/2 solves, as many symmetric updates, and n(n-1)(n-2)/6
 * products. They take 1, 3, 3 and 6 units of arithmetic, so the work is n^3 units and the longest chain 9n - 10.
 * With an argument, each operation takes that many microseconds for a unit instead, and computes nothing. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { TILES = 6, SIDE = 256 };

typedef double Tile[SIDE][SIDE];

static Tile matrix[TILES][TILES];
static double unit;

static int only_waits(int units) {
    for (double until = omp_get_wtime() + units * unit; omp_get_wtime() < until;) continue;
    return unit > 0;
}

static double dot(const double *one, const double *other, int count) {
    double sum = 0;
    for (int at = 0; at < count; at++) sum += one[at] * other[at];
    return sum;
}

static void factorise(Tile tile) {
    if (only_waits(1)) return;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column <= row; column++) {
            double rest = tile[row][column] - dot(tile[row], tile[column], column);
            tile[row][column] = row == column ? sqrt(rest) : rest / tile[column][column];
        }
}

static void solve(Tile factor, Tile tile) {
    if (only_waits(3)) return;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            tile[row][column] = (tile[row][column] - dot(tile[row], factor[column], column)) / factor[column][column];
}

/* Takes the product of one tile and the transpose of another from a third, of which a symmetric one needs only half. */
static void update(Tile one, Tile other, Tile tile) {
    if (only_waits(one == other ? 3 : 6)) return;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < (one == other ? row + 1 : SIDE); column++)
            tile[row][column] -= dot(one[row], other[column], SIDE);
}

int main(int argc, char **argv) {
    unit = argc > 1 ? atof(argv[1]) / 1e6 : 0;
    for (int row = 0; row < TILES * SIDE; row++)
        for (int column = 0; column <= row; column++)
            matrix[row / SIDE][column / SIDE][row % SIDE][column % SIDE] = row == column ? TILES * SIDE : 1.0 / (1 + row - column);

#pragma omp parallel
#pragma omp single
    for (int step = 0; step < TILES; step++) {
#pragma omp task depend(inout : matrix[step][step])
        factorise(matrix[step][step]);
        for (int row = step + 1; row < TILES; row++) {
#pragma omp task depend(in : matrix[step][step]) depend(inout : matrix[row][step])
            solve(matrix[step][step], matrix[row][step]);
        }
        for (int row = step + 1; row < TILES; row++)
            for (int column = step + 1; column <= row; column++) {
#pragma omp task depend(in : matrix[row][step], matrix[column][step]) depend(inout : matrix[row][column])
                update(matrix[row][step], matrix[column][step], matrix[row][column]);
            }
    }
    printf("the last element is %f\n", matrix[TILES - 1][TILES - 1][SIDE - 1][SIDE - 1]);
    return 0;
}
