/* Takes a new path of calls on every turn for 5 s, and prints its peak memory in KiB. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static volatile long sink;

__attribute__((noipa)) static void descend(long path, int depth) {
    if (depth == 0)
        for (int turn = 0; turn < 10000; turn++) sink = turn;
    else if (path & 1)
        descend(path >> 1, depth - 1), sink = 1;
    else
        descend(path >> 1, depth - 1), sink++;
}

int main(void) {
    for (time_t end = time(NULL) + 5; time(NULL) < end;) descend(random(), 30);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
}
