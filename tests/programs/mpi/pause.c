/* Only what lies between MPI_Pcontrol(1) and MPI_Pcontrol(0) counts, when started paused. */
#include "expect.h"
#include <unistd.h>

int main(void) {
    char out[16] = {0}, in[2][16];
    MPI_Request persistent, early, late;
    MPI_Init(NULL, NULL);
    MPI_Send_init(out, 7, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &persistent);
    MPI_Irecv(in[0], 16, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &early);
    usleep(300000);

    MPI_Pcontrol(1);
    expect_message(0, 7), MOVE(7, 0, Start, &persistent);
    CALL(Wait, &persistent, MPI_STATUS_IGNORE), CALL(Wait, &early, MPI_STATUS_IGNORE);
    MOVE(0, 9, Irecv, in[1], 16, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &late);
    MPI_Pcontrol(0);

    MPI_Send(out, 9, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    MPI_Wait(&late, MPI_STATUS_IGNORE);
    usleep(300000);
    write_expected();
    return MPI_Finalize();
}
