/* Rank 0 computes for 0.3 s and then sends rank 1 ten messages of SIZE bytes, which is 800 unless it is set.
   With HOST, it leaves that to the same code in ./libexchange.so, which it loads with RTLD_DEEPBIND. */
#include "../harm/common.h"

#include <dlfcn.h>
#include <mpi.h>

KEEP void exchange(void) {
    static char buffer[4096];
    const int size = getenv("SIZE") ? atoi(getenv("SIZE")) : 800;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) SPIN(0.3);
    for (int i = 0; i < 10; i++)
        if (rank == 0) MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
#ifdef HOST
    void *library = dlopen("./libexchange.so", HOST | RTLD_DEEPBIND);
    CHECK(library);
    ((void (*)(void))dlsym(library, "exchange"))();
#else
    exchange();
#endif
    return MPI_Finalize();
}
