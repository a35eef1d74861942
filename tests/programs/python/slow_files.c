/* Stands for a shared file system, on which each question about a file takes 5 ms. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int stat64(const char *path, void *status) {
    syscall(SYS_nanosleep, &(struct timespec){0, 5000000}, NULL);
    return syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}
