/* Prints the nanoseconds of each second that this program loses to a profiler and to the machine.
 *
 * It reads the clock in a loop, 16 calls deep, and adds up the gaps. The quietest tenth of a second
 * stands for all. To that it adds the CPU time of any other thread in the process. */
#include <stdio.h>
#include <time.h>

enum { WINDOWS = 30 };
static const double WINDOW = 1e8, GAP = 1000;

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double other_threads(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

__attribute__((noinline)) static double lost_in_window(int depth) {
    volatile double lost = 0;
    if (depth > 0) {
        lost = lost_in_window(depth - 1);
        return lost;
    }
    for (double last = read_clock(CLOCK_MONOTONIC), end = last + WINDOW; last < end;) {
        double time = read_clock(CLOCK_MONOTONIC);
        if (time - last > GAP) lost += time - last;
        last = time;
    }
    return lost;
}

int main(void) {
    double least = lost_in_window(16), before = other_threads();
    for (int window = 0; window < WINDOWS; window++) {
        double lost = lost_in_window(16);
        if (lost < least) least = lost;
    }
    printf("result %f\n", (least + (other_threads() - before) / WINDOWS) * 1e9 / WINDOW);
    return 0;
}
