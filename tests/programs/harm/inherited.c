/* Prints what a process inherits, to be the same with the profiler as without. */
#include "common.h"
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

int main(void) {
    printf("errno %d\n", errno);
    cpu_set_t cpus;
    sigset_t mask;
    stack_t stack;
    struct rlimit files;
    sched_getaffinity(0, sizeof cpus, &cpus), sigprocmask(SIG_BLOCK, NULL, &mask), sigaltstack(NULL, &stack);
    getrlimit(RLIMIT_NOFILE, &files);
    printf("cpus %d, alternate stack %d, files %lu\n", CPU_COUNT(&cpus), stack.ss_flags, files.rlim_cur);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("signal %d: handler %p, blocked %d\n", number, (void *)action.sa_handler, sigismember(&mask, number));
    }
    for (int number = 0; number < 20; number++)
        printf("descriptor %d: %d\n", number, fcntl(number, F_GETFD));
    errno = 1234;
    for (volatile long i = 0; i < 100000000; i++) {
    }
    printf("errno %d\n", errno);
    return 0;
}
