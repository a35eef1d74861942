/* Every collective, blocking, non-blocking and persistent, with garbage in the arguments that MPI
 * ignores. Three ranks. */
#include "expect.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define INIT(routine) MPI_##routine##_init
#else
#include <mpi-ext.h>
#define INIT(routine) MPIX_##routine##_init
#endif

#define WORLD MPI_COMM_WORLD
#define INT MPI_INT
#define NONE NULL, 99, MPI_DATATYPE_NULL
#define IN_PLACE MPI_IN_PLACE, 99, MPI_DATATYPE_NULL

static int out[256], in[256];
static MPI_Request request;
static const int rising[] = {1, 2, 3}, offsets[] = {0, 32, 64};
static const MPI_Datatype mixed[] = {MPI_CHAR, MPI_INT, MPI_DOUBLE};
static const int mixed_sizes[] = {1, 4, 8};

#define TWO_FORMS(sent, received, routine, nonblocking, ...) \
    (MOVE(sent, received, routine, __VA_ARGS__), MOVE(sent, received, nonblocking, __VA_ARGS__, &request), \
     CALL(Wait, &request, MPI_STATUS_IGNORE))
#define ALL_FORMS(sent, received, routine, nonblocking, ...) \
    (TWO_FORMS(sent, received, routine, nonblocking, __VA_ARGS__), expect("MPI_" #routine "_init", 1, 0, 0), \
     INIT(routine)(__VA_ARGS__, MPI_INFO_NULL, &request), MOVE(sent, received, Start, &request), \
     CALL(Wait, &request, MPI_STATUS_IGNORE), CALL(Request_free, &request))

static void rooted(void) {
    const int own = 4 * rising[rank];
    if (rank == 1) {
        ALL_FORMS(20, 0, Bcast, Ibcast, in, 5, INT, 1, WORLD);
        ALL_FORMS(8, 8, Reduce, Ireduce, MPI_IN_PLACE, in, 2, INT, MPI_SUM, 1, WORLD);
        ALL_FORMS(8, 24, Gather, Igather, IN_PLACE, in, 2, INT, 1, WORLD);
        ALL_FORMS(own, 24, Gatherv, Igatherv, IN_PLACE, in, rising, offsets, INT, 1, WORLD);
        TWO_FORMS(36, 12, Scatter, Iscatter, out, 3, INT, IN_PLACE, 1, WORLD);
        ALL_FORMS(24, own, Scatterv, Iscatterv, out, rising, offsets, INT, in, 2, INT, 1, WORLD);
    } else {
        ALL_FORMS(0, 20, Bcast, Ibcast, in, 5, INT, 1, WORLD);
        ALL_FORMS(8, 0, Reduce, Ireduce, out, NULL, 2, INT, MPI_SUM, 1, WORLD);
        ALL_FORMS(8, 0, Gather, Igather, out, 2, INT, NONE, 1, WORLD);
        ALL_FORMS(own, 0, Gatherv, Igatherv, out, rising[rank], INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 1, WORLD);
        TWO_FORMS(0, 12, Scatter, Iscatter, NONE, in, 3, INT, 1, WORLD);
        ALL_FORMS(0, own, Scatterv, Iscatterv, NULL, NULL, NULL, MPI_DATATYPE_NULL, in, rising[rank], INT, 1, WORLD);
    }
}

static void unrooted(void) {
    const int own = 4 * rising[rank], same[] = {rising[rank], rising[rank], rising[rank]}, sums[] = {1 + rank, 2 + rank, 3 + rank};
    const MPI_Datatype same_type[] = {mixed[rank], mixed[rank], mixed[rank]};
    ALL_FORMS(0, 0, Barrier, Ibarrier, WORLD);
    ALL_FORMS(12, 12, Allreduce, Iallreduce, MPI_IN_PLACE, in, 3, INT, MPI_SUM, WORLD);
    ALL_FORMS(4, 4, Scan, Iscan, out, in, 1, INT, MPI_SUM, WORLD);
    ALL_FORMS(8, 8, Exscan, Iexscan, out, in, 2, INT, MPI_SUM, WORLD);
    ALL_FORMS(24, own, Reduce_scatter, Ireduce_scatter, out, in, rising, INT, MPI_SUM, WORLD);
    ALL_FORMS(24, 8, Reduce_scatter_block, Ireduce_scatter_block, out, in, 2, INT, MPI_SUM, WORLD);
    ALL_FORMS(8, 24, Allgather, Iallgather, out, 2, INT, in, 2, INT, WORLD);
    TWO_FORMS(8, 24, Allgather, Iallgather, IN_PLACE, in, 2, INT, WORLD);
    ALL_FORMS(own, 24, Allgatherv, Iallgatherv, IN_PLACE, in, rising, offsets, INT, WORLD);
    ALL_FORMS(24, 24, Alltoall, Ialltoall, out, 2, INT, in, 2, INT, WORLD);
    MOVE(24, 24, Alltoall, IN_PLACE, in, 2, INT, WORLD);
    ALL_FORMS(24, 3 * own, Alltoallv, Ialltoallv, out, rising, offsets, INT, in, same, offsets, INT, WORLD);
    MOVE(24 + 12 * rank, 24 + 12 * rank, Alltoallv, MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, sums, offsets, INT, WORLD);
    ALL_FORMS(1 + 8 + 24, 3 * rising[rank] * mixed_sizes[rank], Alltoallw, Ialltoallw, out, rising, offsets, mixed, in, same, offsets, same_type, WORLD);
}

static void neighbours(void) {
    MPI_Comm line, star, graph;
    const int three = 3, open = 0, twos[] = {2, 2}, present = rank == 1 ? 2 : 1;
    const MPI_Aint bytes[] = {0, 64};
    const MPI_Datatype ints[] = {INT, INT};
    CALL(Cart_create, WORLD, 1, &three, &open, 0, &line);
    ALL_FORMS(8, 8 * present, Neighbor_allgather, Ineighbor_allgather, out, 2, INT, in, 2, INT, line);
    ALL_FORMS(8, 8 * present, Neighbor_allgatherv, Ineighbor_allgatherv, out, 2, INT, in, twos, offsets, INT, line);
    ALL_FORMS(8 * present, 8 * present, Neighbor_alltoall, Ineighbor_alltoall, out, 2, INT, in, 2, INT, line);
    ALL_FORMS(8 * present, 8 * present, Neighbor_alltoallv, Ineighbor_alltoallv, out, twos, offsets, INT, in, twos, offsets, INT, line);
    ALL_FORMS(8 * present, 8 * present, Neighbor_alltoallw, Ineighbor_alltoallw, out, twos, bytes, ints, in, twos, bytes, ints, line);

    /* Rank 0 sends to the other two, who send nothing. */
    const int hub = 0, spokes[] = {1, 2};
    CALL(Dist_graph_create_adjacent, WORLD, rank > 0, &hub, twos, rank > 0 ? 0 : 2, spokes, twos, MPI_INFO_NULL, 0, &star);
    MOVE(rank > 0 ? 0 : 24, rank > 0 ? 12 : 0, Neighbor_alltoall, out, 3, INT, in, 3, INT, star);
    const int ends[] = {2, 3, 4}, edges[] = {1, 2, 0, 0};
    CALL(Graph_create, WORLD, 3, ends, edges, 0, &graph);
    MOVE(4, rank > 0 ? 4 : 8, Neighbor_allgather, out, 1, INT, in, 1, INT, graph);
}

/* World ranks 2 and 0, in that order, against rank 1. The root is world rank 0. */
static void between_groups(void) {
    MPI_Comm group, inter;
    CALL(Comm_split, WORLD, rank % 2, -rank, &group);
    CALL(Intercomm_create, group, 0, WORLD, rank == 1 ? 2 : 1, 0, &inter);
    const int root = rank == 0 ? MPI_ROOT : rank == 2 ? MPI_PROC_NULL : 1, remote = rank == 1 ? 2 : 1;
    const int at_root = rank == 0, across = rank == 1;
    MOVE(8 * at_root, 8 * across, Bcast, in, 2, INT, root, inter);
    MOVE(8 * across, 8 * at_root, Reduce, out, in, 2, INT, MPI_SUM, root, inter);
    MOVE(12 * across, 12 * at_root, Gather, out, 3, INT, in, 3, INT, root, inter);
    MOVE(12 * at_root, 12 * across, Scatter, out, 3, INT, in, 3, INT, root, inter);
    MOVE(4, 4 * remote, Allgather, out, 1, INT, in, 1, INT, inter);
    MOVE(4 * remote, 4 * remote, Alltoall, out, 1, INT, in, 1, INT, inter);
    if (rank == 1)
        expect_message(2, 28), MOVE(28, 0, Send, out, 7, INT, 0, 0, inter);
    if (rank == 2)
        MOVE(0, 28, Recv, in, 9, INT, 0, 0, inter, MPI_STATUS_IGNORE);
    CALL(Comm_free, &inter);
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    rooted(), unrooted(), neighbours(), between_groups();
    return end();
}
