/* Most of what the library costs a short process is page faults. This moves what such a process never touches out
 * of the way, so that the rest lies on few pages. It changes nothing but the order. */

SECTIONS {
  .text.seldom : {
    *(.text.*rankscope_preload*mpi* .text.*rankscope_preload*openmp* .text.*MPI_* .text.*mpi_* .text.*GOMP_*)
    *(.text.*annotations* .text.*python* .text.*generated*)
    *(.text.*gimli* .text.*unwind* .text.*lz4* .text.*hashbrown*reserve_rehash* .text.*sort*)
    *(.text.*addr2line* .text.*backtrace* .text.*demangle* .text.*miniz* .text.*panic* .text.*Debug*)
  }
} INSERT AFTER .text;

SECTIONS {
  .rodata.seldom : { *(.rodata.*rankscope_preload*mpi* .rodata.*gimli* .rodata.*unicode* .rodata.*miniz*) }
} INSERT AFTER .rodata;

/* The heap is used from its start, and the checkpoints' stack from its end. */
SECTIONS {
  .bss.large (NOLOAD) : {
    *(.bss.*FIRST_CHUNK*)
    *(.bss.*checkpoint*STACK*)
    *(.bss.*LAST_CHUNK* .bss.*OWNERS* .bss.*cache*SLOTS* .bss.*construct*KNOWN*)
    *(.bss.*lookup*GLOBAL* .bss.*FUNCTIONS* .bss.*MAPPINGS_CACHE* .bss.*COVERED*)
  }
} INSERT AFTER .bss;
