/* Uses SIGPROF and SIGURG, blocks every signal, and runs a thread on the smallest stack. */
#include "common.h"
#include <limits.h>
#include <sys/time.h>

static volatile int received[NSIG];
static void count(int signal) { received[signal]++; }

KEEP void with_own_profiler(void) { SPIN(0.2); }
KEEP void all_blocked(void) { SPIN(0.2); }
KEEP void *on_small_stack(void *unused) {
    /* Leaves less room than a signal's frame needs. */
    pthread_attr_t own;
    void *bottom;
    size_t size;
    pthread_getattr_np(pthread_self(), &own), pthread_attr_getstack(&own, &bottom, &size);
    volatile char filler[(char *)&size - (char *)bottom - 1024];
    filler[0] = 0;
    SPIN(0.2);
    return filler[0] ? NULL : unused;
}

int main(void) {
    signal(SIGPROF, count), signal(SIGURG, count);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    with_own_profiler();
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    CHECK(received[SIGPROF] >= 5 && received[SIGURG] == 0);

    sigset_t all, mask;
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
    raise(SIGURG);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    CHECK(sigismember(&mask, SIGURG) && received[SIGURG] == 0);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    CHECK(received[SIGURG] == 1);
    sigprocmask(SIG_BLOCK, &all, NULL);
    all_blocked();
    sigpending(&mask);
    CHECK(sigisemptyset(&mask));

    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    CHECK(!pthread_create(&thread, &small, on_small_stack, NULL) && !pthread_join(thread, NULL));
}
