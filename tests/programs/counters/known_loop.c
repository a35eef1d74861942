/* For AArch64. Runs 200 million instructions in the region "loop": a half on the main thread, a
 * quarter on another and a quarter in a child. */
#include "../harm/common.h"
#include <rankscope.h>
#include <sys/wait.h>

KEEP static void count_down(long turns) {
    __asm__ volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(turns) : : "cc");
}

KEEP static void *quarter(void *unused) {
    rankscope_begin("loop");
    count_down(25000000);
    rankscope_end("loop");
    return unused;
}

KEEP static void on_signal(int number) {
    quarter(&number);
}

int main(void) {
    pthread_t thread;
    if (fork() == 0) exit(quarter(NULL) != NULL);
    CHECK(wait(NULL) > 0 && pthread_create(&thread, NULL, quarter, NULL) == 0 && pthread_join(thread, NULL) == 0);
    quarter(NULL);
    signal(SIGUSR1, on_signal);
    return raise(SIGUSR1);
}
