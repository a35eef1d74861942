/* Writes through MPI-IO, or has the fault that its first argument names; with a second, the same bytes without it. */
#include "../harm/common.h"
#include <fcntl.h>
#include <mpi.h>

static char data[1 << 20];

static void through_mpi(int rank) {
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, rank * 4000, data, 1000, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(file, 8000 + rank * 80, data, 10, MPI_DOUBLE, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_sync(file), MPI_Barrier(MPI_COMM_WORLD), MPI_File_sync(file);
    MPI_File_seek(file, 100, MPI_SEEK_SET), MPI_File_read(file, data, 300, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(int count, char **words) {
    int rank, healthy = count > 2;
    MPI_Init(NULL, NULL), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (count == 1) return through_mpi(rank), MPI_Finalize();
    int file = creat(rank ? "one" : "zero", 0600);
    for (int turn = 0; turn < 10; turn++, MPI_Barrier(MPI_COMM_WORLD)) {
        SPIN(0.03);
        if (!strcmp(words[1], "tiny_writes"))
            for (int part = 0; part < (healthy ? 1 : 30000); part++) CHECK(write(file, data, healthy ? 240000 : 8) > 0);
        else
            for (int part = 0; part < (healthy ? 500 : 1000 * rank); part++) CHECK(pwrite(file, data, sizeof data, 0) > 0);
    }
    return MPI_Finalize();
}
