program marked
  implicit none
  include 'rankscope.inc'
  character(len=40) :: padded = 'inner part'
  integer :: i
  call rankscope_begin('outer')
  do i = 1, 3
    call rankscope_begin(padded)
    call rankscope_work(2.5d0, 'cells')
    call rankscope_end('inner part')
  end do
  call rankscope_end('outer')
end program
