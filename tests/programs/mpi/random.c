/* Random communicators, datatypes and request patterns, from the seed given. All ranks draw the same
 * numbers, so each knows what the others do. Handles are freed as it goes, and so come back. */
#include "expect.h"

enum { MESSAGES = 12, ROOM = 1 << 14 };
static char out[ROOM], in[MESSAGES][ROOM];
static unsigned long long state;

static int draw(int below) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((state >> 33) % below);
}

/* A communicator of this rank and some others, with the world rank of each of its own. */
static MPI_Comm random_communicator(int *world_ranks, int *members) {
    int colours[MOST_RANKS], order[MOST_RANKS], key = 0;
    for (int i = 0; i < size; i++) {
        const int j = draw(i + 1);
        order[i] = j == i ? i : order[j], order[j] = i, colours[i] = draw(4) == 0;
    }
    *members = 0;
    for (int i = 0; i < size; i++) {
        key = order[i] == rank ? i : key;
        if (colours[order[i]] == colours[rank])
            world_ranks[(*members)++] = order[i];
    }
    MPI_Comm split, made;
    const int periodic = 1;
    CALL(Comm_split, MPI_COMM_WORLD, colours[rank], key, &split);
    switch (draw(3)) {
    case 0: return split;
    case 1: CALL(Comm_dup, split, &made); break;
    default: CALL(Cart_create, split, 1, members, &periodic, 0, &made);
    }
    CALL(Comm_free, &split);
    return made;
}

/* A type with gaps, so that its size is not its extent. */
static MPI_Datatype random_type(int *bytes) {
    const MPI_Datatype bases[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE};
    const int base = draw(4), blocks = 1 + draw(4), length = 1 + draw(3);
    MPI_Datatype type;
    MPI_Type_vector(blocks, length, length + draw(3), bases[base], &type);
    MPI_Type_commit(&type);
    *bytes = blocks * length << base;
    return type;
}

static void complete(MPI_Request *r, int count, int way) {
    int flag = 0, index = 0, indices[2 * MESSAGES];
    MPI_Status statuses[2 * MESSAGES];
    switch (way) {
    case 0: CALL(Waitall, count, r, MPI_STATUSES_IGNORE); break;
    case 1: while (index != MPI_UNDEFINED) CALL(Waitany, count, r, &index, MPI_STATUS_IGNORE); break;
    case 2: while (index != MPI_UNDEFINED) CALL(Testsome, count, r, &index, indices, statuses); break;
    case 3: while (!flag) CALL(Testall, count, r, &flag, MPI_STATUSES_IGNORE); break;
    default: while (count > 0) CALL(Wait, &r[--count], statuses);
    }
}

static void one_round(void) {
    int world_ranks[MOST_RANKS], members, me, count = 0;
    MPI_Comm comm = random_communicator(world_ranks, &members);
    MPI_Request r[2 * MESSAGES];
    CALL(Comm_rank, comm, &me);
    for (int tag = 0; tag < MESSAGES; tag++) {
        int unit;
        MPI_Datatype type = random_type(&unit);
        const int from = draw(99) % members, to = draw(99) % members, n = draw(40), bytes = n * unit;
        const int source = draw(2) ? from : MPI_ANY_SOURCE, receive_way = draw(2), send_way = draw(3);
        if (me == to && receive_way == 0)
            MOVE(0, bytes, Irecv, in[tag], n + 3, type, source, tag, comm, &r[count++]);
        else if (me == to)
            CALL(Recv_init, in[tag], n + 3, type, source, tag, comm, &r[count]), MOVE(0, bytes, Start, &r[count++]);
        if (me == from) {
            expect_message(world_ranks[to], bytes);
            switch (send_way) {
            case 0: MOVE(bytes, 0, Isend, out, n, type, to, tag, comm, &r[count++]); break;
            case 1: MOVE(bytes, 0, Issend, out, n, type, to, tag, comm, &r[count++]); break;
            default: CALL(Send_init, out, n, type, to, tag, comm, &r[count]), MOVE(bytes, 0, Start, &r[count++]);
            }
        }
        MPI_Type_free(&type);
    }
    complete(r, count, draw(5));
    for (int i = 0; i < count; i++)
        if (r[i] != MPI_REQUEST_NULL)
            CALL(Request_free, &r[i]);

    int unit;
    MPI_Datatype type = random_type(&unit);
    const int root = draw(99) % members, n = draw(9);
    MOVE(n * unit, me == root ? members * n * unit : 0, Gather, out, n, type, in, n, type, root, comm);
    MPI_Type_free(&type);
    CALL(Comm_free, &comm);
}

int main(int argc, char **argv) {
    state = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    begin(draw(2) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for (int round = 0; round < 40; round++)
        one_round();
    return end();
}
