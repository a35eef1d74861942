/* Checks that its signals, and the C library's own use of the sampler's, work as they do alone. */
#include "common.h"
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

static volatile int received[NSIG], cleaned_up;
static void count(int signal) { received[signal]++; }
static sem_t notified;

KEEP void after_cancelling(void) { SPIN(0.2); }
KEEP void masked_by_system_call(void) { SPIN(0.2); }

/* Each signal shows its default, keeps the flags that it is given, interrupts a read, and arrives once. */
static void each_signal(void) {
    int ends[2];
    CHECK(!pipe(ends));
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction old, given = {.sa_handler = SIG_DFL, .sa_flags = SA_NODEFER};
        if (number == SIGKILL || number == SIGSTOP || sigaction(number, NULL, &old)) continue;
        CHECK((old.sa_handler == SIG_DFL || old.sa_handler == SIG_IGN) && old.sa_flags == 0 && sigisemptyset(&old.sa_mask));
        sigaddset(&given.sa_mask, SIGUSR2), sigaction(number, &given, NULL);
        CHECK(!sigaction(number, &(struct sigaction){.sa_handler = count, .sa_flags = SA_RESETHAND}, &old));
        CHECK(old.sa_handler == SIG_DFL && (old.sa_flags & (SA_NODEFER | SA_ONSTACK | SA_SIGINFO)) == SA_NODEFER && sigismember(&old.sa_mask, SIGUSR2));
        CHECK(!sigaction(number, NULL, &old) && old.sa_handler == count && !(old.sa_flags & SA_SIGINFO));
        CHECK(!raise(number) && received[number] == 1 && signal(number, SIG_DFL) == SIG_DFL);

        timer_t timer;
        sigaction(number, &(struct sigaction){.sa_handler = count}, NULL);
        CHECK(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = number}, &timer));
        timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL);
        CHECK(read(ends[0], &old, 1) == -1 && errno == EINTR && !timer_delete(timer));
        signal(number, SIG_IGN), signal(number, SIG_DFL);
    }
}

static void clean_up(void *unused) { cleaned_up += !unused; }

static void *cancelled(void *asynchronously) {
    pthread_cleanup_push(clean_up, NULL);
    if (asynchronously) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    sem_post(&notified);
    for (int ends[2]; !asynchronously && !pipe(ends) && read(ends[0], ends, 1);) {}
    for (volatile int turn = 0;; turn++) {}
    pthread_cleanup_pop(0);
}

static void notify(union sigval unused) { (void)unused, sem_post(&notified); }

static void the_c_librarys_own(void) {
    for (size_t asynchronously = 0; asynchronously < 2; asynchronously++) {
        pthread_t thread;
        void *result;
        CHECK(!pthread_create(&thread, NULL, cancelled, (void *)asynchronously) && !sem_wait(&notified));
        usleep(20000);
        CHECK(!pthread_cancel(thread) && !pthread_join(thread, &result) && result == PTHREAD_CANCELED);
    }
    timer_t timer;
    CHECK(cleaned_up == 2 && !timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify}, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) && !sem_wait(&notified));
    after_cancelling();
}

int main(int count, char **words) {
    (void)words;
    if (count > 1) {
        /* As a launcher does that resets every signal, and would die of the next sample. */
        for (int number = 1; number < NSIG; number++) syscall(SYS_rt_sigaction, number, (long[4]){0}, NULL, 8);
        SPIN(0.3);
        return 0;
    }
    sem_init(&notified, 0, 0);
    each_signal(), the_c_librarys_own();

    /* Samples must not pile up without end behind a mask that the C library would not have allowed. */
    unsigned long all = -1, before;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, 8);
    masked_by_system_call();
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, 8);
}
