/* Prints the nanoseconds of an empty region ("regions marked"), or of two reads of a perf group with
 * those of rankscope's default events that this machine has ("regions read N", from the Nth on). */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <rankscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 100, ROUNDS = 200, EVENTS = 8 };
static const int events[EVENTS][2] = {
    {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},          {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},        {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS}, {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int open_group(int first) {
    int leader = -1;
    for (int at = first; at < EVENTS; at++) {
        struct perf_event_attr event = {
            .type = events[at][0], .size = sizeof event, .config = events[at][1], .exclude_kernel = 1,
            .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING};
        const int opened = syscall(SYS_perf_event_open, &event, 0, -1, leader, 0);
        if (leader < 0) leader = opened;
    }
    return leader;
}

int main(int argc, char **argv) {
    const int group = argc > 2 ? open_group(atoi(argv[2])) : -1;
    double best = 1e18;
    long counts[3 + EVENTS];
    for (int batch = 0; batch < BATCHES; batch++) {
        const double start = now();
        for (int round = 0; round < ROUNDS; round++)
            if (argc <= 2) {
                rankscope_begin("empty");
                rankscope_end("empty");
            } else if (read(group, counts, sizeof counts) < 0 || read(group, counts, sizeof counts) < 0) {
                return 1;
            }
        const double time = (now() - start) / ROUNDS;
        if (time < best) best = time;
    }
    printf("result %f\n", best);
    return 0;
}
