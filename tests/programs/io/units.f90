! Writes a formatted, an unformatted and a stream file, and reads the last back.
program units
  implicit none
  real(8) :: values(10000) = 1
  integer :: line
  open (10, file='formatted')
  open (11, file='unformatted', form='unformatted')
  open (12, file='stream', access='stream')
  do line = 1, 1000
    write (10, '(i9)') line
  end do
  write (11) values
  write (12) values
  close (12)
  open (12, file='stream', access='stream')
  read (12) values
end program
