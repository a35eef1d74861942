/* Works for 0.2 s, confines itself in the way that the argument names, and works for 0.2 s more. */
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define IF_CALL(name, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define FILTER(otherwise, ...) \
    do { \
        struct sock_filter steps[] = { \
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), __VA_ARGS__, BPF_STMT(BPF_RET | BPF_K, otherwise)}; \
        struct sock_fprog filter = {sizeof steps / sizeof *steps, steps}; \
        CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter)); \
    } while (0)

KEEP void before(void) { SPIN(0.2); }
KEEP void after(void) { SPIN(0.2); }
KEEP void in_child(void) { SPIN(0.2); }

static void *blind_work(void *unused) {
    for (volatile long turn = 0; turn < 100000000; turn++) {}
    return unused;
}

int main(int count, char **words) {
    pthread_t thread;
    if (count < 2) return puts("child") < 0;
    before();
    if (!strcmp(words[1], "strict")) {
        CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
        blind_work(NULL), syscall(SYS_exit, write(1, "done\n", 5) != 5);
    }
    if (!strcmp(words[1], "allow-list")) {
        CHECK(!pthread_create(&thread, NULL, blind_work, NULL));
        FILTER(SECCOMP_RET_KILL_PROCESS, IF_CALL(write, SECCOMP_RET_ALLOW), IF_CALL(exit_group, SECCOMP_RET_ALLOW), IF_CALL(exit, SECCOMP_RET_ALLOW),
               IF_CALL(futex, SECCOMP_RET_ALLOW), IF_CALL(madvise, SECCOMP_RET_ALLOW), IF_CALL(rt_sigprocmask, SECCOMP_RET_ALLOW),
               IF_CALL(set_robust_list, SECCOMP_RET_ALLOW), IF_CALL(rseq, SECCOMP_RET_ALLOW));
        blind_work(NULL), pthread_join(thread, NULL);
        return write(1, "done\n", 5) != 5;
    }
    if (!strcmp(words[1], "no-timers")) {
        FILTER(SECCOMP_RET_ALLOW, IF_CALL(timer_create, SECCOMP_RET_KILL_PROCESS));
        execl(words[0], words[0], NULL);
    }
    if (!strcmp(words[1], "no-ptrace")) FILTER(SECCOMP_RET_ALLOW, IF_CALL(ptrace, SECCOMP_RET_KILL_PROCESS));
    if (!strcmp(words[1], "user")) CHECK(!setuid(65534));
    if (!strcmp(words[1], "root-directory")) CHECK(!chroot("empty"));
    after();
    if (!fork()) in_child(), _exit(0);
    wait(NULL), puts("done");
}
