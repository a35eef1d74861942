/* Closes every descriptor in three ways, puts a file at each number, and works on elsewhere. */
#include "common.h"
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

KEEP void afterwards(void) { SPIN(1.2); }

int main(void) {
    for (int number = 0; number < 4096; number++) close(number);
    closefrom(0), syscall(SYS_close_range, 0, ~0u, 0);
    int file = open("own", O_RDWR | O_CREAT, 0644);
    CHECK(file == 0 && write(file, "untouched", 9) == 9 && !lseek(file, 0, SEEK_SET) && !chdir("/"));
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit), limit.rlim_cur = limit.rlim_max, setrlimit(RLIMIT_NOFILE, &limit);
    for (int number = 1; number < 1024; number++) dup2(file, number);
    afterwards();
    return lseek(file, 0, SEEK_CUR) != 0;
}
