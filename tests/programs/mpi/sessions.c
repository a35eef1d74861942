/* MPI with a session and no MPI_Init. Two ranks. */
#include "expect.h"

int main(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, reversed;
    int out[3] = {0}, in[3];
    CALL(Session_init, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    CALL(Comm_create_from_group, group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    CALL(Comm_rank, comm, &rank);
    CALL(Comm_split, comm, 0, -rank, &reversed);
    expect_message(1 - rank, 12);
    MOVE(12, 12, Sendrecv, out, 3, MPI_INT, rank, 0, in, 3, MPI_INT, rank, 0, reversed, MPI_STATUS_IGNORE);
    CALL(Comm_free, &reversed), CALL(Comm_free, &comm);
    MPI_Group_free(&group);
    CALL(Session_finalize, &session);
    write_expected();
    return 0;
}
