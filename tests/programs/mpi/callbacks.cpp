// Calls from before MPI_Init, from the program's callbacks, and after an exception has left MPI.
#include "expect.h"

static int at_finalize(MPI_Comm, int, void *, void *) {
    int value = 1;
    MOVE(4, 4, Allreduce, MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return CALL(Barrier, MPI_COMM_WORLD);
}

static int at_free(MPI_Comm, int, void *inner, void *) {
    return CALL(Comm_free, static_cast<MPI_Comm *>(inner));
}

static void throw_error(MPI_Comm *, int *code, ...) {
    CALL(Comm_size, MPI_COMM_SELF, &size);
    throw *code;
}

int main() {
    int flag, key, minor;
    MPI_Initialized(&flag);
    CHECK(!flag);
    MPI_Get_version(&flag, &minor);
    begin(MPI_THREAD_SINGLE);

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);

    MPI_Comm outer, inner;
    CALL(Comm_dup, MPI_COMM_WORLD, &outer), CALL(Comm_dup, MPI_COMM_WORLD, &inner);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, at_free, &key, nullptr);
    MPI_Comm_set_attr(outer, key, &inner);

    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_error, &handler);
    MPI_Comm_set_errhandler(outer, handler);
    try {
        CALL(Send, &flag, 1, MPI_INT, 99, 0, outer);
        CHECK(false);
    } catch (int) {
        CALL(Comm_free, &outer);
    }
    return end();
}
