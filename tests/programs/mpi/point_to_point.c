/* Every send mode, and every way for a request to end. Two ranks. */
#include "expect.h"

#define WORLD MPI_COMM_WORLD
static char out[1 << 16], in[8][1 << 16], attached[1 << 20];
static int other;

#define SEND(routine, bytes, ...) (expect_message(other, bytes), MOVE(bytes, 0, routine, out, bytes, MPI_BYTE, other, 0, WORLD, ##__VA_ARGS__))
/* The posted buffer is always larger than the message. */
#define POST(bytes, slot, request) MOVE(0, bytes, Irecv, in[slot], sizeof in[0], MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, request)

static void modes(void) {
    MPI_Request r[12];
    for (int i = 0; i < 8; i++)
        POST(100 * i, i, &r[i]);
    CALL(Barrier, WORLD);
    SEND(Send, 0), SEND(Bsend, 100), SEND(Ssend, 200), SEND(Rsend, 300);
    SEND(Isend, 400, &r[8]), SEND(Ibsend, 500, &r[9]), SEND(Issend, 600, &r[10]), SEND(Irsend, 700, &r[11]);
    CALL(Waitall, 12, r, MPI_STATUSES_IGNORE);

    expect_message(other, 12 + rank), expect_message(other, 16), expect_message(rank, 5);
    MOVE(12 + rank, 12 + other, Sendrecv, out, 12 + rank, MPI_BYTE, other, 0, in, 99, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE);
    MOVE(16, 16, Sendrecv_replace, in, 2, MPI_DOUBLE, other, 0, other, 0, WORLD, MPI_STATUS_IGNORE);
    MOVE(5, 5, Sendrecv, out, 5, MPI_BYTE, 0, 0, in, 99, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void nobody(void) {
    MPI_Request r[3];
    MPI_Message message;
    CALL(Send, out, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    CALL(Recv, in, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    CALL(Isend, out, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &r[0]);
    CALL(Irecv, in, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &r[1]);
    CALL(Mprobe, MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    CALL(Imrecv, in, 9, MPI_INT, &message, &r[2]);
    CALL(Waitall, 3, r, MPI_STATUSES_IGNORE);
    CALL(Waitall, 3, r, MPI_STATUSES_IGNORE);
    CALL(Waitall, 0, r, MPI_STATUSES_IGNORE);
}

static void completions(void) {
    for (int way = 0; way < 14; way++) {
        MPI_Request r[4] = {MPI_REQUEST_NULL};
        MPI_Status kept[4], *status = way % 2 ? kept : MPI_STATUS_IGNORE, *statuses = way % 2 ? kept : MPI_STATUSES_IGNORE;
        for (int i = 1; i < 4; i++)
            POST(way * 10 + i, i, &r[i]);
        for (int i = 1; i < 4; i++)
            SEND(Send, way * 10 + i);
        for (int left = 3, flag, index, count, indices[4]; left > 0;)
            switch (way / 2) {
            case 0: CALL(Wait, &r[left], status), left--; break;
            case 1: CALL(Test, &r[left], &flag, status), left -= flag; break;
            case 2: CALL(Waitany, 4, r, &index, status), left--; break;
            case 3: CALL(Testany, 4, r, &index, &flag, status), left -= flag; break;
            case 4: CALL(Waitsome, 4, r, &count, indices, statuses), left -= count; break;
            case 5: CALL(Testsome, 4, r, &count, indices, statuses), left -= count; break;
            default: CALL(Testall, 4, r, &flag, statuses), left -= 3 * flag;
            }
        CHECK(way % 2 == 0 || way / 2 == 6 || kept[0].MPI_SOURCE == other);
    }
}

static void persistent(void) {
    MPI_Request r[4];
    CALL(Recv_init, in[0], 999, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &r[0]);
    CALL(Recv_init, in[1], 99999 / 8, MPI_BYTE, other, 2, WORLD, &r[1]);
    CALL(Send_init, out, 3, MPI_INT, other, 1, WORLD, &r[2]);
    CALL(Bsend_init, out, 10000, MPI_BYTE, other, 2, WORLD, &r[3]);
    CALL(Waitall, 4, r, MPI_STATUSES_IGNORE);
    for (int round = 0; round < 5; round++) {
        expect_message(other, 12), expect_message(other, 10000);
        MOVE(10012, 10012, Startall, 4, r);
        CALL(Waitall, 4, r, MPI_STATUSES_IGNORE);
    }
    /* The buffered send restarts before its earlier messages have been received. */
    for (int round = 0; round < 3; round++) {
        expect_message(other, 10000);
        MOVE(10000, 0, Start, &r[3]);
        CALL(Wait, &r[3], MPI_STATUS_IGNORE);
    }
    for (int round = 0; round < 3; round++) {
        MOVE(0, 10000, Start, &r[1]);
        CALL(Wait, &r[1], MPI_STATUS_IGNORE);
        CALL(Wait, &r[1], MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 4; i++)
        CALL(Request_free, &r[i]);
}

static void probes(void) {
    MPI_Message message;
    MPI_Request r;
    int flag = 0;
    SEND(Bsend, 31), SEND(Bsend, 32), SEND(Bsend, 33);
    CALL(Probe, other, 0, WORLD, MPI_STATUS_IGNORE);
    MOVE(0, 31, Recv, in, 99, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    CALL(Mprobe, other, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MOVE(0, 32, Mrecv, in, 99, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    while (!flag)
        CALL(Improbe, other, 0, WORLD, &flag, &message, MPI_STATUS_IGNORE);
    MOVE(0, 33, Imrecv, in, 99, MPI_BYTE, &message, &r);
    CALL(Wait, &r, MPI_STATUS_IGNORE);
    for (int poll = 0; poll < 2000000; poll++)
        MPI_Iprobe(other, 77, WORLD, &flag, MPI_STATUS_IGNORE);
    expect("MPI_Iprobe", 2000000, 0, 0);
}

static void abandoned(void) {
    MPI_Request r;
    int flag = 0;
    CALL(Irecv, in, 99, MPI_BYTE, other, 55, WORLD, &r);
    CALL(Cancel, &r);
    CALL(Wait, &r, MPI_STATUS_IGNORE);
    SEND(Isend, 41, &r);
    CALL(Request_free, &r);
    POST(41, 0, &r);
    while (!flag)
        CALL(Request_get_status, r, &flag, MPI_STATUS_IGNORE);
    CALL(Request_free, &r);
}

/* Only this communicator returns errors, so a question of the profiler's own would end the job. */
static void errors(void) {
    MPI_Comm comm;
    MPI_Request r[2];
    CALL(Comm_dup, WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK(CALL(Send, out, 1, MPI_INT, 99, 0, comm) != MPI_SUCCESS);
    CHECK(CALL(Send, out, 1, MPI_DATATYPE_NULL, other, 0, comm) != MPI_SUCCESS);
    CHECK(CALL(Send, out, -1, MPI_INT, other, 0, comm) != MPI_SUCCESS);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MOVE(0, 8, Irecv, in[0], 8, MPI_BYTE, other, 0, WORLD, &r[0]);
    CALL(Irecv, in[1], 8, MPI_BYTE, other, 0, WORLD, &r[1]);
    SEND(Send, 8), SEND(Send, 20);
    CALL(Barrier, WORLD);
    CHECK(CALL(Waitall, 2, r, MPI_STATUSES_IGNORE) != MPI_SUCCESS);
    CALL(Comm_free, &comm);
}

static void past_four_gibibytes(void) {
    static char block[2][1 << 20];
    MPI_Datatype whole, repeated;
    MPI_Type_contiguous(sizeof block[0], MPI_BYTE, &whole);
    MPI_Type_create_resized(whole, 0, 0, &repeated);
    MPI_Type_commit(&repeated);
    const long bytes = 4100L << 20;
    if (rank == 0)
        expect_message(1, bytes), MOVE(bytes, 0, Send, block[0], 4100, repeated, 1, 0, WORLD);
    else
        MOVE(0, bytes, Recv, block[1], 4100, repeated, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    other = 1 - rank;
    MPI_Buffer_attach(attached, sizeof attached);
    modes(), nobody(), completions(), persistent(), probes(), abandoned(), past_four_gibibytes(), errors();
    return end();
}
