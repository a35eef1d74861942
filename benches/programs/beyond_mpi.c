/* Prints the nanoseconds that an empty parallel "region", a parallel "loop", a "write" of 4 KiB, a short
 * "process" from posix_spawn or a "forked" one takes, in the best of many batches. */
#include <fcntl.h>
#include <omp.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;
static char data[4096];
double values[10000];

int main(int count, char **words) {
    const char *kind = count > 1 ? words[1] : "region";
    int file = creat("written", 0600), turns = strcmp(kind, "process") && strcmp(kind, "forked") ? 2000 : 34;
    double best = 1e9;
    for (int batch = 0; batch < 60; batch++) {
        if (ftruncate(file, 0) || lseek(file, 0, SEEK_SET)) return 1;
        double start = omp_get_wtime();
        for (int turn = 0; turn < turns; turn++) {
            if (kind[0] == 'r') {
#pragma omp parallel num_threads(2)
                __asm__ volatile("");
            } else if (kind[0] == 'l') {
#pragma omp parallel for num_threads(2)
                for (int i = 0; i < 10000; i++) values[i] = values[i] / 2 + 1;
            } else if (kind[0] == 'w') {
                if (write(file, data, sizeof data) != sizeof data) return 1;
            } else if (kind[0] == 'f') {
                if (!fork()) execl("/bin/true", "true", NULL), _exit(1);
                if (wait(NULL) < 0) return 1;
            } else {
                pid_t child;
                if (posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) || wait(NULL) != child) return 1;
            }
        }
        double took = (omp_get_wtime() - start) / turns;
        if (took < best) best = took;
    }
    printf("result %f\n", best * 1e9);
    return 0;
}
