/* One-sided calls and MPI-IO, whose own inner calls must not count. Two ranks. */
#include "expect.h"

#define INT MPI_INT
static int out[64], in[64];
static MPI_Request request;
#define WAIT CALL(Wait, &request, MPI_STATUS_IGNORE)

static void window(void) {
    const int other = 1 - rank;
    int *base;
    MPI_Win win;
    CALL(Win_allocate, 1024, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    CALL(Win_fence, 0, win);
    MOVE(12, 0, Put, out, 3, INT, other, 0, 3, INT, win);
    CALL(Put, out, 3, INT, MPI_PROC_NULL, 0, 3, INT, win);
    MOVE(0, 16, Get, in, 4, INT, other, 10, 4, INT, win);
    MOVE(20, 0, Accumulate, out, 5, INT, other, 20, 5, INT, MPI_SUM, win);
    CALL(Win_fence, MPI_MODE_NOSUCCEED, win);
    CALL(Win_lock_all, 0, win);
    MOVE(8, 8, Get_accumulate, out, 2, INT, in, 2, INT, other, 30, 2, INT, MPI_SUM, win);
    MOVE(0, 8, Get_accumulate, NULL, 99, MPI_DATATYPE_NULL, in + 2, 2, INT, other, 30, 2, INT, MPI_NO_OP, win);
    MOVE(4, 4, Fetch_and_op, out, in + 4, INT, other, 40, MPI_SUM, win);
    MOVE(0, 4, Fetch_and_op, out, in + 5, INT, other, 40, MPI_NO_OP, win);
    MOVE(8, 4, Compare_and_swap, out, out + 1, in + 6, INT, other, 50, win);
    CALL(Win_flush, other, win);
    MOVE(24, 0, Rput, out, 6, INT, other, 60, 6, INT, win, &request), WAIT;
    MOVE(0, 28, Rget, in, 7, INT, other, 70, 7, INT, win, &request), WAIT;
    MOVE(4, 0, Raccumulate, out, 1, INT, other, 80, 1, INT, MPI_SUM, win, &request), WAIT;
    MOVE(4, 4, Rget_accumulate, out, 1, INT, in, 1, INT, other, 90, 1, INT, MPI_SUM, win, &request), WAIT;
    CALL(Win_unlock_all, win);
    CALL(Win_free, &win);
}

static void file(void) {
    MPI_File f;
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    const int at = 100 * rank;
    CALL(File_open, MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &f);
    CALL(File_set_view, f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MOVE(100, 0, File_write_at_all, f, at, out, 25, INT, ignore);
    MOVE(8, 0, File_iwrite_at, f, at, out, 2, INT, &request), WAIT;
    MOVE(12, 0, File_write_at_all_begin, f, at, out, 3, INT);
    CALL(File_write_at_all_end, f, out, ignore);
    MOVE(16, 0, File_write_ordered, f, out, 4, INT, ignore);
    CALL(File_sync, f), CALL(Barrier, MPI_COMM_WORLD), CALL(File_sync, f);
    CALL(File_seek, f, at, MPI_SEEK_SET);
    MOVE(0, 20, File_read_all, f, in, 5, INT, ignore);
    MOVE(0, 24, File_iread, f, in, 6, INT, &request), WAIT;
    MOVE(0, 28, File_read_all_begin, f, in, 7, INT);
    CALL(File_read_all_end, f, in, ignore);
    /* The file ends at 200. */
    MOVE(0, 40, File_read_at, f, 160, in, 64, INT, ignore);
    CALL(File_close, &f);
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    window(), file();
    return end();
}
