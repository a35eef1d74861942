! With integers of 8 bytes, rank 0 sends rank 1 one message of 800 bytes.
program long_integers
  include 'mpif.h'
  integer :: rank, error, status(MPI_STATUS_SIZE)
  real(8) :: buffer(100) = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) call MPI_Send(buffer, 100, MPI_REAL8, 1, 0, MPI_COMM_WORLD, error)
  if (rank == 1) call MPI_Recv(buffer, 100, MPI_REAL8, 0, 0, MPI_COMM_WORLD, status, error)
  call MPI_Finalize(error)
end program
