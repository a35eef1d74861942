! exchange.c, in the style that -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08 chooses.
program exchange
#if defined(USE_MPI_F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
  type(MPI_Comm) :: reversed
#elif defined(USE_MPI)
  use mpi
  implicit none
  integer :: requests(2), reversed
#else
  implicit none
  include 'mpif.h'
  integer :: requests(2), reversed
#endif
  double precision, asynchronous :: out(100) = 0, in(100)
  integer :: rank, provided, i, error, counts(2) = [3, 3], offsets(2) = [0, 3]

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided, error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  do i = 1, 3
    call MPI_Irecv(in, 100, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 0, reversed, requests(1), error)
    call MPI_Isend(out, 10 * i + rank, MPI_DOUBLE_PRECISION, rank, 0, reversed, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  end do
  call MPI_Waitall(0, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Sendrecv(out, 5, MPI_DOUBLE_PRECISION, 1 - rank, 0, in, 100, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, out, 4, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Alltoallv(out, counts, offsets, MPI_DOUBLE_PRECISION, in, counts, offsets, MPI_DOUBLE_PRECISION, MPI_COMM_WORLD, error)
  call MPI_Bcast(out, 7, MPI_DOUBLE_PRECISION, 1, MPI_COMM_WORLD, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Comm_free(reversed, error)
  call MPI_Finalize(error)
end program
