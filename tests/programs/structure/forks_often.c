/* Writes to the same memory between forks, and so faults on all of it each time. It frees nothing. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    const size_t bytes = 16 << 20;
    volatile char *memory = malloc(bytes);
    for (int round = 0; round < 150; round++) {
        for (size_t at = 0; at < bytes; at += 4096) memory[at] = 1;
        if (fork() == 0) _exit(0);
        wait(NULL);
    }
}
