! As calls.c, through the mpi module. The result is the mean of the batches.
subroutine batch(kind, never)
  use mpi
  implicit none
  character, intent(in) :: kind
  integer, intent(inout) :: never
  integer :: round, requests(2), error
  logical :: flag
  double precision :: sent, received

  sent = 1
  do round = 1, 1000
    if (kind == 'e') then
      call MPI_Irecv(received, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, requests(1), error)
      call MPI_Isend(sent, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, requests(2), error)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    else if (kind == 'c') then
      call MPI_Allreduce(sent, received, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
      call MPI_Bcast(sent, 1, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, error)
      call MPI_Barrier(MPI_COMM_WORLD, error)
    else
      call MPI_Iprobe(0, 0, MPI_COMM_WORLD, flag, MPI_STATUS_IGNORE, error)
      call MPI_Test(never, flag, MPI_STATUS_IGNORE, error)
      call MPI_Test(never, flag, MPI_STATUS_IGNORE, error)
    end if
  end do
end subroutine

program calls
  use mpi
  implicit none
  integer, parameter :: batches = 300, calls_in_a_batch = 3000
  character :: kind
  integer :: index, never, error
  double precision :: start, unused, mean

  call get_command_argument(1, kind)
  call MPI_Init(error)
  call MPI_Irecv(unused, 1, MPI_DOUBLE_PRECISION, 0, 1, MPI_COMM_WORLD, never, error)
  start = MPI_Wtime()
  do index = 1, batches
    call batch(kind, never)
  end do
  mean = (MPI_Wtime() - start) * 1d9 / (batches * calls_in_a_batch)
  call MPI_Send(mean, 1, MPI_DOUBLE_PRECISION, 0, 1, MPI_COMM_WORLD, error)
  call MPI_Wait(never, MPI_STATUS_IGNORE, error)
  print '(a, f0.3)', 'result ', mean
  call MPI_Finalize(error)
end program
