/* Says which of MPI and OpenMP it is linked with. As a library, it does so before any constructor of a later one. */
#include <stdio.h>

__attribute__((weak)) int MPI_Init(int *, char ***), omp_set_lock(void *);
static int (*volatile stored)(int *, char ***) = MPI_Init;

__attribute__((constructor)) static void show(void) { printf("MPI %d %d, OpenMP %d\n", !!MPI_Init, !!stored, !!omp_set_lock); }

int main(void) { return 0; }
