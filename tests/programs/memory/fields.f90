! Three arrays of different sizes, and a list of many small ones.
module fields
  implicit none
  type cell
    real(8), allocatable :: particles(:)
  end type
  real(8), allocatable :: pressure(:, :, :), velocity(:, :, :, :)
  type(cell), allocatable :: cells(:)
contains
  subroutine make_pressure(n)
    integer :: n
    allocate (pressure(n, n, n), source=1d0)
  end subroutine
  subroutine make_velocity(n)
    integer :: n
    allocate (velocity(3, n, n, n), source=2d0)
  end subroutine
  subroutine make_cells(n)
    integer :: n, i
    allocate (cells(n*n))
    do i = 1, n*n
      allocate (cells(i)%particles(50 + mod(i, 100)), source=3d0)
    end do
  end subroutine
end module

program main
  use fields
  call make_pressure(100)
  call make_velocity(100)
  call make_cells(100)
  print *, sum(pressure) + sum(velocity) + sum(cells(7)%particles)
end program
