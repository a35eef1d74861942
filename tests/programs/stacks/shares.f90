! Spends 60, 30 and 10% of 1.5 s in three procedures.
#define SPIN(seconds) real :: start, now; integer, volatile :: i, n; call cpu_time(start); now = start; \
  do while (now < start + seconds); do i = 1, 200000; n = i; end do; call cpu_time(now); end do
module solver
contains
  subroutine large
    SPIN(0.9)
  end subroutine
  subroutine middle
    SPIN(0.45)
  end subroutine
  subroutine small
    SPIN(0.15)
  end subroutine
end module

program shares
  use solver
  call large
  call middle
  call small
end program
