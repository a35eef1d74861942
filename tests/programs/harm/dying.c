/* Works for 0.2 s and then, two calls deep, dies in the way that the argument names. */
#include "common.h"
#include <assert.h>
#include <sys/resource.h>

static void raise_again(int number) { signal(number, SIG_DFL), raise(number); }
static void do_nothing(int number) { (void)number; }

KEEP int recurse(volatile char *above) {
    volatile char here[256] = {*above};
    return above ? recurse(here) + here[1] : 0;
}

KEEP void strike(const char *way) {
    char *volatile nowhere = NULL;
    volatile size_t length = 100;
    if (strstr(way, "fault")) *nowhere = 0; /* FAULT */
    if (!strcmp(way, "copy")) memcpy(nowhere, way, length);
    if (strstr(way, "abort")) assert(!way);
    if (!strcmp(way, "overflow")) recurse("");
    if (!strcmp(way, "term")) kill(getpid(), SIGTERM);
    if (!strcmp(way, "real-time")) raise(SIGRTMIN + 1);
    _exit(0);
}

KEEP void *work(void *way) {
    SPIN(0.2);
    return strike(way), NULL;
}

int main(int count, char **words) {
    pthread_t thread;
    CHECK(count > 1 && !setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20}));
    if (!strcmp(words[1], "fault-raised-again")) signal(SIGSEGV, raise_again);
    if (!strcmp(words[1], "fault-handled-once")) sigaction(SIGSEGV, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESETHAND}, NULL);
    if (!strcmp(words[1], "abort-handled")) signal(SIGABRT, do_nothing);
    if (!strcmp(words[1], "fault-in-thread")) pthread_create(&thread, NULL, work, words[1]), pthread_join(thread, NULL);
    work(words[1]);
}
