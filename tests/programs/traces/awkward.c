/* Two ranks, in the case that the argument names. */
#include "../harm/common.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define IS(kind) !strcmp(words[count - 1], kind)

KEEP void produce(void) { SPIN(0.3); }
KEEP void consume(void) { SPIN(0.2); }

int main(int count, char **words) {
    static char data[1 << 17], buffer[1 << 18];
    int rank, done = 0;
    MPI_Request request;
    MPI_Init(NULL, NULL), MPI_Comm_rank(WORLD, &rank), MPI_Barrier(WORLD);
    if (IS("handover") || IS("polling")) {
        if (rank == 1) produce(), MPI_Send(data, 1, MPI_BYTE, 0, 0, WORLD);
        if (rank == 0) {
            MPI_Irecv(data, 1, MPI_BYTE, 1, 0, WORLD, &request);
            while (!done) IS("polling") ? MPI_Test(&request, &done, MPI_STATUS_IGNORE) : (done = !MPI_Wait(&request, MPI_STATUS_IGNORE));
            consume();
        }
    } else if (IS("synchronous") || IS("buffered")) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        if (rank == 0) IS("buffered") ? MPI_Bsend(data, sizeof data, MPI_BYTE, 1, 0, WORLD) : MPI_Ssend(data, 1, MPI_BYTE, 1, 0, WORLD);
        usleep(200000);
        if (rank == 1) MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (IS("stuck")) {
        if (rank == 0) MPI_Recv(data, 1, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        sleep(2), raise(SIGKILL);
    } else if (IS("fence")) {
        MPI_Win window;
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, buffer, &window), usleep(rank * 200000), MPI_Win_fence(0, window), MPI_Win_free(&window);
    } else {
        usleep(200000);
        for (int turn = 0; turn < 12; turn++) {
            if (turn == 4 || turn == 8) MPI_Pcontrol(turn == 8);
            usleep(10000 + 20000 * rank), MPI_Barrier(WORLD);
        }
    }
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
