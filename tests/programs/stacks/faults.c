/* Three quarters of 40,000 page faults are in `many`, and almost all the time is in `slow`. */
#include "../harm/common.h"
#include <sys/mman.h>

#define TOUCH(pages) \
    long size = (pages) * sysconf(_SC_PAGESIZE); \
    volatile char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); \
    madvise((void *)bytes, size, MADV_NOHUGEPAGE); \
    for (long at = 0; at < size; at += size / (pages)) bytes[at] = 1

KEEP void many(void) { TOUCH(30000); }
KEEP void few(void) { TOUCH(10000); }
KEEP void slow(void) { SPIN(0.4); }
KEEP int main(void) { many(), few(), slow(); }
