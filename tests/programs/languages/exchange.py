"""exchange.c, through mpi4py."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
out, into = array("d", [0] * 100), array("d", [0] * 100)
rank = world.Get_rank()
reverse = world.Split(0, -rank)
for i in range(1, 4):
    MPI.Request.Waitall([reverse.Irecv(into), reverse.Isend([out, 10 * i + rank, MPI.DOUBLE], rank)])
MPI.Request.Waitall([])
world.Sendrecv([out, 5, MPI.DOUBLE], 1 - rank, 0, into, 1 - rank)
world.Allreduce(MPI.IN_PLACE, [out, 4, MPI.DOUBLE])
world.Alltoallv([out, [3, 3], [0, 3], MPI.DOUBLE], [into, [3, 3], [0, 3], MPI.DOUBLE])
world.Bcast([out, 7, MPI.DOUBLE], 1)
world.Barrier()
reverse.Free()
