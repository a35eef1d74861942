/* Blocks for 0.2 s in each of several ways, beside a helper thread that only idles. No call may be interrupted. */
#include "../harm/common.h"
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define WAIT_US 200000
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t held;

static struct timespec soon(void) {
    struct timespec then;
    clock_gettime(CLOCK_REALTIME, &then);
    then.tv_nsec += WAIT_US * 1000L;
    then.tv_sec += then.tv_nsec / 1000000000;
    then.tv_nsec %= 1000000000;
    return then;
}

KEEP void *idle_helper(void *unused) {
    for (;;) usleep(20000);
    return unused;
}

KEEP void *hold(void *unused) {
    pthread_mutex_lock(&lock), sem_post(&held), usleep(WAIT_US), pthread_mutex_unlock(&lock);
    return unused;
}

KEEP void in_one_sleep(void) { CHECK(usleep(WAIT_US) == 0); }
KEEP void in_short_sleeps(void) { for (int nap = 0; nap < 200; nap++) CHECK(usleep(WAIT_US / 200 - 60) == 0); }
KEEP void in_poll(void) { CHECK(poll(NULL, 0, WAIT_US / 1000) == 0); }

KEEP void at_lock(void) {
    pthread_t holder;
    pthread_create(&holder, NULL, hold, NULL);
    sem_wait(&held);
    pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock);
}

KEEP void on_condition(void) {
    struct timespec until = soon();
    pthread_mutex_lock(&lock);
    CHECK(pthread_cond_timedwait(&never, &lock, &until) == ETIMEDOUT);
    pthread_mutex_unlock(&lock);
}

KEEP void on_futex(void) {
    int word = 0;
    CHECK(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, WAIT_US * 1000L}) < 0 && errno == ETIMEDOUT);
}

static void answer_late(int descriptor) {
    if (fork() == 0) usleep(WAIT_US), _exit(descriptor >= 0 && write(descriptor, "x", 1) != 1);
}

KEEP void on_pipe(void) {
    int ends[2];
    CHECK(pipe(ends) == 0), answer_late(ends[1]), CHECK(read(ends[0], (char[1]){0}, 1) == 1);
}

KEEP void on_socket(void) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0), answer_late(ends[1]);
    CHECK(recv(ends[0], (char[1]){0}, 1, 0) == 1);
}

KEEP void for_child(void) {
    answer_late(-1);
    while (wait(NULL) > 0) {}
    CHECK(errno == ECHILD);
}

#ifdef __x86_64__
/* Programs from before 2003 use a layout of their own, which the present functions would overrun. */
int old_signal(void *), old_destroy(void *), old_timedwait(void *, pthread_mutex_t *, struct timespec *);
__asm__(".symver old_timedwait,pthread_cond_timedwait@GLIBC_2.2.5");
__asm__(".symver old_signal,pthread_cond_signal@GLIBC_2.2.5");
__asm__(".symver old_destroy,pthread_cond_destroy@GLIBC_2.2.5");

static void use_old_conditions(void) {
    struct { void *condition; char after[64]; } old = {0};
    memset(old.after, 7, sizeof old.after);
    pthread_mutex_lock(&lock);
    CHECK(old_timedwait(&old, &lock, &(struct timespec){0}) == ETIMEDOUT && old_signal(&old) == 0 && old_destroy(&old) == 0);
    pthread_mutex_unlock(&lock);
    for (size_t at = 0; at < sizeof old.after; at++) CHECK(old.after[at] == 7);
}
#else
static void use_old_conditions(void) {}
#endif

int main(void) {
    pthread_t helper;
    sem_init(&held, 0, 0);
    pthread_create(&helper, NULL, idle_helper, NULL);
    use_old_conditions();
    SPIN(0.2);
    in_one_sleep(), in_short_sleeps(), in_poll(), at_lock(), on_condition(), on_futex(), on_pipe(), on_socket(), for_child();
    return 0;
}
