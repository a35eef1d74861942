"""Makes ten barriers through MPICH's own handle. The argument says whether that is global."""

import ctypes
import sys

COMM_WORLD = 0x44000000
mpi = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL if sys.argv[1] == "global" else ctypes.RTLD_LOCAL)
mpi.MPI_Init(None, None)
for _ in range(10):
    mpi.MPI_Barrier(COMM_WORLD)
mpi.MPI_Finalize()
