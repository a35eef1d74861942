/* No wait is interrupted, whether it follows computation or runs beside it. */
#include "common.h"
#include <poll.h>
#include <sys/select.h>

enum { ROUNDS = 150 };
static int ends[2];

static void *feed(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        SPIN(0.004);
        CHECK(write(ends[1], "x", 1) == 1);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    CHECK(pipe(ends) == 0 && pthread_create(&thread, NULL, feed, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        char byte;
        SPIN(0.001);
        for (int i = 0; i < 10; i++)
            CHECK(nanosleep(&(struct timespec){0, 1000}, NULL) == 0);
        CHECK(poll(NULL, 0, 1) == 0);
        CHECK(select(0, NULL, NULL, NULL, &(struct timeval){0, 100}) == 0);
        CHECK(read(ends[0], &byte, 1) == 1);
    }
    return pthread_join(thread, NULL);
}
