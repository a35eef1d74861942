/* Has the fault that its first argument names, or with a second argument, the same work without it. */
#include "../harm/common.h"
#include <fcntl.h>
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
static int rank, size;
static char data[1 << 22];

KEEP void work(double seconds) { SPIN(seconds); }
KEEP void extra(double seconds) { SPIN(seconds); }
KEEP void copy_zeros(int file) { for (int turn = 0; turn < 5000; turn++) CHECK(read(file, data, 1 << 18) > 0); }

int main(int count, char **words) {
    const char *kind = words[1];
    int healthy = count > 2, flag, zeros = open("/dev/zero", O_RDONLY);
    MPI_Request request;
    MPI_Init(NULL, NULL), MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    for (int turn = 0; turn < 10; turn++, MPI_Barrier(WORLD)) {
        if (!strcmp(kind, "imbalance")) {
            work(0.02), extra(healthy ? 0.02 : 0.04 * rank);
        } else if (!strcmp(kind, "serial_section")) {
            work(0.02), MPI_Barrier(WORLD);
            if (healthy || rank == 1) extra(healthy ? 0.02 : 0.04);
            MPI_Bcast(data, 1, MPI_BYTE, 1, WORLD);
        } else if (!strcmp(kind, "late_sender")) {
            if (rank == 0 || healthy) work(0.03);
            rank ? MPI_Recv(data, 1, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE) : MPI_Send(data, 1, MPI_BYTE, 1, 0, WORLD);
            if (rank == 1 && !healthy) work(0.03);
            rank ? MPI_Send(data, 1, MPI_BYTE, 0, 0, WORLD) : MPI_Recv(data, 1, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        } else if (!strcmp(kind, "tiny_messages")) {
            work(0.03);
            for (int part = 0; part < (healthy ? 1 : 50000); part++) {
                MPI_Isend(data, healthy ? 400000 : 8, MPI_BYTE, !rank, 0, WORLD, &request);
                MPI_Recv(data + 400000, 400000, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE), MPI_Wait(&request, MPI_STATUS_IGNORE);
            }
        } else if (!strcmp(kind, "polling")) {
            work(0.03);
            for (int poll = 0; poll < (healthy ? 10 : 300000); poll++) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, MPI_STATUS_IGNORE);
        } else if (!strcmp(kind, "system_time") && !healthy) {
            for (double until = cpu_seconds() + 0.08; cpu_seconds() < until;) copy_zeros(zeros);
        } else if (!strcmp(kind, "placement")) {
            for (int part = 0; part < 40; part++) MPI_Sendrecv_replace(data, sizeof data, MPI_BYTE, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        } else {
            work(0.04);
        }
    }
    return MPI_Finalize();
}
