/* Each function uses 0.2 s once, on one side of a fork, a vfork, an exec, a `system` or an _exit. */
#include "common.h"
#include <spawn.h>
#include <sys/wait.h>

#define WORK(name) KEEP void name(void) { SPIN(0.2); }
WORK(before_fork) WORK(forked) WORK(vforked) WORK(spawned) WORK(by_system) WORK(before_exec) WORK(after_exec)

int main(int count, char **words) {
    if (count > 1) {
        *words[1] == 'v' ? vforked() : *words[1] == 'p' ? spawned() : *words[1] == 's' ? by_system() : after_exec();
        _exit(0);
    }
    before_fork();
    if (!fork()) forked(), _exit(3);
    wait(NULL);
    if (!vfork()) execl(words[0], words[0], "v", NULL), _exit(1);
    wait(NULL);
    CHECK(!posix_spawn(NULL, words[0], NULL, NULL, (char *[]){words[0], "p", NULL}, environ));
    wait(NULL);
    CHECK(system("./family s") == 0);
    
    CHECK(execl("/nowhere", "", NULL) == -1 && errno == ENOENT);
    before_exec();
    execl(words[0], words[0], "e", NULL);
}
