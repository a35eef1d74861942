/* Usage: chaos SEED PROCESSES
 * Threads come and go, run OpenMP regions and load a library, while others fork at random instants. Each child does
 * a random few of the same things, and ends in a random way, often by a handler that interrupts it. Every child must
 * end, and in the way that was meant. */
#include "common.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/time.h>
#include <sys/wait.h>

enum Ending { RETURN, EXEC, EXIT_IN_HANDLER, EXEC_IN_HANDLER, FORK_IN_HANDLER, TERMINATED, ABORT, SPAWNED, ENDINGS };
enum { STATUS = 7, FORKERS = 2, PATIENCE_S = 60 };

static char *self;
static volatile int finished, in_handler;
static volatile double sink;
static int left;
/* The C library and GCC's runtime cannot themselves be used after a fork that came in their midst. */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static void compute(unsigned turns) {
    for (unsigned turn = 0; turn < turns; turn++) sink += turn;
}

KEEP static void region(int depth, int threads) {
    if (depth > 0) return region(depth - 1, threads);
#pragma omp parallel num_threads(threads)
    compute(2000);
}

static void load(void) {
    void *library = dlopen("./plugin.so", RTLD_NOW);
    CHECK(library);
    ((void (*)(double))dlsym(library, "work"))(0), dlclose(library);
}

static void *brief(void *unused) { return compute(5000), unused; }

static void one_thing(unsigned *seed, int is_child) {
    pthread_t thread;
    int file;
    switch (rand_r(seed) % 5) {
    case 0: return region(rand_r(seed) % 300, is_child ? 1 : 2);
    case 1: return CHECK(!pthread_create(&thread, NULL, brief, NULL) && !pthread_join(thread, NULL));
    case 2: return pthread_mutex_lock(&loading), load(), (void)pthread_mutex_unlock(&loading);
    case 3: return CHECK((file = open("chaos.out", O_WRONLY | O_CREAT, 0600)) >= 0 && write(file, "x", 1) == 1 && !close(file));
    default: return compute(rand_r(seed) % 100000);
    }
}

static void *churn(void *start) {
    for (unsigned seed = (size_t)start; !finished; usleep(100)) one_thing(&seed, 0);
    return NULL;
}

static void on_alarm(int signal) {
    (void)signal;
    if (in_handler == EXEC_IN_HANDLER) execl(self, self, NULL), _exit(1);
    if (in_handler == FORK_IN_HANDLER) {
        int status, child = _Fork();
        if (child && (waitpid(child, &status, 0) != child || status != STATUS << 8)) _exit(1);
    }
    _exit(STATUS);
}

static void be_child(unsigned seed, enum Ending ending) {
    int is_interrupted = ending == EXIT_IN_HANDLER || ending == EXEC_IN_HANDLER || ending == FORK_IN_HANDLER;
    in_handler = ending;
    if (is_interrupted) setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + rand_r(&seed) % 600}, NULL);
    for (int things = rand_r(&seed) % 3; things > 0 || is_interrupted || ending == TERMINATED; things--) one_thing(&seed, 1);
    if (ending == EXEC) execl(self, self, NULL), _exit(1);
    if (ending == ABORT) abort();
    _exit(STATUS);
}

static void *forker(void *start) {
    for (unsigned seed = (size_t)start; __atomic_sub_fetch(&left, 1, __ATOMIC_RELAXED) >= 0;) {
        enum Ending ending = rand_r(&seed) % ENDINGS;
        int child, status, waited = 0;
        if (ending == SPAWNED) {
            CHECK(!posix_spawn(&child, self, NULL, NULL, (char *[]){self, NULL}, environ));
        } else {
            pthread_mutex_lock(&loading), child = fork(), pthread_mutex_unlock(&loading);
            CHECK(child >= 0);
            if (!child) be_child(seed, ending);
        }
        if (ending == TERMINATED) usleep(rand_r(&seed) % 500), kill(child, SIGTERM);
        while (!waitpid(child, &status, WNOHANG) && waited++ < PATIENCE_S * 5000) usleep(200);
        if (waited > PATIENCE_S * 5000) printf("a child hangs, of kind %d\n", ending), fflush(stdout), kill(child, SIGKILL), _exit(1);
        CHECK((status & ~0x80) == (ending == TERMINATED ? SIGTERM : ending == ABORT ? SIGABRT : STATUS << 8));
    }
    return NULL;
}

int main(int count, char **words) {
    if (count < 3) return STATUS;
    self = words[0], left = atoi(words[2]);
    signal(SIGALRM, on_alarm);
    pthread_t threads[FORKERS + 2];
    for (size_t at = 0; at < FORKERS + 2; at++)
        CHECK(!pthread_create(&threads[at], NULL, at < FORKERS ? forker : churn, (void *)(atoi(words[1]) * 10 + at)));
    for (int at = 0; at < FORKERS + 2; at++) finished = at >= FORKERS, pthread_join(threads[at], NULL);
    puts("all ended");
}
