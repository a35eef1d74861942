      program hpm
#include "f_hpm.h"
      call f_hpminit(0, "hpm")
      call f_hpmstart(1, "outer")
      do 10 i = 1, 3
        call f_hpmstart(2, "inner part")
        call rankscope_work(2.5d0, "cells")
        call f_hpmstop(2)
   10 continue
      call f_hpmstop(1)
      call f_hpmterminate(0)
      end
