! The region API, for fixed and free form. Including it is optional,
! and lets the compiler check the arguments.
      interface
        subroutine rankscope_begin(name)
          character(len=*), intent(in) :: name
        end subroutine
        subroutine rankscope_end(name)
          character(len=*), intent(in) :: name
        end subroutine
        subroutine rankscope_work(amount, unit)
          double precision, intent(in) :: amount
          character(len=*), intent(in) :: unit
        end subroutine
      end interface
