/* Uses up the limit that the argument names, and prints how far it got. */
#include "common.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static pthread_barrier_t everyone;

static void *nothing(void *unused) { return unused; }
static void *meet(void *unused) { return pthread_barrier_wait(&everyone), unused; }
KEEP void at_the_limit(void) { SPIN(0.2); }

static void address_space(void) {
    enum { THREADS = 500 };
    pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 64 << 10), pthread_barrier_init(&everyone, NULL, THREADS + 1);
    for (int at = 0; at < THREADS; at++) CHECK(!pthread_create(&threads[at], &small, meet, NULL));
    usleep(100000);
    void *volatile block = malloc(880 << 20);
    CHECK(block);
    at_the_limit(), meet(NULL);
}

/* Leaves no page for anyone else, and then starts on code that the profiler has not seen. */
static void all_memory(void) {
    for (size_t size = 1 << 30; size >= 4096; size /= 2)
        while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
    SPIN(1.2);
}

static void processes(void) {
    int ends[2];
    CHECK(!pipe(ends));
    for (int child = 0; child < 50; child++) {
        int pid = fork();
        CHECK(pid >= 0);
        if (!pid) close(ends[1]), _exit(read(ends[0], ends, 1));
    }
    at_the_limit(), close(ends[1]);
    while (wait(NULL) > 0) {}
}

static void descriptors(void) {
    pthread_t thread;
    int opened = 0;
    CHECK(!pthread_create(&thread, NULL, nothing, NULL) && !pthread_join(thread, NULL));
    while (open("/dev/null", O_RDONLY) >= 0) opened++;
    printf("%d files (%m)\n", opened), at_the_limit();
}

/* Changes its own limit while threads start, each of which makes the profiler open a descriptor. */
static void own_limit(int rounds) {
    struct rlimit limit, seen;
    getrlimit(RLIMIT_NOFILE, &limit);
    for (int round = 0; round < rounds; round++) {
        pthread_t thread;
        limit.rlim_cur = 256, setrlimit(RLIMIT_NOFILE, &limit);
        CHECK(!pthread_create(&thread, NULL, nothing, NULL));
        for (int turn = 0; turn < round * 37 % 200; turn++) CHECK(!getrlimit(RLIMIT_NOFILE, &seen) && seen.rlim_cur == 256);
        limit.rlim_cur = 512, setrlimit(RLIMIT_NOFILE, &limit), pthread_join(thread, NULL);
        CHECK(!getrlimit(RLIMIT_NOFILE, &seen) && seen.rlim_cur == 512);
    }
}

int main(int count, char **words) {
    CHECK(count > 1 && !setvbuf(stdout, NULL, _IONBF, 0));
    if (!strcmp(words[1], "address-space")) address_space();
    if (!strcmp(words[1], "all-memory")) all_memory();
    if (!strcmp(words[1], "processes")) processes();
    if (!strcmp(words[1], "descriptors")) descriptors();
    if (!strcmp(words[1], "own-limit")) own_limit(atoi(words[2]));
    if (!strcmp(words[1], "locked")) CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE)), at_the_limit();
    puts("fitted");
}
