/* Spends 0.3 s in a thread that does not start through pthread_create, or in a library in its own namespace. */
#include "../harm/common.h"

#include <aio.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <semaphore.h>
#include <threads.h>

static sem_t done;

KEEP int work(void *unused) {
    SPIN(0.3);
    return unused ? 0 : 7;
}

KEEP void notified(union sigval value) {
    CHECK(value.sival_int == 5);
    work(0);
    sem_post(&done);
}

int main(int count, char **words) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notified, .sigev_value.sival_int = 5};
    CHECK(count == 2 && !sem_init(&done, 0, 0));
    if (!strcmp(words[1], "c11")) {
        thrd_t thread;
        int result;
        CHECK(thrd_create(&thread, work, 0) == thrd_success && thrd_join(thread, &result) == thrd_success && result == 7);
    } else if (!strcmp(words[1], "timer")) {
        timer_t timer;
        CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
        CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, 0) && !sem_wait(&done));
    } else if (!strcmp(words[1], "aio")) {
        char byte;
        struct aiocb request = {.aio_fildes = open("/dev/zero", O_RDONLY), .aio_buf = &byte, .aio_nbytes = 1, .aio_sigevent = event};
        CHECK(!aio_read(&request) && !sem_wait(&done));
    } else {
        void *library = dlmopen(LM_ID_NEWLM, words[1], RTLD_NOW);
        CHECK(library && ((int (*)(void *))dlsym(library, "work"))(0) == 7);
    }
    return 0;
}
