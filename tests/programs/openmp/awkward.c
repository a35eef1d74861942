/* The case that its argument names. Sleeping stands for work, so the answers hold on few cores. */
#include "../harm/common.h"
#include <omp.h>

static void *team(void *size) {
#pragma omp parallel num_threads((long)size)
    usleep(100000);
    return NULL;
}

static int descend(int levels) {
    int below = 0;
    if (!levels) return 0;
#pragma omp task shared(below)
    below = 1 + descend(levels - 1);
#pragma omp taskwait
    return below;
}

int main(int count, char **words) {
    const char *kind = words[count - 1];
    pthread_t threads[3];
    if (!strcmp(kind, "sizes")) {
        team((void *)4), team((void *)1), team((void *)2);
    } else if (!strcmp(kind, "in_turn")) {
        for (int at = 0; at < 3; at++) pthread_create(threads, NULL, team, (void *)2), pthread_join(threads[0], NULL);
    } else if (!strcmp(kind, "at_once")) {
        for (int at = 0; at < 3; at++) pthread_create(threads + at, NULL, team, (void *)2);
        for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
    } else if (!strcmp(kind, "killed")) {
#pragma omp parallel num_threads(2)
        {
            SPIN(1.5);
            raise(SIGKILL);
        }
    } else if (!strcmp(kind, "doacross")) {
#pragma omp parallel for ordered(1) num_threads(2) schedule(static, 1)
        for (int turn = 0; turn < 20; turn++) {
#pragma omp ordered depend(sink : turn - 1)
            usleep(20000);
#pragma omp ordered depend(source)
        }
    } else if (!strcmp(kind, "teams")) {
#pragma omp teams distribute parallel for num_teams(1) thread_limit(2) num_threads(2)
        for (int turn = 0; turn < 2; turn++) usleep(300000);
    } else {
#pragma omp parallel num_threads(1)
        CHECK(descend(11000) == 11000);
    }
}
