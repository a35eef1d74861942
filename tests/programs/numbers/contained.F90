! A submodule's private procedure takes 0.2 s. Two contained procedures of one name take 0.1 and 0.3 s.
#define SPIN(seconds) real :: start, now; call cpu_time(start); now = start; do while (now < start + seconds); call cpu_time(now); end do
module mesh
  interface
    module subroutine refine()
    end subroutine
  end interface
contains
  subroutine north()
    call sweep()
  contains
    subroutine sweep()
      SPIN(0.1)
    end subroutine
  end subroutine

  subroutine south()
    call sweep()
  contains
    subroutine sweep()
      SPIN(0.3)
    end subroutine
  end subroutine
end module

submodule (mesh) inside
contains
  module subroutine refine()
    call split()
  end subroutine

  subroutine split()
    SPIN(0.2)
  end subroutine
end submodule

program contained
  use mesh
  call refine()
  call north()
  call south()
end program
